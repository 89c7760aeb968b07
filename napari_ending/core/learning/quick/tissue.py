"""Which unlabelled tissue a quick step reads. It never depends on what has been cached."""

import heapq
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from napari_ending.core.images.quality.judging import Evidence, judge
from napari_ending.core.images.surface import CELL_PX, Surface
from napari_ending.core.images.tiling import Tile
from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.inference.detector import Detector
from napari_ending.core.nuclei.candidates import Candidates, Located
from napari_ending.core.nuclei.places import lowest_ranked, random_ranks
from napari_ending.core.runtime.progress import Progress, silent

SAMPLED_TILES = 12
"""Tiles that are read whether or not they have labels, so that heads meet more than those."""

_TILES_TRIED = 400
"""Glass does not count towards a sample, but the search for tissue ends after this many."""


def sample_tiles(
    detector: Detector,
    slides: Sequence[CachedSlide],
    progress: Progress = silent,
    count: int = SAMPLED_TILES,
) -> Iterator[tuple[int, Tile, Candidates]]:
    """Up to `count` tiles with nuclei, each after its slide's index. Only pixels decide which.

    A tile of the wrong stain, scale or focus uses up a place, and is not given.
    """
    drawn: list[tuple[int, int, Tile]] = []
    for index, cached_slide in enumerate(slides):
        rows, columns = detector.grid(cached_slide.slide).span()
        row, column = np.indices((len(rows), len(columns))).reshape(2, -1)
        ranks = random_ranks(cached_slide.slide.key, row, column)
        for at in ranks.argsort()[:_TILES_TRIED]:
            drawn.append((int(ranks[at]), index, Tile(int(row[at]), int(column[at]))))
    used = 0
    for _, index, tile in heapq.nsmallest(_TILES_TRIED, drawn):
        progress("Sampling the tissue", used / count)
        ((_, (found, surface)),) = detector.examine(slides[index], [tile])
        if _looks_wrong(surface, slides[index], detector.network.config.mpp):
            used += 1
        elif len(found):
            yield index, tile, found
            used += 1
        if used == count:
            return


def _looks_wrong(surface: Surface, cached_slide: CachedSlide, network_mpp: float) -> bool:
    """By the gauge alone, since nuclei in flawed cells are left out already."""
    read_mm2 = surface.flaw.size * (CELL_PX * network_mpp / 1000) ** 2
    verdict = judge(Evidence(surface.votes, {}, read_mm2, 0), cached_slide.slide.mpp)
    return verdict.is_unusable and not cached_slide.insisted


def sample_nuclei(parts: Iterable[Located], count: int, width: int) -> Located:
    """A fair sample of any number of nuclei, which are never all held at once."""
    held = [Located.none(width)]
    for one in parts:
        held.append(one)
        if sum(map(len, held)) > 10 * count:
            held = [lowest_ranked(Located.joined(held), count)]
    return lowest_ranked(Located.joined(held), count)
