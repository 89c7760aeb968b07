"""Drawing nuclei into a transparent picture of the view.

Only what is on screen is drawn, at the screen's resolution, so a slide with a million nuclei
costs no more than a tile, and outlines stay crisp at any zoom.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_ending.core.images.level import Pixels
from napari_ending.core.nuclei import outlines

OUTLINES_UP_TO_UM = 1.1
"""With screen pixels larger than this, a nucleus is a dot."""
HEAT_FROM_UM = 2.5

Colour = tuple[int, ...]

_LINES = ((0, np.inf), (0.7, 0.6), (1.4, 0.15))
"""An outline's lines: how many pixels outside the edge, and up to what size of screen pixel."""
_FILL_OPACITY = 120
_RING_UM, _LEAST_RING_PX = 7, 6
_BLACK, _WHITE = (0, 0, 0, 255), (255, 255, 255, 255)
_HEAT_CELL_PX = 8
_BITS = 3


class Frame(NamedTuple):
    """The part of an image that a picture covers."""

    left: float
    top: float
    step: float
    """Image pixels to one pixel of the picture."""
    width: int
    height: int
    mpp: float
    density: float = 1.0
    """Pixels of the picture to one of Qt's logical pixels: 2 on a typical HiDPI screen."""

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        right, bottom = self.left + self.width * self.step, self.top + self.height * self.step
        return self.left, self.top, right, bottom

    @property
    def pixel_um(self) -> float:
        """The tissue under a logical pixel, which decides how nuclei are best shown."""
        return self.step * self.density * self.mpp

    def pixels(self, logical: float) -> int:
        """A width in the picture that looks the same on any screen."""
        return max(round(logical * self.density), 1)

    def blank(self) -> Pixels:
        return np.zeros((self.height, self.width, 4), np.uint8)

    def place(self, xy: outlines.Floats) -> tuple[outlines.Floats, NDArray[np.bool_]]:
        """Positions in the picture, and which of them are on it."""
        local = (xy - (self.left, self.top)) / self.step
        return local, np.all((local >= 0) & (local < (self.width, self.height)), axis=1)


def paint_outlines(
    picture: Pixels,
    frame: Frame,
    xy: outlines.Floats,
    radii: outlines.Floats,
    rgb: Colour,
    is_filled: bool,
) -> None:
    local, seen = frame.place(xy)
    centres, rays = local[seen] - 0.5, radii[seen].astype(np.float32) / frame.step

    def polygons(grown_px: float) -> list[NDArray[np.int32]]:
        points = outlines.vertices(centres, rays + grown_px * frame.density)
        return list((points[:, :: 1 if frame.pixel_um < 0.5 else 2] * 2**_BITS).astype(np.int32))

    if is_filled:
        for polygon in polygons(0):  # In one call, they would cancel out where they overlap.
            cv2.fillPoly(picture, [polygon], (*rgb, _FILL_OPACITY), shift=_BITS)
    # A line thickens outwards, so that it covers no chromatin.
    lines = [(grown_px, (*rgb, 255)) for grown_px, up_to_um in _LINES if frame.pixel_um <= up_to_um]
    if is_dark(rgb):  # Alone, it would be lost against the nucleus.
        lines.insert(0, (lines[-1][0] + 1, _WHITE))
    for grown_px, ink in lines:
        cv2.polylines(picture, polygons(grown_px), True, ink, frame.pixels(1), cv2.LINE_8, _BITS)


def paint_dots(picture: Pixels, frame: Frame, xy: outlines.Floats, rgb: Colour, least: int) -> None:
    """`least` is the smallest size of a dot, in logical pixels."""
    local, seen = frame.place(xy)
    x, y = local[seen].astype(int).T
    pixels, ink = picture.view(np.uint32)[..., 0], np.array([*rgb, 255], np.uint8).view(np.uint32)
    size = frame.pixels(np.clip(round(5.5 / frame.pixel_um), least, 4))
    for down, across in np.ndindex(size, size):
        rows = (y + down - size // 2).clip(0, frame.height - 1)
        pixels[rows, (x + across - size // 2).clip(0, frame.width - 1)] = ink


def paint_rings(picture: Pixels, frame: Frame, xy: outlines.Floats, rgb: Colour) -> None:
    """Round each nucleus, at a size that catches the eye however far out the view is."""
    local, seen = frame.place(xy)
    radius = frame.pixels(max(_RING_UM / frame.pixel_um, _LEAST_RING_PX))
    for ink, width in ((edge_for(rgb), 4), ((*rgb, 255), 2)):
        for centre in local[seen].astype(int).tolist():
            cv2.circle(picture, centre, radius, ink, frame.pixels(width))


def paint_heat(frame: Frame, xy: outlines.Floats) -> tuple[Pixels, float]:
    """Where the points cluster, and their greatest density, in points to a square millimetre."""
    local, seen = frame.place(xy)
    cell = frame.pixels(_HEAT_CELL_PX)
    rows, columns = (side // cell + 1 for side in (frame.height, frame.width))
    x, y = (local[seen] / cell).astype(int).T
    counts = np.bincount(y * columns + x, minlength=rows * columns).reshape(rows, columns)
    density = cv2.GaussianBlur(counts.astype(np.float32), (0, 0), 1.2)
    heat = heat_colours(density.astype(np.float32) / max(float(density.max()), 1e-6))
    large = cv2.resize(heat, None, fx=cell, fy=cell)
    cell_mm2 = (cell * frame.step * frame.mpp / 1000) ** 2
    picture = np.asarray(large[: frame.height, : frame.width], np.uint8)
    return picture, float(density.max()) / cell_mm2


def heat_colours(shares: NDArray[np.floating]) -> Pixels:
    """RGBA for values from 0 to 1: transparent, through red, to yellow."""
    level = 255 * np.sqrt(shares)
    planes = [np.full_like(level, 255), level, np.zeros_like(level), level * 0.7]
    return np.stack(planes, -1).astype(np.uint8)


def edge_for(rgb: Colour) -> Colour:
    """The RGBA that sets a mark of this colour off from the tissue."""
    return _WHITE if is_dark(rgb) else _BLACK


def is_dark(rgb: Colour) -> bool:
    """Whether white shows against it better than black does."""
    return bool(np.dot(rgb, (0.299, 0.587, 0.114)) < 110)


HEAT_SCALE = heat_colours(np.linspace(0, 1, 128))
