"""Several sections as one slide, laid out in rows with glass between them."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from napari_ending.core.images.level import Level, Pixels
from napari_ending.core.images.limits import check_sides
from napari_ending.core.images.slide import Box, Section, Slide
from napari_ending.core.runtime.digests import number_of

_GRID_PX = 1024
"""Sections begin at multiples of this, and at least this far apart. Stored labels rely on it."""


class _Placed(NamedTuple):
    """A section, and where it lies in the mosaic."""

    slide: Slide
    box: Box
    shrink: float
    """Its own pixels to each of the mosaic's."""


def side_by_side(sections: Mapping[str, Slide]) -> Slide:
    """The first lies at the origin, and the others are resampled to its pixel size."""
    slides = list(sections.values())
    first = slides[0]
    shrinks = [first.mpp / s.mpp if first.pixel_size and s.pixel_size else 1 for s in slides]
    boxes = _lay_out([s.size_at(shrink) for s, shrink in zip(slides, shrinks, strict=True)])
    placed = list(map(_Placed, slides, boxes, shrinks, strict=True))
    size = max(box.right for box in boxes), max(box.bottom for box in boxes)
    check_sides(*size, first.name)
    deepest = max(slides, key=lambda slide: len(slide.levels))
    reductions = sorted({round(deepest.size[0] / level.shape[1]) for level in deepest.levels})
    return replace(
        first,
        levels=tuple(Level(_MosaicLevel(placed, size, n), "YXC", first.name) for n in reductions),
        key=number_of([str(slide.key) for slide in slides]),
        sections=tuple(map(Section, sections, boxes, strict=True)),
    )


def _lay_out(sizes: Sequence[tuple[int, int]]) -> list[Box]:
    def clear_of(edge: int) -> int:
        return (math.ceil(edge / _GRID_PX) + 1) * _GRID_PX

    boxes: list[Box] = []
    top = 0
    for row in itertools.batched(sizes, math.ceil(math.sqrt(len(sizes))), strict=False):
        left = 0
        for width, height in row:
            boxes.append(Box(left, top, left + width, top + height))
            left = clear_of(left + width)
        top = clear_of(max(box.bottom for box in boxes))
    return boxes


class _MosaicLevel:
    """The mosaic, `reduction` times smaller, as a lazy (rows, columns, RGB) array."""

    def __init__(self, placed: Sequence[_Placed], size: tuple[int, int], reduction: int) -> None:
        self._placed, self._reduction = placed, reduction
        self.shape = (max(size[1] // reduction, 1), max(size[0] // reduction, 1), 3)

    def __getitem__(self, key: tuple[slice, slice, slice]) -> Pixels:
        rows, columns = range(self.shape[0])[key[0]], range(self.shape[1])[key[1]]
        height, width = max(rows.stop - rows.start, 0), max(columns.stop - columns.start, 0)
        block = np.full((height, width, 3), 255, np.uint8)
        for slide, box, shrink in self._placed:
            # The block's corner, measured from the section's.
            x = columns.start - box.left // self._reduction
            y = rows.start - box.top // self._reduction
            shrink *= self._reduction
            part = Box(x, y, x + width, y + height).within(*slide.size_at(shrink))
            if min(part.size) > 0:
                place = np.s_[part.top - y : part.bottom - y, part.left - x : part.right - x]
                block[place] = slide.read(part, shrink)
        return block[:: rows.step, :: columns.step]
