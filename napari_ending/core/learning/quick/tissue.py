"""Which unlabelled tissue a quick step reads. It never depends on what has been cached."""

import heapq
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from napari_ending.core.images.quality.screening import looks_wrong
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
    tries: int = _TILES_TRIED,
) -> Iterator[tuple[int, Tile, Candidates]]:
    """Up to `count` tiles with nuclei, each after its slide's index. Only pixels decide which.

    A tile of the wrong stain, scale or focus uses up a place, and is not given.
    """
    drawn: list[tuple[int, int, Tile]] = []
    for index, cached_slide in enumerate(slides):
        rows, columns = detector.grid(cached_slide.slide).span()
        row, column = np.indices((len(rows), len(columns))).reshape(2, -1)
        ranks = random_ranks(cached_slide.slide.key, row, column)
        for at in ranks.argsort()[:tries]:
            drawn.append((int(ranks[at]), index, Tile(int(row[at]), int(column[at]))))
    used = 0
    for _, index, tile in heapq.nsmallest(tries, drawn):
        progress("Sampling the tissue", used / count)
        ((_, (found, surface)),) = detector.examine(slides[index], [tile])
        if len(found):
            grid = detector.grid(slides[index].slide)
            if slides[index].insisted or not looks_wrong(grid, surface):
                yield index, tile, found
            used += 1
        if used == count:
            return


def sample_nuclei(parts: Iterable[Located], count: int, width: int) -> Located:
    """A fair sample of any number of nuclei, which are never all held at once."""
    held = [Located.none(width)]
    for one in parts:
        held.append(one)
        if sum(map(len, held)) > 10 * count:
            held = [lowest_ranked(Located.joined(held), count)]
    return lowest_ranked(Located.joined(held), count)
