"""Augmented crops of the patches. Most hold a label, and each class has an equal share of those."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_ending.core.learning.deep.patches import Patch
from napari_ending.core.learning.supervision.augmentation import Augmentation
from napari_ending.core.learning.supervision.example import Example
from napari_ending.core.learning.supervision.targets import Targets, targets_for
from napari_ending.core.network.channels import BACKGROUND
from napari_ending.core.network.proposal_decoder import MAP_STRIDE

_CROP_PX = 160
_REACH_PX = 112
"""A crop is drawn from within this distance of its anchor."""
_WITH_A_LABEL = 0.65
_PIXELS = 64
"""From each of the whole crop, its nuclei and its labels."""
_RIM_CELLS = 2


class Batch(NamedTuple):
    targets: Targets
    """For the decoder where labels have shaped it, and for the dense head."""
    distilled: Tensor
    """The cells of the decoder's maps that are to stay as the teacher has them."""
    teacher: Tensor
    """The teacher's scores at `targets.pixels`."""


class Batches:
    def __init__(self, patches: Sequence[Patch], mpp: float, seed: int) -> None:
        self._mpp, self._random = mpp, random.Random(seed)
        self._augment = Augmentation(_CROP_PX)
        self._unlabelled = [patch for patch in patches if patch.anchors and not patch.has_labels]
        self._by_class = defaultdict(list)
        for patch in patches:
            for channel, x, y in patch.anchors if patch.has_labels else ():
                self._by_class[channel].append((patch, x, y))

    def draw(self, size: int, device: torch.device) -> Batch:
        targets, *rest = zip(*(self._crop(*self._anchor()) for _ in range(size)), strict=True)
        return Batch(Targets.joined(targets).to(device), *(torch.cat(t).to(device) for t in rest))

    def _anchor(self) -> tuple[Patch, float, float]:
        choice = self._random.choice
        if self._unlabelled and self._random.random() > _WITH_A_LABEL:
            patch = choice(self._unlabelled)
            return patch, *choice(patch.anchors)[1:]
        return choice(choice(list(self._by_class.values())))

    def _crop(self, patch: Patch, x: float, y: float) -> Batch:
        rows, columns = (
            slice(
                start := max(min(int(at) - _REACH_PX, side - 2 * _REACH_PX), 0),
                start + 2 * _REACH_PX,
            )
            for at, side in zip((y, x), patch.ids.shape, strict=True)
        )
        things = patch.things
        near = Example(
            patch.rgb[:, rows, columns], patch.ids[rows, columns], things.target, True, True
        )
        crop = self._augment(near)
        ids = crop.ids.long()

        def cells(flags: Tensor) -> Tensor:
            return F.avg_pool2d(flags[ids][None, None].float(), MAP_STRIDE)

        is_nucleus = things.teacher[:, BACKGROUND] < 0.5
        shaped = cells(things.outlined | things.erased) > 0
        rim = F.max_pool2d(shaped.float(), 2 * _RIM_CELLS + 1, 1, _RIM_CELLS) > 0
        shaped |= rim & (cells(is_nucleus) == 0)
        pixels = _sample([torch.ones_like(ids), is_nucleus[ids], ~things.distilled[ids]])
        thing = ids.flatten()[pixels]
        targets = targets_for(replace(crop, ids=crop.ids * things.outlined[ids]), self._mpp)
        targets = targets._replace(
            centre_weight=shaped.float(),
            foreground_weight=shaped.float(),
            pixel_count=torch.tensor([len(pixels)]),
            pixel_xy=torch.stack([pixels % _CROP_PX, pixels // _CROP_PX], 1)[:, None] + 0.5,
            pixel_channel=things.target[thing],
        )
        return Batch(targets, cells(things.distilled) * ~shaped, things.teacher[thing])


def _sample(masks: list[Tensor]) -> Tensor:
    places = (mask.flatten().nonzero()[:, 0] for mask in masks)
    return torch.cat([at[torch.randint(len(at), (_PIXELS,))] for at in places if len(at)])
