"""Drawing a new network's reference nuclei from the tissue that it was trained on."""

from dataclasses import replace

import numpy as np

from napari_ending.core.images.level import Level
from napari_ending.core.images.pixel_size import PixelSize
from napari_ending.core.images.slide import Slide
from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.inference.detector import Detector, detecting
from napari_ending.core.learning.base.recipe import Recipe
from napari_ending.core.learning.base.truth import channels_of
from napari_ending.core.learning.training.example import Example
from napari_ending.core.model.reference import Reference
from napari_ending.core.network.network import Network
from napari_ending.core.nuclei.candidates import Candidates
from napari_ending.core.nuclei.channels import BACKGROUND, FIRST_CLASS, UNKNOWN
from napari_ending.core.runtime.devices import Device
from napari_ending.core.runtime.progress import Progress, track

_BANK = 4000
_HELD_OUT = 1200
_MOST_HELD_OUT = 1 / 3
"""Of a class's nuclei, so that a small training set still has a bank."""
_PIXELS_PER_FOLDER = 30_000_000


def draw_reference(
    network: Network,
    folders: list[list[Example]],
    recipe: Recipe,
    device: Device,
    progress: Progress,
) -> Reference:
    """The bank is shared among the folders by their weights, and the held-out among the classes."""
    random = np.random.default_rng(recipe.schedule.seed)
    parts, origins = [], list[int]()
    with detecting(network, device) as detector:
        for origin, examples in enumerate(folders):
            order = random.permutation(len(examples))
            pixels_before = np.cumsum([0, *(examples[i].ids.numel() for i in order[:-1])])
            chosen = order[pixels_before < _PIXELS_PER_FOLDER]
            for index in track(chosen, "Drawing reference nuclei", progress):
                parts.append(_every_candidate(detector, examples[index]))
                origins += [origin] * len(parts[-1])
    order = random.permutation(len(origins))
    every, origin_of = Reference.joined(parts)[order], np.array(origins)[order]

    held_out, in_bank = np.zeros((2, len(every)), bool)
    for channel in range(FIRST_CLASS, FIRST_CLASS + len(recipe.classes)):
        own = np.flatnonzero(every.base_class == channel)
        held_out[own[: min(_HELD_OUT // len(recipe.classes), int(_MOST_HELD_OUT * len(own)))]] = (
            True
        )
    total_weight = sum(folder.weight for folder in recipe.folders)
    for origin, folder in enumerate(recipe.folders):
        own = np.flatnonzero((origin_of == origin) & ~held_out)
        in_bank[own[: round(_BANK * folder.weight / total_weight)]] = True
    return replace(every, held_out=held_out)[held_out | in_bank]


def _every_candidate(detector: Detector, example: Example) -> Reference:
    mpp = detector.network.config.mpp
    level = Level(example.rgb, "YXC", "a training image")
    cached_slide = CachedSlide(
        Slide("a training image", (level,), key=0, pixel_size=PixelSize(mpp))
    )
    found = Candidates.joined([part for _, part in detector.detect(cached_slide)])
    channel = channels_of(found, example, mpp).numpy()
    if not example.complete:
        channel[channel == BACKGROUND] = UNKNOWN
    return Reference(found.prototypes, found.context, channel, np.zeros(len(found), bool))
