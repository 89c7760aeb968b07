"""Which unlabelled tissue a quick step reads. It never depends on what has been cached."""

import heapq
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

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
    """Up to `count` tiles with nuclei, each after its slide's index. Only pixels decide which."""
    drawn: list[tuple[int, int, Tile]] = []
    for index, cached_slide in enumerate(slides):
        rows, columns = detector.grid(cached_slide.slide).span()
        row, column = np.indices((len(rows), len(columns))).reshape(2, -1)
        ranks = random_ranks(cached_slide.slide.key, row, column)
        for at in ranks.argsort()[:_TILES_TRIED]:
            drawn.append((int(ranks[at]), index, Tile(int(row[at]), int(column[at]))))
    with_nuclei = 0
    for _, index, tile in heapq.nsmallest(_TILES_TRIED, drawn):
        progress("Sampling the tissue", with_nuclei / count)
        ((_, found),) = detector.detect(slides[index], [tile])
        if len(found):
            yield index, tile, found
            with_nuclei += 1
        if with_nuclei == count:
            return


def sample_nuclei(parts: Iterable[Located], count: int, width: int) -> Located:
    """A fair sample of any number of nuclei, which are never all held at once."""
    held = [Located.none(width)]
    for one in parts:
        held.append(one)
        if sum(map(len, held)) > 10 * count:
            held = [lowest_ranked(Located.joined(held), count)]
    return lowest_ranked(Located.joined(held), count)
