"""Training a mask head on pairs of a found outline and a true one. It is small: the CPU does it."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_ending.core.learning.training import chance
from napari_ending.core.learning.training.augmentation import restained
from napari_ending.core.learning.training.optimiser import Optimiser
from napari_ending.core.network.atlas import Atlas
from napari_ending.core.network.mask_head import MaskHead, Sites, unrolled
from napari_ending.core.nuclei.outlines import MAX_RADIUS_PX, RAYS
from napari_ending.core.runtime.devices import CPU, Device
from napari_ending.core.runtime.progress import Progress, track

_BATCH = 128
_QUALITY_WEIGHT = 0.25
_RAY_STEP_PX = 0.4
_CORE = (0.2, 0.5, 0.75)
"""Rings, in radii, whose pixels say which true nucleus a found outline is on."""
_LEAST_SHARE = 0.25


class OutlinePairs(NamedTuple):
    """Outlines as they were found and as they should be, in the network's pixels."""

    sites: Sites
    found: Tensor
    true: Tensor
    true_area: Tensor
    """0 where there is no nucleus. It includes what the rays cannot reach."""

    def rows(self, which: Tensor) -> OutlinePairs:
        return OutlinePairs(self.sites.rows(which), *(field[which] for field in self[1:]))

    @classmethod
    def joined(cls, parts: list[OutlinePairs]) -> OutlinePairs:
        sites, *others = zip(*parts, strict=True)
        return cls(Sites(*map(torch.cat, zip(*sites, strict=True))), *map(torch.cat, others))


def pair_with_mask(
    ids: Tensor, xy: Tensor, radii: Tensor, zoom: float, true_id: int | None = None
) -> OutlinePairs:
    """Against a picture of true ids, which has `zoom` pixels to each of the network's.

    Without `true_id`, each outline is paired with the nucleus that most of it lies on.
    """
    atlas = Atlas.of([ids.numpy()])
    sites = Sites(torch.zeros(len(xy), dtype=torch.long), xy * zoom, torch.full_like(xy, zoom))

    def ids_at(distances: Tensor) -> Tensor:
        points = sites.along_rays(distances)
        return atlas.nearest(*points) * atlas.holds(*points)

    if true_id is None:
        own = _commonest(ids_at(radii[:, None] * torch.tensor(_CORE)[:, None]).flatten(1))
    else:
        own = torch.full((len(xy),), true_id)
    # A ray ends where it has gained most: the area inside the nucleus, less that outside it.
    steps = torch.arange(_RAY_STEP_PX / 2, MAX_RADIUS_PX, _RAY_STEP_PX)[:, None]
    gain = torch.where(ids_at(steps[None]) == own[:, None, None], steps, -steps).cumsum(1)
    area = torch.bincount(ids.flatten(), minlength=2)[own] * (own > 0) / zoom**2
    return OutlinePairs(sites, radii, (gain.argmax(1) + 1) * _RAY_STEP_PX, area)


def overlap(radii: Tensor, pairs: OutlinePairs) -> Tensor:
    """The IoU of each outline with the true one."""

    def area(rays: Tensor) -> Tensor:
        return rays.square().sum(1) * torch.pi / RAYS

    shared = area(radii.minimum(pairs.true))
    union = area(radii) + pairs.true_area.maximum(area(pairs.true)) - shared
    return shared / union * (pairs.true_area > 0)


def train_mask_head(
    head: MaskHead,
    pixels: Atlas,
    pairs: OutlinePairs,
    chances: Tensor,
    updates: int,
    rate: float,
    progress: Progress,
) -> None:
    """Changes `head`, and leaves it frozen. Each pair is drawn as often as `chances` says."""
    optimiser = Optimiser(head.requires_grad_(), rate, weight_decay=0.02)
    draws = chance.draws(chances, updates * _BATCH).view(updates, _BATCH)
    for update in track(range(updates), "Learning outlines", progress):
        batch = pairs.rows(draws[update])
        found = batch.found * _wobble(_BATCH)
        rgb = restained(unrolled(pixels, batch.sites, found))
        # It is the same at every turn by design, so only mirror images need to be shown.
        order = torch.arange(RAYS).flip(0) if update % 2 else torch.arange(RAYS)
        with Device(CPU).mixed_precision():
            radii, quality = head(rgb[..., order], found[:, order])
        iou = overlap(radii[:, order], batch)
        miss = ((1 - iou) * (batch.true_area > 0)).mean()
        loss = miss + _QUALITY_WEIGHT * F.binary_cross_entropy_with_logits(quality, iou.detach())
        optimiser.descend(loss, (update + 1) / (updates + 1))
    optimiser.zero_grad()
    head.half().float().requires_grad_(False)


def _commonest(ids: Tensor) -> Tensor:
    """Each row's commonest id other than 0, or 0 if that has too small a share."""
    votes, winner = ((ids[:, :, None] == ids[:, None]).sum(2) * (ids > 0)).max(1)
    return ids.gather(1, winner[:, None])[:, 0] * (votes >= _LEAST_SHARE * ids.shape[1])


def _wobble(count: int) -> Tensor:
    """(count, RAYS) smooth factors near 1. Outlines on new tissue are worse than on these."""
    angles = torch.arange(4)[:, None] * torch.arange(RAYS) * 2 * torch.pi / RAYS
    waves = (angles + 2 * torch.pi * chance.uniform(count, 4, 1)).cos()
    return (0.045 * chance.normal(count, 4, 1) * waves).sum(1).exp()
