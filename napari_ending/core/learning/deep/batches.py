"""A deep step's batch: from windows of the patches to augmented crops and their targets."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_ending.core.images.stains import match_stain
from napari_ending.core.learning.deep.patches import PaintedAreas
from napari_ending.core.learning.training.example import Example
from napari_ending.core.learning.training.targets import Targets, targets_for
from napari_ending.core.network.proposal_decoder import MAP_STRIDE
from napari_ending.core.nuclei.channels import BACKGROUND
from napari_ending.core.runtime.devices import upload

_CROP_PX = 160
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

    @classmethod
    def joined(cls, crops: Sequence["Batch"]) -> "Batch":
        targets, distilled, teacher = zip(*crops, strict=True)
        return cls(Targets.joined(targets), torch.cat(distilled), torch.cat(teacher))

    def to(self, device: torch.device) -> "Batch":
        distilled, teacher = upload(self.distilled, device), upload(self.teacher, device)
        return Batch(self.targets.to(device), distilled, teacher)


class Window(NamedTuple):
    """The part of a patch that one crop is cut from."""

    rgb: Tensor
    ids: Tensor
    painted: PaintedAreas


class CropPlan(NamedTuple):
    """What one crop is made of."""

    window: Window
    stained_like: Tensor | None = None
    """Pixels of other tissue, whose stain it is to take."""
    host: Window | None = None
    """Other tissue, into which its outlined cells are to be moved."""


class BatchPlan(NamedTuple):
    """All that decides a batch."""

    crops: list[CropPlan]
    mpp: float
    seed: int


def make_crops(plan: BatchPlan) -> list[Batch]:
    """A batch of one for each crop, so that a GPU with little memory can take only some."""
    # Here, so that nothing but this waits for torchvision to load.
    from napari_ending.core.learning.training.augmentation import Augmentation

    augment = Augmentation(_CROP_PX)

    def cut(window: Window, stained_like: Tensor | None = None) -> Example:
        rgb = window.rgb if stained_like is None else match_stain(window.rgb, stained_like)
        whole = Example(rgb, window.ids, window.painted.target, outlined=True, complete=True)
        return augment(whole)

    batches = []
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(plan.seed)
        for window, stained_like, host in plan.crops:
            crop, painted = cut(window, stained_like), window.painted
            if host and painted.outlined[crop.ids].any():
                crop, painted = _transplant(crop, painted, cut(host), host.painted)
            batches.append(_targets(crop, painted, plan.mpp))
    return batches


def _targets(crop: Example, painted: PaintedAreas, mpp: float) -> Batch:
    ids = crop.ids.long()

    def cells(flags: Tensor) -> Tensor:
        return F.avg_pool2d(flags[ids][None, None].float(), MAP_STRIDE)

    is_nucleus = painted.teacher[:, BACKGROUND] < 0.5
    shaped = cells(painted.outlined | painted.erased) > 0
    shaped |= _with_rim(shaped) & (cells(is_nucleus) == 0)
    pixels = _sample([torch.ones_like(ids), is_nucleus[ids], ~painted.distilled[ids]])
    area = ids.flatten()[pixels]
    targets = targets_for(replace(crop, ids=crop.ids * painted.outlined[ids]), mpp)
    targets = targets._replace(
        centre_weight=shaped.float(),
        foreground_weight=shaped.float(),
        pixel_count=torch.tensor([len(pixels)]),
        pixel_xy=torch.stack([pixels % _CROP_PX, pixels // _CROP_PX], 1)[:, None] + 0.5,
        pixel_channel=painted.target[area],
    )
    emphasis = torch.where(_with_rim(cells(is_nucleus & painted.distilled) > 0), _OLD_OUTLINES, 1)
    return Batch(targets, emphasis * cells(painted.distilled) * ~shaped, painted.teacher[area])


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
