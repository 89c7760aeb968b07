"""The unlabelled nuclei that suggestions are drawn from."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.inference.detector import Detector
from napari_ending.core.nuclei.candidates import Candidates, Located
from napari_ending.core.nuclei.matching import holds_any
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
    slides: Sequence[CachedSlide],
    labelled: Located,
    progress: Progress = silent,
) -> Pool:
    """From the tiles that the network has already read, leaving out the `labelled` nuclei."""
    places = [(i, tile) for i, one in enumerate(slides) for tile in detector.cached_tiles(one)]
    random.Random(0).shuffle(places)
    parts, images = [Candidates.none(detector.network.width)], list[int]()
    for image, tile in track(places, "Looking through the nuclei", progress):
        ((_, found),) = detector.detect(slides[image], [tile])
        if len(found):
            centres = labelled.xy[labelled.image == slides[image].slide.key]
            parts.append(found[~holds_any(found, centres)])
            images += [image] * len(parts[-1])
        if len(parts) > _MAX_TILES or len(images) > _MAX_NUCLEI:
            break
    return Pool(Candidates.joined(parts), np.array(images, int))
