"""Cutting a batch of crops from labelled tissue, on the device that trains on them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from napari_ending.core.learning.training.example import Example
from napari_ending.core.network.atlas import Atlas
from napari_ending.core.nuclei.channels import BACKGROUND
from napari_ending.core.runtime.devices import upload


class Cuts(NamedTuple):
    """Where the crops of a batch lie."""

    image: Tensor
    centre: Tensor
    """(n, 2) in the image. At whole numbers, a crop that is only turned stays sharp."""
    warp: Tensor
    """(n, 2, 2): from a step in the crop to a step in the image."""

    def rows(self, which: Tensor | slice) -> Cuts:
        return Cuts(*(field[which] for field in self))


class Crops(NamedTuple):
    """A batch, with the fields of `Example` for each crop."""

    rgb: Tensor
    ids: Tensor
    """Rows of `channels`, which the whole batch shares."""
    channels: Tensor
    outlined: Tensor
    complete: Tensor


class LabelledTissue(NamedTuple):
    """Examples in one place, with the nuclei of each numbered on from those of the last."""

    pixels: Atlas
    ids: Atlas
    channels: Tensor
    outlined: Tensor
    complete: Tensor

    @classmethod
    def of(cls, examples: Sequence[Example]) -> LabelledTissue:
        ids, count = [], 0
        for example in examples:
            own = example.ids.numpy()
            ids.append(np.where(own > 0, own + count, own))
            count += len(example.channels) - 1
        return cls(
            Atlas.of_colours([example.rgb for example in examples]),
            Atlas.of(ids),
            torch.cat([torch.tensor([BACKGROUND]), *(e.channels[1:] for e in examples)]),
            torch.tensor([example.outlined for example in examples]),
            torch.tensor([example.complete for example in examples]),
        )

    def to(self, device: torch.device) -> LabelledTissue:
        return LabelledTissue(*(field.to(device) for field in self))  # type: ignore[arg-type]

    def cut(self, cuts: Cuts, side: int) -> Crops:
        """Beyond its edges, an image is unmarked glass."""
        device = self.channels.device
        image, centre, warp = (upload(field, device) for field in cuts)
        steps = torch.arange(side, device=device) + (1 - side) / 2
        across, down = warp[..., None, None].unbind(2)
        x, y = (centre[..., None, None] + across * steps + down * steps[:, None]).unbind(1)
        is_inside = self.pixels.holds(image, x, y)
        rgb = self.pixels.colours(image, x, y).masked_fill_(~is_inside[:, None], 255)
        ids = self.ids.nearest(image, x, y).long() * is_inside
        return Crops(rgb, ids, self.channels, self.outlined[image], self.complete[image])
