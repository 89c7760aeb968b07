"""What the network should output for a batch of crops, and where the labels say nothing."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_ending.core.learning.training import chance
from napari_ending.core.learning.training.crops import Crops
from napari_ending.core.learning.training.example import POINT_RADIUS_UM, UNSURE
from napari_ending.core.network.masked_mean import Masks
from napari_ending.core.network.proposal_decoder import MAP_STRIDE
from napari_ending.core.runtime.devices import upload

_CENTRE_SIGMA_UM = 1.6
_CENTRE_SIGMA_IN_RADII = 0.25
"""The middle of a whole cell is less well defined than that of a nucleus."""
_NUCLEUS_REACH_UM = 8.0
"""Further than this from every point label, a fully marked image is background."""
_SURELY_INSIDE = 0.75
"""A disc is not an outline. Only where the centre map is above this is it surely in the nucleus."""
_POINT_WEIGHT = 0.3


class Targets(NamedTuple):
    """For the proposal decoder's maps, each (crops, channels, rows, columns)."""

    centre: Tensor
    centre_weight: Tensor
    foreground: Tensor
    foreground_weight: Tensor
    offset: Tensor
    offset_weight: Tensor


class Marked(NamedTuple):
    """The marked pixels of a batch, grouped by nucleus, in order of crop and then of id."""

    pixels: Tensor
    """Flat indices into the batch."""
    owner: Tensor
    """Each pixel's row in the fields below."""
    crop: Tensor
    id: Tensor
    area: Tensor
    side: int

    @classmethod
    def of(cls, ids: Tensor) -> Marked:
        """`ids` is (crops, side, side)."""
        side, flat = ids.shape[-1], ids.flatten()
        pixels = (flat > 0).nonzero()[:, 0]
        key, order = ((pixels // side**2 << 32) + flat[pixels]).sort(stable=True)
        present, owner, area = key.unique_consecutive(return_inverse=True, return_counts=True)
        return cls(pixels[order], owner, present >> 32, present & (2**32 - 1), area, side)

    def sample(self, count: int) -> Tensor:
        """(nuclei, count): pixels drawn at random from each."""
        draws = upload(chance.uniform(len(self.area), count), self.area.device) * self.area[:, None]
        return self.pixels[(self.area.cumsum(0) - self.area)[:, None] + draws.long()]


def masks_of(pixels: Tensor, side: int) -> Masks:
    """From flat indices into a batch, (masks, points). The points of a mask share a crop."""
    return Masks.evenly(pixels[:, 0] // side**2, _xy(pixels, side))


def targets_for(crops: Crops, marked: Marked, mpp: float) -> Targets:
    def cells(values: Tensor) -> Tensor:
        """From a row for each marked pixel, to maps."""
        planes = values.new_zeros(values.shape[1], crops.ids.numel())
        planes[:, marked.pixels] = values.T
        return F.avg_pool2d(planes.view(-1, *crops.ids.shape), MAP_STRIDE).transpose(0, 1)

    xy, area = _xy(marked.pixels, marked.side), marked.area[:, None].float()
    centres = xy.new_zeros(len(area), 2).index_add_(0, marked.owner, xy) / area
    to_centre = centres[marked.owner] - xy
    sigma = (_CENTRE_SIGMA_IN_RADII * (area / torch.pi).sqrt()).clamp(min=_CENTRE_SIGMA_UM / mpp)
    bump = (-0.5 * (to_centre / sigma[marked.owner]).square().sum(1, keepdim=True)).exp()
    # Small nuclei count for as much as large ones in every score, so their pixels weigh more.
    emphasis = (120 / area).sqrt().clamp(max=2)[marked.owner]
    maps = cells(torch.cat([torch.ones_like(bump), bump, to_centre, emphasis], 1))
    foreground, centre, offset, offset_weight = maps.split([1, 1, 2, 1], 1)

    outlined, complete = crops.outlined.view(-1, 1, 1, 1), crops.complete.view(-1, 1, 1, 1)
    is_marked = foreground > 0
    reach = round((_NUCLEUS_REACH_UM - POINT_RADIUS_UM) / mpp / MAP_STRIDE)
    by_outlines = complete | grown(is_marked, 1)
    by_points = (complete & ~grown(is_marked, reach)) | (centre > _SURELY_INSIDE)
    is_unsure = F.max_pool2d((crops.ids[:, None] == UNSURE).float(), MAP_STRIDE) > 0
    known = torch.where(outlined, by_outlines, by_points) & ~is_unsure
    trust = torch.where(outlined, 1.0, _POINT_WEIGHT)
    return Targets(
        centre=centre,
        centre_weight=(complete | is_marked).float(),
        foreground=foreground,
        foreground_weight=known * trust,
        offset=offset / foreground.clamp(min=1e-6),
        offset_weight=offset_weight * trust,
    )


def grown(cells: Tensor, reach: int) -> Tensor:
    return F.max_pool2d(cells.float(), 2 * reach + 1, 1, reach) > 0


def _xy(pixels: Tensor, side: int) -> Tensor:
    return torch.stack([pixels % side, pixels // side % side], -1) + 0.5
