"""The tissue that a deep step trains on, with the labels and the teacher's output painted in."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely
import torch
from numpy.typing import NDArray
from torch import Tensor

from napari_ending.core import outlines
from napari_ending.core.candidates import Candidates
from napari_ending.core.images.slide import Box
from napari_ending.core.labels import Label, outlining, points_of
from napari_ending.core.learning.deep.pixels import IGNORED
from napari_ending.core.learning.deep.teacher import Teacher
from napari_ending.core.learning.evidence import Evidence, Lesson
from napari_ending.core.network.channels import BACKGROUND
from napari_ending.core.progress import Progress, track
from napari_ending.core.scanner import Scanner

_CELL_PX = 256
_MARGIN_PX = 128
MAX_LABELLED = 256
_MAX_UNLABELLED = 96

Anchor = tuple[int, float, float]


class Things(NamedTuple):
    """What is known of each painted area. The first row is unmarked tissue."""

    teacher: Tensor
    """(things, channels)."""
    target: Tensor
    outlined: Tensor
    """Whether the decoder is to draw this as a nucleus."""
    erased: Tensor
    """Whether it is to find nothing here."""
    distilled: Tensor
    """Whether it is to do as the teacher does."""


@dataclass(frozen=True)
class Patch:
    lesson: Lesson
    bounds: tuple[float, ...]
    """Left, top, right and bottom at full resolution."""
    rgb: Tensor
    ids: Tensor
    """The row of `things` at each pixel."""
    things: Things
    anchors: list[Anchor]
    """Where crops are taken: each label's channel, x and y, or else each nucleus's."""
    has_labels: bool


def read_patches(
    scanner: Scanner,
    teacher: Teacher,
    lessons: Sequence[Lesson],
    evidence: Evidence,
    progress: Progress,
) -> list[Patch]:
    labelled = defaultdict[tuple[int, Box], set[str]](set)
    for index, label in zip(evidence.image.tolist(), evidence.labels, strict=True):
        shrink = scanner.grid(lessons[index].specimen.slide).shrink
        labelled[index, _cell(label.x / shrink, label.y / shrink)].add(label.name)
    chosen = _sample_by_class(labelled)
    others = [place for place in _places_with_nuclei(scanner, lessons) if place not in labelled]
    chosen += random.Random(0).sample(others, min(len(others), _MAX_UNLABELLED))
    return [
        _Painter(scanner, teacher, lessons[index], cell).patch(evidence, index)
        for index, cell in track(chosen, "Preparing the tissue", progress)
    ]


def _cell(x: float, y: float) -> Box:
    left, top = (int(value // _CELL_PX) * _CELL_PX for value in (x, y))
    return Box(left, top, left + _CELL_PX, top + _CELL_PX)


def _sample_by_class(labelled: dict[tuple[int, Box], set[str]]) -> list[tuple[int, Box]]:
    """The classes take turns, so that over the limit a rare one loses nothing."""
    taken, turn = defaultdict[str, int](int), {}
    for place in random.Random(0).sample(list(labelled), len(labelled)):
        turn[place] = min(taken[name] for name in labelled[place])
        for name in labelled[place]:
            taken[name] += 1
    return sorted(turn, key=turn.__getitem__)[:MAX_LABELLED]


def _places_with_nuclei(scanner: Scanner, lessons: Sequence[Lesson]) -> Iterator[tuple[int, Box]]:
    tiles = [(i, t) for i, one in enumerate(lessons) for t in scanner.cached_tiles(one.specimen)]
    for index, tile in random.Random(0).sample(tiles, min(len(tiles), _MAX_UNLABELLED)):
        specimen = lessons[index].specimen
        ((_, found),) = scanner.scan(specimen, [tile])
        xy = found.xy / scanner.grid(specimen.slide).shrink
        yield from ((index, cell) for cell in sorted({_cell(x, y) for x, y in xy.tolist()}))


class _Painter:
    """Paints one patch from the bottom up: regions, the teacher's nuclei, then the labels."""

    def __init__(self, scanner: Scanner, teacher: Teacher, lesson: Lesson, cell: Box) -> None:
        self._scanner, self._teacher, self._lesson, self._cell = scanner, teacher, lesson, cell
        self._grid = scanner.grid(lesson.specimen.slide)
        self._window = self._grid.window(cell, _MARGIN_PX)
        self._bounds = tuple(side * self._grid.shrink for side in self._window)
        self._ids = np.zeros(self._window.size[::-1], np.int32)
        self._rows: list[Things] = []

    def patch(self, evidence: Evidence, index: int) -> Patch:
        lesson, teacher = self._lesson, self._teacher
        tiles = self._scanner.scan(lesson.specimen, self._grid.tiles(self._bounds))
        found = Candidates.joined([part[self._is_near(part.xy)] for _, part in tiles])
        near = np.flatnonzero((evidence.image == index) & self._is_near(evidence.labelled.xy))
        labels, under = [evidence.labels[row] for row in near.tolist()], evidence.labelled[near]
        channel = torch.tensor([teacher.channel_of(label) for label in labels], dtype=torch.long)

        self._add(teacher.background(1), IGNORED, distilled=True)
        for region in lesson.fully_labelled:
            (thing,) = self._add(teacher.background(1), BACKGROUND, distilled=True)
            self._paint_shape(region.shape, thing)
        clicked = np.isin(found.xy @ (1, 1j), under.xy @ (1, 1j))
        redrawn = outlining(labels)(found.xy) >= 0
        self._paint_teacher(found[~clicked & ~redrawn])
        erased = self._add(teacher.background(int(redrawn.sum())), BACKGROUND, erased=True)
        self._paint_stars(found[redrawn], erased)
        self._paint_labels(labels, channel, under, evidence.missed[near])

        points = points_of(labels)
        anchors = self._anchors(channel.numpy(), points)
        rgb = lesson.specimen.slide.read(self._window, self._grid.shrink)
        return Patch(
            lesson,
            self._bounds,
            torch.tensor(rgb).permute(2, 0, 1).contiguous(),
            torch.from_numpy(self._ids),
            Things(*map(torch.cat, zip(*self._rows, strict=True))),
            anchors or self._anchors(np.full(len(found), IGNORED), found.xy),
            has_labels=bool(anchors),
        )

    def _paint_teacher(self, found: Candidates) -> None:
        settled = self._lesson.is_fully_labelled(found.xy)
        scores, target = self._teacher.on_unlabelled(found.prototypes, torch.from_numpy(settled))
        self._paint_stars(found, self._add(scores, target, distilled=True))

    def _paint_labels(
        self, labels: list[Label], channel: Tensor, under: Candidates, missed: NDArray[np.bool_]
    ) -> None:
        """A click reshapes only what was missed or is no nucleus. It says nothing of an edge."""
        drawn = torch.tensor([label.outline is not None for label in labels], dtype=torch.bool)
        nucleus, by_hand = channel != BACKGROUND, self._teacher.is_outlined[channel]
        things = self._add(
            self._teacher.on_labelled(under.prototypes, channel, torch.from_numpy(missed)),
            channel,
            outlined=nucleus & (drawn | (torch.from_numpy(missed) & ~by_hand)),
            erased=~nucleus,
            distilled=nucleus & ~drawn & ~torch.from_numpy(missed) & ~by_hand,
        )
        self._paint_stars(under[~drawn.numpy()], things[~drawn.numpy()])
        for label, thing in zip(labels, things.tolist(), strict=True):
            if label.outline is not None:
                self._paint_shape(label.outline, thing)

    def _add(
        self,
        scores: Tensor,
        target: Tensor | int,
        outlined: Tensor | bool = False,
        erased: Tensor | bool = False,
        distilled: Tensor | bool = False,
    ) -> NDArray[np.integer]:
        first = sum(len(rows.teacher) for rows in self._rows)
        columns = (
            torch.as_tensor(c).expand(len(scores)) for c in (target, outlined, erased, distilled)
        )
        self._rows.append(Things(scores, *columns))
        return first + np.arange(len(scores))

    def _paint_stars(self, found: Candidates, things: NDArray[np.integer]) -> None:
        radii = found.radii.astype(np.float32) / self._grid.shrink
        outlines.paint(self._ids, self._local(found.xy), radii, things)

    def _paint_shape(self, shape: shapely.Geometry, thing: int) -> None:
        outlines.paint_shape(self._ids, shapely.transform(shape, self._local), thing)

    def _anchors(self, channel: NDArray[np.integer], xy: outlines.Floats) -> list[Anchor]:
        inside = [_cell(x, y) == self._cell for x, y in (xy / self._grid.shrink).tolist()]
        return list(zip(channel[inside].tolist(), *self._local(xy[inside]).T.tolist(), strict=True))

    def _is_near(self, xy: outlines.Floats) -> NDArray[np.bool_]:
        local, reach = self._local(xy), outlines.MAX_RADIUS_PX
        return np.all((local > -reach) & (local < np.add(self._window.size, reach)), axis=1)

    def _local(self, xy: outlines.Floats) -> outlines.Floats:
        return xy / self._grid.shrink - self._window[:2]
