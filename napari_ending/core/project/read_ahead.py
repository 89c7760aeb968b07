"""Filling the cache before it is needed, so that learning and review need not wait."""

from collections.abc import Sequence
from contextlib import suppress

from napari_ending.core.inference.detector import Detector
from napari_ending.core.project.images import ImageEntry, ImageTable
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.progress import Progress

SMALL_IMAGE_TILES = 4
"""An image of this many tiles or fewer is read whole, wherever the user looks."""

_SMALL_IMAGES = 60


def read_ahead(
    detector: Detector, images: ImageTable, entries: Sequence[ImageEntry], progress: Progress
) -> bool:
    """Find the nuclei of the project's first small images. Returns whether any tile was new."""
    any_new = False
    for entry in entries[:_SMALL_IMAGES]:
        with suppress(EndingError):
            cached_slide = images.cached_slide(entry)
            grid = detector.grid(cached_slide.slide)
            if grid.count() <= SMALL_IMAGE_TILES:
                new = [tile for tile in grid.tiles() if not detector.is_cached(cached_slide, tile)]
                any_new |= bool(list(detector.detect(cached_slide, new, progress)))
    return any_new
