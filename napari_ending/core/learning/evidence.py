"""From labelled slides to what a quick step reads: prototypes of labels and of their tissue."""

import itertools
import logging
import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_ending.core.candidates import Candidates
from napari_ending.core.classes import NOT_A_NUCLEUS
from napari_ending.core.clicks import nuclei_under
from napari_ending.core.errors import EndingError
from napari_ending.core.images.tiling import Tile
from napari_ending.core.labels import Label, outlining, points_of, positions
from napari_ending.core.memory import TISSUE_SAMPLE, Memory, Source, nucleus_keys
from napari_ending.core.outlines import Floats, are_alike, areas
from napari_ending.core.progress import Progress, part, silent
from napari_ending.core.regions import FULLY_LABELLED, Region, in_any
from napari_ending.core.scanner import Scanner, Specimen

logger = logging.getLogger(__name__)

_OTHER_TILES = 24
"""Tiles without labels that are sampled too, so that a head meets more than it was clicked on."""
_OTHER_TILES_TRIED = 400


class Lesson(NamedTuple):
    specimen: Specimen
    labels: Sequence[Label]
    fully_labelled: Sequence[Region] = ()

    def completed(self) -> "Lesson":
        """The same, with the whole image marked as fully labelled."""
        whole = shapely.box(0, 0, *self.specimen.slide.size)
        return self._replace(fully_labelled=[Region(FULLY_LABELLED, whole)])

    def is_fully_labelled(self, xy: Floats) -> NDArray[np.bool_]:
        return in_any(self.fully_labelled, xy)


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
    settled: dict[int, str | None]
    """By key, the nuclei in outlines or fully labelled regions, with their class if labelled."""

    @property
    def keys(self) -> NDArray[np.uint64]:
        return nucleus_keys(self.labelled.prototypes)

    @property
    def places(self) -> NDArray[np.int64]:
        """A hash of each label's position, which is the same under every network."""
        xy = points_of(self.labels)
        return nucleus_keys(xy.astype(np.float32).view(np.float16)).view(np.int64)

    @property
    def class_for_a_deep_step(self) -> str | None:
        """A class whose labels often lie where the network finds nothing, or another size."""
        drawn = shapely.area([label.outline for label in self.labels])
        misfit = ~are_alike(areas(self.labelled.radii), drawn)
        names = np.array([label.name for label in self.labels], str)
        counts = Counter(names[(self.missed | misfit) & (names != NOT_A_NUCLEUS)].tolist())
        often = (n for n, count in counts.most_common() if count >= max(5, (names == n).sum() / 4))
        return next(often, None)

    def checked(self) -> "Evidence":
        if not self.labels:
            raise EndingError("There are no labelled nuclei to learn from.")
        return self


def gather(
    scanner: Scanner,
    lessons: Sequence[Lesson],
    progress: Progress = silent,
    explore: bool = True,
    warn: bool = True,
) -> Evidence:
    """Without `explore`, the network runs only where there are labels."""
    nothing = Candidates.none(scanner.network.width)
    labelled, near = [nothing], Memory.of(nothing.prototypes, Source.TISSUE)
    missed: list[bool] = []
    elsewhere: list[tuple[Lesson, Tile]] = []
    settled: dict[int, str | None] = {}

    def scan(lesson: Lesson, tiles: list[Tile]) -> Iterator[Candidates]:
        for _, found in scanner.scan(lesson.specimen, tiles):
            settled.update(_settled(lesson, found))
            yield found

    for index, lesson in enumerate(lessons):
        specimen, labels, _ = lesson
        grid, xy = scanner.grid(specimen.slide), positions(specimen.slide, labels)
        marked = grid.tiles_at(xy)
        if labels:
            under, lost = nuclei_under(
                scanner, specimen, xy, part(progress, index, len(lessons) + 1)
            )
            labelled.append(under)
            missed += lost.tolist()
            if warn and lost.sum() > max(4, len(lost) / 2):
                logger.warning(
                    f"{lost.sum()} of {len(lost)} labels on {specimen.slide.name} lie where no "
                    "nucleus was found. Check that they belong to it, and check its pixel size. "
                    "If both are right, a deep step can learn to find them."
                )
            near = _sample(near, scan(lesson, list(marked)))
        elsewhere += [
            (lesson, tile)
            for tile in grid.tiles()
            if tile not in marked and (explore or scanner.is_cached(specimen, tile))
        ]
    others = _some_tissue(scan, elsewhere, part(progress, len(lessons), len(lessons) + 1))
    # At most half, since clicks are a fair sample only of the tissue that they were made on.
    far = _sample(near[:0], others).sample(max(TISSUE_SAMPLE // 2, TISSUE_SAMPLE - len(near)))
    return Evidence(
        labels=[label for lesson in lessons for label in lesson.labels],
        labelled=Candidates.joined(labelled),
        missed=np.array(missed, bool),
        image=np.repeat(np.arange(len(lessons)), [len(lesson.labels) for lesson in lessons]),
        tissue=Memory.joined([near.sample(TISSUE_SAMPLE - len(far)), far]),
        settled=settled,
    )


def _settled(lesson: Lesson, found: Candidates) -> dict[int, str | None]:
    if not lesson.fully_labelled and not any(label.outline for label in lesson.labels):
        return {}
    names = [*(label.name for label in lesson.labels), None]
    keys, holders = nucleus_keys(found.prototypes), outlining(lesson.labels)(found.xy)
    known = lesson.is_fully_labelled(found.xy) | (holders >= 0)
    return {key: names[i] for key, i in zip(keys[known].tolist(), holders[known], strict=True)}


def _sample(so_far: Memory, tiles: Iterable[Candidates]) -> Memory:
    for found in tiles:
        so_far = Memory.joined([so_far, Memory.of(found.prototypes, Source.TISSUE)])
        if len(so_far) > 4 * TISSUE_SAMPLE:
            so_far = so_far.sample(TISSUE_SAMPLE)
    return so_far


def _some_tissue(
    scan: Callable[[Lesson, list[Tile]], Iterator[Candidates]],
    places: list[tuple[Lesson, Tile]],
    progress: Progress,
) -> Iterator[Candidates]:
    places = random.Random(0).sample(places, min(len(places), _OTHER_TILES_TRIED))
    scans = (found for lesson, tile in places for found in scan(lesson, [tile]))
    for done, found in enumerate(itertools.islice(filter(len, scans), _OTHER_TILES)):
        progress("Sampling the tissue", done / min(len(places), _OTHER_TILES))
        yield found
