"""A deep step's batch: from a plan of where to cut, to augmented crops and their targets."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_ending.core.images.stains import optical_density, to_pixels
from napari_ending.core.learning.deep.patches import PaintedAreas, Patch
from napari_ending.core.learning.deep.plans import CROP_PX, Plan
from napari_ending.core.learning.training import chance
from napari_ending.core.learning.training.augmentation import refocused, restained
from napari_ending.core.learning.training.crops import Crops, LabelledTissue
from napari_ending.core.learning.training.example import Example
from napari_ending.core.learning.training.targets import (
    Marked,
    Targets,
    grown,
    masks_of,
    targets_for,
)
from napari_ending.core.network.masked_mean import Masks
from napari_ending.core.network.proposal_decoder import MAP_STRIDE
from napari_ending.core.nuclei.channels import BACKGROUND
from napari_ending.core.runtime.devices import upload

_PIXELS = 64
"""From each of the whole crop, its nuclei and its labels."""
_RIM_CELLS = 2
_OLD_OUTLINES = 16.0
"""The weight of distillation around old nuclei, which would swell as whole cells are learnt."""


class Batch(NamedTuple):
    """The crops of one update, as targets for the student."""

    rgb: Tensor
    targets: Targets
    """For the decoder, where labels have shaped it."""
    distilled: Tensor
    """How firmly each cell of the decoder's maps is to stay as the teacher has it."""
    pixels: Masks
    """The sample on which InSeg's losses are estimated."""
    pixel_channel: Tensor
    teacher: Tensor
    """The teacher's scores at those pixels."""
    is_old_nucleus: Tensor


class Batches:
    """Makes the batch that a plan describes, on any device."""

    def __init__(self, patches: Sequence[Patch], mpp: float) -> None:
        self._mpp = mpp
        tissue = LabelledTissue.of(
            [Example(p.rgb, p.ids, p.painted.target, outlined=True, complete=True) for p in patches]
        )
        # Numbered as the tissue's ids are. Every patch has the same first row.
        columns = zip(*(patch.painted for patch in patches), strict=True)
        painted = [torch.cat([own[0][:1], *(rows[1:] for rows in own)]) for own in columns]
        self._on = cache(
            lambda device: (tissue.to(device), PaintedAreas(*(c.to(device) for c in painted)))
        )

    def unload(self) -> None:
        self._on.cache_clear()

    def make(self, plan: Plan, device: torch.device) -> Batch:
        tissue, painted = self._on(device)
        crops = tissue.cut(plan.cuts, CROP_PX)
        moved = (plan.is_restained | plan.is_transplanted).nonzero()[:, 0]
        if len(moved):
            hosts = tissue.cut(plan.hosts.rows(moved), CROP_PX)
            _move_whole_cells(crops, hosts, painted, plan, moved)
        return _batch(crops._replace(rgb=refocused(restained(crops.rgb))), painted, self._mpp)


def _batch(crops: Crops, painted: PaintedAreas, mpp: float) -> Batch:
    ids = crops.ids

    def cells(flags: Tensor) -> Tensor:
        return F.avg_pool2d(flags[ids][:, None].float(), MAP_STRIDE)

    is_nucleus = (painted.teacher[:, BACKGROUND] < 0.5) & ~painted.unknown
    shaped = cells(painted.outlined | painted.erased) > 0
    shaped |= grown(shaped, _RIM_CELLS) & (cells(is_nucleus) == 0)
    targets = targets_for(crops, Marked.of(ids * painted.outlined[ids]), mpp)
    targets = targets._replace(centre_weight=shaped.float(), foreground_weight=shaped.float())
    near_old = grown(cells(is_nucleus & painted.distilled) > 0, _RIM_CELLS)
    held = cells(painted.distilled).maximum(near_old * cells(painted.unknown))
    distilled = torch.where(near_old, _OLD_OUTLINES, 1) * held * ~shaped

    crop = torch.arange(len(ids)).repeat_interleave(_PIXELS)
    anywhere = upload(crop * CROP_PX**2 + chance.integers(CROP_PX**2, len(crop)), ids.device)
    kinds = torch.where(painted.distilled | painted.unknown, is_nucleus.long(), 2)
    pixels = torch.cat([anywhere, Marked.of(kinds[ids]).sample(_PIXELS).flatten()])
    area = ids.flatten()[pixels]
    sample = masks_of(pixels[:, None], CROP_PX)
    return Batch(
        crops.rgb,
        targets,
        distilled,
        sample,
        painted.target[area],
        painted.teacher[area],
        (is_nucleus & painted.distilled)[area],
    )


def _move_whole_cells(
    crops: Crops, hosts: Crops, painted: PaintedAreas, plan: Plan, moved: Tensor
) -> None:
    """Changes those crops, so that their cells are not known by their stain or their setting."""
    device = crops.ids.device
    restain, transplant = (
        upload(flags[moved], device).view(-1, 1, 1)
        for flags in (plan.is_restained, plan.is_transplanted)
    )
    moved = upload(moved, device)
    rgb, ids = crops.rgb[moved], crops.ids[moved]
    rgb = torch.where(restain[:, None], _stained_like(rgb, hosts.rgb), rgb)
    is_kept = painted.outlined[ids] | ~transplant
    blend = F.avg_pool2d(is_kept[:, None].float(), 3, 1, 1, count_include_pad=False)
    crops.rgb[moved] = hosts.rgb.lerp(rgb, blend)
    crops.ids[moved] = torch.where(is_kept, ids, hosts.ids)


def _stained_like(rgb: Tensor, other: Tensor) -> Tensor:
    """With each colour's density scaled to that of `other`."""
    density = optical_density(rgb)
    own, wanted = (d.square().mean((2, 3), True) for d in (density, optical_density(other)))
    return to_pixels(density * (wanted / (own + 1e-6)).sqrt().clamp(0.5, 2))
