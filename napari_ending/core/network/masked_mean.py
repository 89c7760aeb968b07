"""M_n(f) = Σ_x m_n(x) f(x) / Σ_x m_n(x), the mean of a feature map over each proposal.

A nucleus covers only a few cells of a feature map, so a mask is given as weighted points and
the map is interpolated at them. No mask is ever drawn, and none vanishes at a coarse level.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F


class Masks(NamedTuple):
    """Proposals' masks, each as a few weighted points."""

    image: Tensor
    """(masks,) the place in the batch of each mask's image."""
    xy: Tensor
    """(masks, points, 2) in input pixels from the image's corner."""
    weight: Tensor
    """(masks, points), each row summing to one."""

    @classmethod
    def evenly(cls, image: Tensor, xy: Tensor) -> Masks:
        return cls(image, xy, torch.full_like(xy[..., 0], 1 / xy.shape[1]))


def masked_mean(features: Tensor, stride: int, masks: Masks) -> Tensor:
    """(batch, channels, rows, columns) to (masks, channels), bilinear and clamped at edges."""
    _, channels, rows, columns = features.shape
    # The points come last in every array, since torch is slow over a short last axis.
    position = masks.xy.permute(2, 0, 1).contiguous() / stride - 0.5
    corner = position.floor()
    cell = torch.stack([corner, corner + 1], 2).int()
    across, down = torch.stack([1 - (position - corner), position - corner], 2)
    x, y = cell[0, :, None].clamp(0, columns - 1), cell[1, :, :, None].clamp(0, rows - 1)
    index = (masks.image.int().view(-1, 1, 1, 1) * rows + y) * columns + x
    weight = across[:, None] * (down * masks.weight[:, None])[:, :, None]
    table = features.permute(0, 2, 3, 1).reshape(-1, channels).float()
    return F.embedding_bag(
        index.flatten(1), table, per_sample_weights=weight.flatten(1), mode="sum"
    )
