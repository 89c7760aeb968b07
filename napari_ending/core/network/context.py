"""A nucleus's context: a mean of the prototypes round it, its own included.

    weight = (1 - (distance / reach)²)²

Many classes are known partly by their company, as smooth muscle is. The reach is a tile's margin,
so context hardly depends on where the tiles meet.
"""

import torch
from torch import Tensor

from napari_ending.core.nuclei.candidates import as_context

REACH_PX = 80
"""In the network's pixels: 40 µm at its usual scale."""

_ROWS_AT_A_TIME = 256


def context_of(xy: Tensor, prototypes: Tensor, is_wanted: Tensor) -> Tensor:
    """For each wanted row of one image's proposals, on the CPU: (wanted, width) in int8."""
    order = xy[:, 1].argsort()
    x, y = (xy[order] / REACH_PX).T.contiguous()
    vectors, means = prototypes[order].float(), torch.zeros(prototypes.shape)
    # In order of y, a run of nuclei can only be near those in a slightly longer run.
    for start in range(0, len(xy), _ROWS_AT_A_TIME):
        own = slice(start, start + _ROWS_AT_A_TIME)
        near = slice(*torch.searchsorted(y, torch.stack([y[own][0] - 1, y[own][-1] + 1])).tolist())
        squared = (x[own, None] - x[near]).square_() + (y[own, None] - y[near]).square_()
        weight = (1 - squared).clamp_(min=0).square_()
        means[order[own]] = weight @ vectors[near] / weight.sum(1, keepdim=True)
    return torch.from_numpy(as_context(means[is_wanted].numpy()))
