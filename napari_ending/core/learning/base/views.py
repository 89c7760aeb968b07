"""What the trained network proposes in its training images, which the heads are then fitted to."""

import copy
from collections.abc import Iterator
from functools import cache, partial
from typing import NamedTuple

import torch
from torch import Tensor

from napari_ending.core.learning.training.augmentation import refocused, restained
from napari_ending.core.learning.training.example import Example
from napari_ending.core.network.network import Network
from napari_ending.core.network.prototypes import observe
from napari_ending.core.runtime.devices import Device, upload
from napari_ending.core.runtime.progress import Progress, track

_PIXELS_PER_FOLDER = 40_000_000
_MAX_VIEWS = 4


class View(NamedTuple):
    """The proposals in one example, as it is or restained."""

    example: Example
    xy: Tensor
    radii: Tensor
    joined: Tensor
    """The projection's input."""


def observe_folders(
    network: Network, folders: list[list[Example]], device: Device, progress: Progress
) -> list[list[View]]:
    # A copy, so that the weights outlast a GPU that fails.
    network_on = cache(lambda where: copy.deepcopy(network).to(where))

    @torch.no_grad()
    def view(example: Example, restain: bool, batch: int) -> View:
        rgb = upload(example.rgb.copy(), device.torch).permute(2, 0, 1)[None]
        rgb = refocused(restained(rgb)) if restain else rgb
        proposals, joined = observe(network_on(device.torch), rgb)
        return View(example, proposals.xy.cpu(), proposals.radii.cpu(), joined.cpu())

    return [
        [
            device.attempt(partial(view, *turn))
            for turn in track(list(_turns(examples)), "Finding nuclei to fit heads to", progress)
        ]
        for examples in folders
    ]


def _turns(examples: list[Example]) -> Iterator[tuple[Example, bool]]:
    """The images as they are, then restained, until the folder's allowance of pixels is spent."""
    pixels = 0
    for view in range(_MAX_VIEWS):
        for index in torch.randperm(len(examples)).tolist():
            if pixels > _PIXELS_PER_FOLDER:
                return
            yield examples[index], view > 0
            pixels += examples[index].ids.numel()
