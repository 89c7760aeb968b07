"""Augmented crops of the patches. Most hold a label, and each class has an equal share of those."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_ending.core.images.stains import match_stain
from napari_ending.core.learning.deep.patches import Anchor, PaintedAreas, Patch
from napari_ending.core.learning.training.example import Example
from napari_ending.core.learning.training.targets import Targets, targets_for
from napari_ending.core.network.proposal_decoder import MAP_STRIDE
from napari_ending.core.nuclei.channels import BACKGROUND

_CROP_PX = 160
_REACH_PX = 112
"""A crop is drawn from within this distance of its anchor."""
_WITH_A_LABEL = 0.65
_WHOLE_CELL_UM2 = 120
_RESTAINED = 0.5
_TRANSPLANTED = 0.5
_PIXELS = 64
"""From each of the whole crop, its nuclei and its labels."""
_RIM_CELLS = 2
_OLD_OUTLINES = 6.0
"""The weight of distillation around old nuclei, which would swell as whole cells are learnt."""


class Batch(NamedTuple):
    """The crops of one update, as targets for the student."""

    targets: Targets
    """For the decoder where labels have shaped it, and for the dense head."""
    distilled: Tensor
    """How firmly each cell of the decoder's maps is to stay as the teacher has it."""
    teacher: Tensor
    """The teacher's scores at `targets.pixels`."""


class PatchBatches:
    """Draws a deep step's batches."""

    def __init__(self, patches: Sequence[Patch], mpp: float, seed: int) -> None:
        # Here, so that nothing but a deep step waits for torchvision to load.
        from napari_ending.core.learning.training.augmentation import Augmentation

        self._mpp, self._random = mpp, random.Random(seed)
        self._augment = Augmentation(_CROP_PX)
        unlabelled = [patch for patch in patches if patch.anchors and not patch.has_labels]
        self._unlabelled = unlabelled or [patch for patch in patches if patch.anchors]
        by_class = defaultdict(list)
        for patch in patches:
            for anchor in patch.anchors if patch.has_labels else ():
                by_class[anchor[0]].append((patch, anchor))
        self._by_class = list(by_class.values())
        self._whole_cells = _whole_cell_channels(patches, mpp)

    def draw(self, size: int, device: torch.device) -> Batch:
        targets, *rest = zip(*(self._targets(*self._crop()) for _ in range(size)), strict=True)
        return Batch(Targets.joined(targets).to(device), *(torch.cat(t).to(device) for t in rest))

    def _crop(self) -> tuple[Example, PaintedAreas]:
        choice, chance = self._random.choice, self._random.random
        tissue = choice(self._unlabelled)
        if chance() > _WITH_A_LABEL:
            return self._around(tissue, choice(tissue.anchors))
        patch, anchor = choice(choice(self._by_class))
        if anchor[0] not in self._whole_cells:
            return self._around(patch, anchor)
        crop, painted = self._around(patch, anchor, tissue if chance() < _RESTAINED else None)
        if chance() < _TRANSPLANTED and painted.outlined[crop.ids].any():
            return _transplant(crop, painted, *self._around(tissue, choice(tissue.anchors)))
        return crop, painted

    def _around(
        self, patch: Patch, anchor: Anchor, stained_like: Patch | None = None
    ) -> tuple[Example, PaintedAreas]:
        def span(at: float, side: int) -> slice:
            start = max(min(int(at) - _REACH_PX, side - 2 * _REACH_PX), 0)
            return slice(start, start + 2 * _REACH_PX)

        rows, columns = map(span, (anchor[2], anchor[1]), patch.ids.shape)
        rgb, ids = patch.rgb[:, rows, columns], patch.ids[rows, columns]
        if stained_like:
            rgb = match_stain(rgb, stained_like.rgb)
        near = Example(rgb, ids, patch.painted.target, outlined=True, complete=True)
        return self._augment(near), patch.painted

    def _targets(self, crop: Example, painted: PaintedAreas) -> Batch:
        ids = crop.ids.long()

        def cells(flags: Tensor) -> Tensor:
            return F.avg_pool2d(flags[ids][None, None].float(), MAP_STRIDE)

        is_nucleus = painted.teacher[:, BACKGROUND] < 0.5
        shaped = cells(painted.outlined | painted.erased) > 0
        shaped |= _with_rim(shaped) & (cells(is_nucleus) == 0)
        pixels = _sample([torch.ones_like(ids), is_nucleus[ids], ~painted.distilled[ids]])
        area = ids.flatten()[pixels]
        targets = targets_for(replace(crop, ids=crop.ids * painted.outlined[ids]), self._mpp)
        targets = targets._replace(
            centre_weight=shaped.float(),
            foreground_weight=shaped.float(),
            pixel_count=torch.tensor([len(pixels)]),
            pixel_xy=torch.stack([pixels % _CROP_PX, pixels // _CROP_PX], 1)[:, None] + 0.5,
            pixel_channel=painted.target[area],
        )
        emphasis = torch.where(
            _with_rim(cells(is_nucleus & painted.distilled) > 0), _OLD_OUTLINES, 1
        )
        return Batch(targets, emphasis * cells(painted.distilled) * ~shaped, painted.teacher[area])


def _whole_cell_channels(patches: Sequence[Patch], mpp: float) -> set[int]:
    """Only these are restained and transplanted. A nucleus is known partly by what surrounds it."""
    parts = []
    for patch in patches:
        painted = patch.painted
        pixels = torch.bincount(patch.ids.flatten(), minlength=len(painted.target))
        parts.append(torch.stack([painted.target, pixels])[:, painted.outlined & (pixels > 0)])
    channel, pixels = torch.cat(parts, 1)
    return {
        c
        for c in channel.unique().tolist()
        if pixels[channel == c].median() * mpp**2 > _WHOLE_CELL_UM2
    }


def _transplant(
    crop: Example, painted: PaintedAreas, host: Example, hosts: PaintedAreas
) -> tuple[Example, PaintedAreas]:
    """The crop's outlined cells in other tissue, so that they are not known by their setting."""
    graft = painted.outlined[crop.ids]
    blend = F.avg_pool2d(graft[None].float(), 3, 1, 1)
    rgb = host.rgb.float().lerp(crop.rgb.float(), blend).byte()
    ids = torch.where(graft, crop.ids + len(hosts.target), host.ids)
    both = PaintedAreas(*map(torch.cat, zip(hosts, painted, strict=True)))
    return replace(host, rgb=rgb, ids=ids, channels=both.target), both


def _with_rim(cells: Tensor) -> Tensor:
    return F.max_pool2d(cells.float(), 2 * _RIM_CELLS + 1, 1, _RIM_CELLS) > 0


def _sample(masks: list[Tensor]) -> Tensor:
    places = (mask.flatten().nonzero()[:, 0] for mask in masks)
    return torch.cat([at[torch.randint(len(at), (_PIXELS,))] for at in places if len(at)])
