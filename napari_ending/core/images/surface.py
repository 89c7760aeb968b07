"""What lies on the glass in one tile, cell by cell. It is cached beside the tile's candidates."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_ending.core.images.level import Pixels
from napari_ending.core.images.slide import Box

CELL_PX = 32
"""The side of a cell, in the network's pixels."""
FULL = 255
"""A cell's share is kept in one byte, in which this is all of it."""

_STEP_PX = 4
_STRONG_STAIN = 22
_FAINT_STAIN = 4
_TEXTURE = 14
_SQUARE = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class Surface:
    """Each array has an entry for each cell of the tile."""

    stained: NDArray[np.uint8]
    """How much of the cell's part within the image is stained, out of `FULL`."""

    @classmethod
    def glass(cls, own: Box) -> Surface:
        columns, rows = cells_in(own.size)
        return cls(np.zeros((rows, columns), np.uint8))


def cells_in(size: tuple[int, int]) -> tuple[int, int]:
    return -(-size[0] // CELL_PX), -(-size[1] // CELL_PX)


def surface_of(rgb: Pixels, own: Box) -> Surface:
    """Of the part `own` of a window of the network's pixels."""
    rgb = rgb[own.top : own.bottom, own.left : own.right]
    columns, rows = cells_in(own.size)
    # Mirrored, so that a cell which the image's edge cuts is judged by the part that exists.
    missing = rows * CELL_PX - rgb.shape[0], columns * CELL_PX - rgb.shape[1]
    rgb = cv2.copyMakeBorder(rgb, 0, missing[0], 0, missing[1], cv2.BORDER_REFLECT)
    small = cv2.resize(rgb, None, fx=1 / _STEP_PX, fy=1 / _STEP_PX, interpolation=cv2.INTER_AREA)
    stained = _is_stained(small).astype(np.uint8) * FULL
    return Surface(cv2.resize(stained, (columns, rows), interpolation=cv2.INTER_AREA))


def _is_stained(rgb: Pixels) -> NDArray[np.bool_]:
    """Both stains absorb green most. Glass can be tinted as much as pale tissue is, but is even."""
    red, green, blue = cv2.split(rgb)
    tint = cv2.subtract(cv2.addWeighted(red, 0.5, blue, 0.5, 0), green)
    texture = cv2.dilate(green, _SQUARE) - green
    return (tint > _STRONG_STAIN) | ((tint > _FAINT_STAIN) & (texture > _TEXTURE))
