"""The unlabelled nuclei that suggestions are drawn from."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.inference.detector import Detector
from napari_ending.core.model.memory import nucleus_keys
from napari_ending.core.nuclei.candidates import Candidates
from napari_ending.core.runtime.progress import Progress, silent, track

_MAX_TILES = 100
_MAX_NUCLEI = 60_000


@dataclass(frozen=True)
class Pool:
    """Unlabelled candidates from any of a project's images."""

    candidates: Candidates
    image: NDArray[np.integer]
    """The index of the slide that each candidate came from."""


def draw_pool(
    detector: Detector,
    cached_slides: Sequence[CachedSlide],
    labelled: Candidates,
    progress: Progress = silent,
) -> Pool:
    """From the tiles that the network has already read, leaving out the `labelled` nuclei."""
    places = [(i, tile) for i, s in enumerate(cached_slides) for tile in detector.cached_tiles(s)]
    random.Random(0).shuffle(places)
    known = nucleus_keys(labelled.prototypes)
    parts, images = [labelled[:0]], list[int]()
    for image, tile in track(places, "Looking through the nuclei", progress):
        ((_, found),) = detector.detect(cached_slides[image], [tile])
        if len(found):
            parts.append(found[~np.isin(nucleus_keys(found.prototypes), known)])
            images += [image] * len(parts[-1])
        if len(parts) > _MAX_TILES or len(images) > _MAX_NUCLEI:
            break
    return Pool(Candidates.joined(parts), np.array(images, int))
