"""What the network should output for a crop, and where the labels say nothing."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_ending.core.learning.training.example import UNSURE, Example
from napari_ending.core.network.masked_mean import Masks
from napari_ending.core.network.proposal_decoder import MAP_STRIDE
from napari_ending.core.runtime.devices import upload

_CENTRE_SIGMA_UM = 1.6
_CENTRE_SIGMA_IN_RADII = 0.25
"""The middle of a whole cell is less well defined than that of a nucleus."""
_NUCLEUS_REACH_UM = 9.0
"""Further than this from every point label, a fully marked image is background."""
_MASK_POINTS = 16
_DENSE_PIXELS = 96


class Targets(NamedTuple):
    """One crop's targets, or a batch's, joined along the first axis."""

    rgb: Tensor
    centre: Tensor
    centre_weight: Tensor
    foreground: Tensor
    foreground_weight: Tensor
    offset: Tensor
    offset_weight: Tensor
    nucleus_count: Tensor
    nucleus_xy: Tensor
    """(nuclei, points, 2): pixels drawn at random from each nucleus, as its mask."""
    nucleus_channel: Tensor
    pixel_count: Tensor
    pixel_xy: Tensor
    """(pixels, 1, 2): the dense head's loss is estimated on a sample of pixels."""
    pixel_channel: Tensor

    @classmethod
    def joined(cls, crops: Sequence["Targets"]) -> "Targets":
        return cls(*map(torch.cat, zip(*crops, strict=True)))

    @property
    def nuclei(self) -> Masks:
        return _masks(self.nucleus_count, self.nucleus_xy)

    @property
    def pixels(self) -> Masks:
        return _masks(self.pixel_count, self.pixel_xy)

    def to(self, device: torch.device) -> "Targets":
        return Targets(*(upload(field, device) for field in self))


def targets_for(crop: Example, mpp: float) -> Targets:
    side = crop.ids.shape[0]
    ids = crop.ids.long().flatten()
    xy = _cell_centres(side, 1)
    inside = (ids > 0).nonzero()[:, 0]
    inside = inside[ids[inside].argsort(stable=True)]
    present, owner, area = ids[inside].unique_consecutive(return_inverse=True, return_counts=True)
    centres = torch.zeros(len(present), 2).index_add_(0, owner, xy[inside]) / area[:, None]

    def cells(values: Tensor) -> Tensor:
        return F.avg_pool2d(values.float().view(1, -1, side, side), MAP_STRIDE)

    marked = ids > 0
    to_centres_um = _distances(centres, side) * mpp
    distance_um = to_centres_um.amin(1, keepdim=True)
    radius_um = F.pad((area / torch.pi).sqrt() * mpp, (0, 1))
    sigma_um = (_CENTRE_SIGMA_IN_RADII * radius_um).clamp(min=_CENTRE_SIGMA_UM)
    in_sigmas = (to_centres_um / sigma_um.view(-1, 1, 1)).amin(1, keepdim=True)
    foreground = cells(marked)
    if not crop.complete:
        known = F.max_pool2d(foreground, 3, 1, 1) > 0 if crop.outlined else foreground > 0
        centre_known = foreground > 0
    else:
        known = (distance_um > _NUCLEUS_REACH_UM) | crop.outlined
        centre_known = torch.ones_like(known)
    if not crop.outlined:
        # A disc is not an outline: only its middle is surely inside the nucleus.
        known = (known & (foreground == 0)) | (
            centre_known & (distance_um < _CENTRE_SIGMA_UM * 0.75)
        )

    known = known & (cells(ids == UNSURE) == 0)

    offset = torch.zeros(2, side * side)
    offset[:, inside] = (centres[owner] - xy[inside]).T
    # Small nuclei count for as much as large ones in every score, so their pixels weigh more.
    emphasis = torch.zeros(side * side)
    emphasis[inside] = (120 / area[owner]).sqrt().clamp(max=2)

    draws = (torch.rand(len(area), _MASK_POINTS) * area[:, None]).long()
    pixels = torch.randint(side * side, (_DENSE_PIXELS,))
    column, row = (xy[pixels] // MAP_STRIDE).long().T
    pixels = pixels[marked[pixels] | known[0, 0, row, column]]
    return Targets(
        rgb=crop.rgb[None],
        centre=(-0.5 * in_sigmas**2).exp(),
        centre_weight=centre_known.float(),
        foreground=foreground,
        foreground_weight=known * (1.0 if crop.outlined else 0.3),
        offset=cells(offset) / foreground.clamp(min=1e-6),
        offset_weight=cells(emphasis) * (1.0 if crop.outlined else 0.3),
        nucleus_count=torch.tensor([len(present)]),
        nucleus_xy=xy[inside[(area.cumsum(0) - area)[:, None] + draws]],
        nucleus_channel=crop.channels[present],
        pixel_count=torch.tensor([len(pixels)]),
        pixel_xy=xy[pixels, None],
        pixel_channel=crop.channels[ids[pixels]],
    )


def _masks(count: Tensor, xy: Tensor) -> Masks:
    # Told the size, the host need not wait for a GPU to add up the counts.
    return Masks.evenly(torch.repeat_interleave(count, output_size=len(xy)), xy)


def _cell_centres(side: int, stride: int) -> Tensor:
    axis = torch.arange(stride / 2, side, stride)
    return torch.stack(torch.meshgrid(axis, axis, indexing="xy"), -1).view(-1, 2)


def _distances(centres: Tensor, side: int) -> Tensor:
    """(1, centres + 1, cells, cells). The last is infinite, for crops that have no nucleus."""
    distances = torch.cdist(centres, _cell_centres(side, MAP_STRIDE))
    cells = side // MAP_STRIDE
    return F.pad(distances, (0, 0, 0, 1), value=torch.inf).view(1, -1, cells, cells)
