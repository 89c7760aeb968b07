"""The batch for each training step. It holds two views of each place, one after the other."""

from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from napari_ending.core.learning.base.recipe import Recipe
from napari_ending.core.learning.training import chance
from napari_ending.core.learning.training.augmentation import (
    random_turns,
    random_warps,
    refocused,
    restained,
)
from napari_ending.core.learning.training.crops import Cuts, LabelledTissue
from napari_ending.core.learning.training.example import Example
from napari_ending.core.learning.training.targets import Marked, Targets, masks_of, targets_for
from napari_ending.core.network.masked_mean import Masks
from napari_ending.core.network.proposal_decoder import MAP_STRIDE
from napari_ending.core.runtime.devices import upload

SHIFT_PX = 8
"""The most that the second view is moved by: half the network's stride."""

_OVERHANG_PX = 16
_MASK_POINTS = 16
_DENSE_PIXELS = 96


class Batch(NamedTuple):
    """All that one update of base training needs."""

    rgb: Tensor
    targets: Targets
    nuclei: Masks
    """Pixels drawn at random from each nucleus."""
    nucleus_id: Tensor
    nucleus_channel: Tensor
    pixels: Masks
    """The dense head's loss is estimated on this sample."""
    pixel_channel: Tensor
    turn: Tensor
    shift: Tensor
    """A point p, from the middle of the second view, is at `turn @ p + shift` in the first."""


class Batches:
    """Draws base training's batches from the folders, by their weights."""

    def __init__(self, folders: list[list[Example]], recipe: Recipe) -> None:
        self._recipe = recipe
        self._tissue = LabelledTissue.of([example for folder in folders for example in folder])
        self._tissue_on = cache(self._tissue.to)
        self._chances = torch.cat(
            [
                torch.full((len(examples),), folder.weight / len(examples))
                for examples, folder in zip(folders, recipe.folders, strict=True)
            ]
        )

    def draw(self, size: int, device: torch.device) -> Batch:
        """It depends only on the state of the host's random numbers."""
        side, pairs = self._recipe.schedule.crop_px, max(size // 2, 1)
        first = self._cuts(pairs, side)
        turn = random_turns(pairs)
        shift = chance.integers(2 * SHIFT_PX + 1, pairs, 2).float() - SHIFT_PX
        moved = first.centre + (first.warp @ shift[..., None])[..., 0]
        second = Cuts(first.image, moved, first.warp @ turn)
        both = Cuts(
            *(torch.stack(pair, 1).flatten(0, 1) for pair in zip(first, second, strict=True))
        )

        crops = self._tissue_on(device).cut(both, side)
        marked = Marked.of(crops.ids)
        targets = targets_for(crops, marked, self._recipe.network.mpp)
        pixels = _known_pixels(crops.ids, targets)
        return Batch(
            rgb=refocused(restained(crops.rgb)),
            targets=targets,
            nuclei=masks_of(marked.sample(_MASK_POINTS), side),
            nucleus_id=marked.id,
            nucleus_channel=crops.channels[marked.id],
            pixels=masks_of(pixels[:, None], side),
            pixel_channel=crops.channels[crops.ids.flatten()[pixels].clamp(min=0)],
            turn=upload(turn, device),
            shift=upload(shift, device),
        )

    def _cuts(self, count: int, side: int) -> Cuts:
        image = chance.draws(self._chances, count)
        size = self._tissue.pixels.layout[image, 1:]
        slack = (size - side).clamp(min=0) + 2 * _OVERHANG_PX
        centre = (size / 2 + slack * (chance.uniform(count, 2) - 0.5)).round()
        return Cuts(image, centre, random_warps(count))


def _known_pixels(ids: Tensor, targets: Targets) -> Tensor:
    """Flat indices of a sample of the pixels that are surely a nucleus's or surely not."""
    crops, side, _ = ids.shape
    pixels = upload(chance.integers(ids.numel(), crops * _DENSE_PIXELS), ids.device)
    crop, row, column = pixels // side**2, pixels // side % side, pixels % side
    weight = targets.foreground_weight[crop, 0, row // MAP_STRIDE, column // MAP_STRIDE]
    return pixels[(ids.flatten()[pixels] > 0) | (weight > 0)]
