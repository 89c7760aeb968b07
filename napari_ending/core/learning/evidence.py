"""From labelled slides to what a quick step reads: prototypes of labels and of their tissue."""

import itertools
import logging
import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_ending.core.candidates import Candidates
from napari_ending.core.clicks import nuclei_under
from napari_ending.core.images.tiling import Tile
from napari_ending.core.labels import Label, positions
from napari_ending.core.memory import TISSUE_SAMPLE, Memory, Source
from napari_ending.core.progress import Progress, part, silent
from napari_ending.core.scanner import Scanner, Specimen

logger = logging.getLogger(__name__)

_OTHER_TILES = 24
"""Tiles without labels that are sampled too, so that a head meets more than it was clicked on."""
_OTHER_TILES_TRIED = 400


class Lesson(NamedTuple):
    specimen: Specimen
    labels: Sequence[Label]


@dataclass(frozen=True)
class Evidence:
    labels: Sequence[Label]
    labelled: Candidates
    """The nucleus under each label."""
    missed: NDArray[np.bool_]
    """Whether the network proposes no nucleus there."""
    image: NDArray[np.integer]
    """The lesson that each label came from."""
    tissue: Memory


def gather(
    scanner: Scanner, lessons: Sequence[Lesson], progress: Progress = silent, explore: bool = True
) -> Evidence:
    """Without `explore`, the network runs only where there are labels."""
    nothing = Candidates.none(scanner.network.width)
    labelled, near = [nothing], Memory.of(nothing.prototypes, Source.TISSUE)
    missed: list[bool] = []
    elsewhere: list[tuple[Specimen, Tile]] = []
    for index, (specimen, labels) in enumerate(lessons):
        grid, xy = scanner.grid(specimen.slide), positions(specimen.slide, labels)
        marked = set(grid.tiles_at(xy))
        if labels:
            under, lost = nuclei_under(
                scanner, specimen, xy, part(progress, index, len(lessons) + 1)
            )
            labelled.append(under)
            missed += lost.tolist()
            if lost.sum() > max(4, len(lost) / 2):
                logger.warning(
                    f"{lost.sum()} of {len(lost)} labels on {specimen.slide.name} lie where no "
                    "nucleus was found. Check that they belong to it, and check its pixel size."
                )
            near = _sample(near, (found for _, found in scanner.scan(specimen, sorted(marked))))
        elsewhere += [
            (specimen, tile)
            for tile in grid.tiles()
            if tile not in marked and (explore or scanner.is_cached(specimen, tile))
        ]
    others = _some_tissue(scanner, elsewhere, part(progress, len(lessons), len(lessons) + 1))
    # At most half, since clicks are a fair sample only of the tissue that they were made on.
    far = _sample(near[:0], others).sample(max(TISSUE_SAMPLE // 2, TISSUE_SAMPLE - len(near)))
    return Evidence(
        labels=[label for lesson in lessons for label in lesson.labels],
        labelled=Candidates.joined(labelled),
        missed=np.array(missed, bool),
        image=np.repeat(np.arange(len(lessons)), [len(lesson.labels) for lesson in lessons]),
        tissue=Memory.joined([near.sample(TISSUE_SAMPLE - len(far)), far]),
    )


def _sample(so_far: Memory, tiles: Iterable[Candidates]) -> Memory:
    for found in tiles:
        so_far = Memory.joined([so_far, Memory.of(found.prototypes, Source.TISSUE)])
        if len(so_far) > 4 * TISSUE_SAMPLE:
            so_far = so_far.sample(TISSUE_SAMPLE)
    return so_far


def _some_tissue(
    scanner: Scanner, places: list[tuple[Specimen, Tile]], progress: Progress
) -> Iterator[Candidates]:
    places = random.Random(0).sample(places, min(len(places), _OTHER_TILES_TRIED))
    scans = (found for specimen, tile in places for _, found in scanner.scan(specimen, [tile]))
    for done, found in enumerate(itertools.islice(filter(len, scans), _OTHER_TILES)):
        progress("Sampling the tissue", done / min(len(places), _OTHER_TILES))
        yield found
