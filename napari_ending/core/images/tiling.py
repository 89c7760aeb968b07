"""The fixed grid of tiles in which the network reads a slide.

The grid depends only on the slide and its pixel size, never on what is being looked at, so a
region has the same nuclei whether it is run alone or with the whole slide.
"""

import itertools
import math
from contextlib import suppress
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_ending.core.images.damage import read_sound_parts
from napari_ending.core.images.level import DamagedPixels, Pixels
from napari_ending.core.images.slide import Block, Box, Slide
from napari_ending.core.images.stains import tint_of

TILE_PX = 1024
MARGIN_PX = 80
"""Context read around each tile. Nuclei there belong to the neighbouring tile."""

_GLANCE = 8
"""A tile is checked for tissue at this many times the network's pixel size."""
_MIN_CONTRAST = 20
_SPECK_SHARE = 0.0005
"""Of a whole tile, 170 µm²: the area of about five lymphocytes."""
_NUCLEUS_TINT = 20
_UNSCANNED_PX = 24
_BLACK = 24
_DIM = 64


class Tile(NamedTuple):
    """A square of a `Grid`."""

    row: int
    column: int


class Reading(NamedTuple):
    """The pixels of one box of a `Grid`."""

    rgb: Pixels
    sharp: Block
    damaged: list[Box]
    """What could not be decoded, and is white."""


class Grid:
    """The tiles of one slide, at a network's pixel size."""

    def __init__(self, slide: Slide, mpp: float, sharpness: float = 1) -> None:
        """`mpp` is the network's pixel size; boxes here are in its pixels."""
        self.slide, self._sharpness = slide, sharpness
        self.mpp, self.shrink = mpp, mpp / slide.mpp
        self.size = slide.size_at(self.shrink)
        self._last = (np.array(self.size) - 1) // TILE_PX

    def tiles(self, bounds: tuple[float, ...] | None = None) -> list[Tile]:
        """Those touching `bounds` (left, top, right, bottom at full resolution), or all."""
        return list(itertools.starmap(Tile, itertools.product(*self.span(bounds))))

    def span(self, bounds: tuple[float, ...] | None = None) -> tuple[range, range]:
        """The rows and the columns of those tiles."""
        first, last = self._index(np.reshape(bounds or (0, 0, *self.slide.size), (2, 2))).tolist()
        return range(first[1], last[1] + 1), range(first[0], last[0] + 1)

    def count(self, bounds: tuple[float, ...] | None = None) -> int:
        return math.prod(map(len, self.span(bounds)))

    def tiles_at(self, xy: NDArray[np.floating]) -> dict[Tile, NDArray[np.intp]]:
        """The tiles that hold any of the points, in order, each with the indices of its own."""
        columns = int(self._last[0]) + 1
        number = self._index(xy) @ (1, columns)
        order = number.argsort(kind="stable")
        numbers, starts = np.unique(number[order], return_index=True)
        tiles = (Tile(*divmod(n, columns)) for n in numbers.tolist())
        return dict(zip(tiles, np.split(order, starts)[1:], strict=True))

    def box(self, tile: Tile) -> Box:
        left, top = tile.column * TILE_PX, tile.row * TILE_PX
        return Box(left, top, left + TILE_PX, top + TILE_PX).within(*self.size)

    def window(self, box: Box, margin: int = MARGIN_PX) -> Box:
        return box.grown(margin).within(*self.size)

    def read(self, box: Box) -> tuple[Pixels, Block]:
        """At the network's pixel size, and as stored with this grid's sharpness."""
        return self._read(box)[:2]

    def read_tissue(self, box: Box) -> Reading | None:
        """None for glass. In a pyramid, glass is known without reading it all."""
        if len(self.slide.levels) > 1 and min(box.size) >= _GLANCE:
            small = Box(*(side // _GLANCE for side in box))
            with suppress(DamagedPixels):
                if _is_glass(self.slide.read(small, self.shrink * _GLANCE)):
                    return None
        reading = self._read(box)
        return None if not reading.damaged and _is_glass(reading.rgb[::4, ::4]) else reading

    def _read(self, box: Box) -> Reading:
        slide, shrink = self.slide, self.shrink
        is_one_level = slide.level_for(shrink) is slide.level_for(shrink / self._sharpness)
        try:
            sharp = slide.block(box, shrink, self._sharpness)
            rgb = sharp.resampled(box.size) if is_one_level else slide.read(box, shrink)
        except DamagedPixels:
            rgb, damaged = read_sound_parts(slide, box, shrink)
            return Reading(rgb, Block(rgb, (0, 0), (1, 1)), damaged)
        return Reading(rgb, sharp, [])

    def _index(self, xy: NDArray[np.floating]) -> NDArray[np.integer]:
        return (xy / self.shrink // TILE_PX).clip(0, self._last).astype(int)


def _is_glass(rgb: Pixels) -> bool:
    """Glass is even, whatever its brightness, but for specks that are not purple."""
    green = rgb[..., 1]
    dark, light = np.quantile(green, [_SPECK_SHARE, 1 - _SPECK_SHARE])
    if light - dark >= _MIN_CONTRAST:
        return False
    if light < _DIM:  # Fluorescence may vary only in blue. It must be judged, not passed over.
        return bool(np.ptp(rgb) < _MIN_CONTRAST)
    specks = rgb[green < dark - _MIN_CONTRAST]
    return not len(specks) or bool(tint_of(specks[None]).max() < _NUCLEUS_TINT)


def whiten_unscanned(rgb: Pixels) -> Pixels:
    """Unscanned areas and an eyepiece's surround are black, in larger blocks than any in tissue."""
    black = cv2.inRange(rgb, (0, 0, 0), (_BLACK,) * 3)
    # Any such block holds three by three of these samples, which are quicker to search.
    samples = black[:: _UNSCANNED_PX // 3, :: _UNSCANNED_PX // 3]
    if not cv2.erode(samples, np.ones((3, 3), np.uint8)).any():
        return rgb
    blocks = cv2.morphologyEx(black, cv2.MORPH_OPEN, np.ones((_UNSCANNED_PX + 1,) * 2, np.uint8))
    return rgb | cv2.dilate(blocks, np.ones((5, 5), np.uint8))[..., None].astype(np.uint8)
