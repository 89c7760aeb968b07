"""Reading round the parts of a file that cannot be decoded."""

import itertools

import numpy as np

from napari_ending.core.images.level import DamagedPixels, Pixels
from napari_ending.core.images.slide import Box, Slide

_SMALLEST_PX = 150
"""Finer parts would save little tissue, and a file that is cut short would be slow to read."""


def read_sound_parts(slide: Slide, box: Box, shrink: float) -> tuple[Pixels, list[Box]]:
    """As `Slide.read`, with white for what is damaged, and the boxes of that."""
    rgb, damaged, waiting = np.full((*box.size[::-1], 3), 255, np.uint8), [], [box]
    while waiting:
        part = waiting.pop()
        try:
            pixels = slide.read(part, shrink)
        except DamagedPixels:
            if max(part.size) > _SMALLEST_PX:
                waiting += _divided(part)
            else:
                damaged.append(part)
        else:
            left, top = part.left - box.left, part.top - box.top
            rgb[top : top + part.size[1], left : left + part.size[0]] = pixels
    return rgb, damaged


def _divided(box: Box) -> list[Box]:
    def halves(low: int, high: int) -> list[tuple[int, int]]:
        middle = (low + high) // 2
        return [(low, middle), (middle, high)] if high - low > _SMALLEST_PX else [(low, high)]

    spans = itertools.product(halves(box.left, box.right), halves(box.top, box.bottom))
    return [Box(left, top, right, bottom) for (left, right), (top, bottom) in spans]
