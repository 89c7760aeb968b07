"""Drawing nuclei into a transparent picture of the view.

Only what is on screen is drawn, at the screen's resolution, so a slide with a million nuclei
costs no more than a tile, and outlines stay crisp at any zoom.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_ending.core.images.level import Pixels
from napari_ending.core.nuclei import outlines
from napari_ending.core.nuclei.classes import NucleusClass

OUTLINES_UP_TO_UM = 1.1
"""With screen pixels larger than this, a nucleus is a dot."""
HEAT_FROM_UM = 2.5

_MAX_DOTS = 60_000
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
    frame: Frame,
    xy: outlines.Floats,
    radii: outlines.Floats,
    channel: NDArray[np.uint8],
    classes: Sequence[NucleusClass],
    bold: bool,
) -> Pixels:
    picture, (local, seen) = frame.blank(), frame.place(xy)
    close = frame.pixel_um < 0.22
    polygons = outlines.vertices(local[seen] - 0.5, radii[seen].astype(np.float32) / frame.step)
    fixed = (polygons[:, :: 1 if frame.pixel_um < 0.5 else 2] * 2**_BITS).astype(np.int32)
    for value in np.unique(channel[seen]).tolist():
        own, rgb = list(fixed[channel[seen] == value]), classes[value].rgb
        if bold and not close:  # A tint sets a new class apart, but close up it hides chromatin.
            cv2.fillPoly(picture, own, (*rgb, 90), shift=_BITS)
        # Smoothing would leave a line one pixel wide too dim to read its colour.
        width, style = (2, cv2.LINE_AA) if close else (1, cv2.LINE_8)
        cv2.polylines(picture, own, True, (*rgb, 255), frame.pixels(width), style, _BITS)
    return picture


def paint_dots(
    frame: Frame, xy: outlines.Floats, channel: NDArray[np.uint8], classes: Sequence[NucleusClass]
) -> Pixels:
    thinning = slice(None, None, len(xy) // _MAX_DOTS + 1)
    picture, (local, seen) = frame.blank(), frame.place(xy[thinning])
    colours = np.array([(*c.rgb, 255) for c in classes], np.uint8).view(np.uint32)[:, 0]
    x, y = local[seen].astype(int).T
    pixels, ink = picture.view(np.uint32)[..., 0], colours[channel[thinning][seen]]
    size = frame.pixels(int(np.clip(5 / frame.pixel_um, 1, 4)))
    for down, across in np.ndindex(size, size):
        rows = (y + down - size // 2).clip(0, frame.height - 1)
        pixels[rows, (x + across - size // 2).clip(0, frame.width - 1)] = ink
    return picture


def paint_heat(frame: Frame, xy: outlines.Floats) -> Pixels:
    """Where the points cluster, from transparent through red to yellow."""
    local, seen = frame.place(xy)
    cell = frame.pixels(_HEAT_CELL_PX)
    rows, columns = (side // cell + 1 for side in (frame.height, frame.width))
    x, y = (local[seen] / cell).astype(int).T
    counts = np.bincount(y * columns + x, minlength=rows * columns).reshape(rows, columns)
    density = cv2.GaussianBlur(counts.astype(np.float32), (0, 0), 1.2)
    level = (255 * np.sqrt(density / max(density.max(), 1e-6))).astype(np.uint8)
    heat = np.dstack([np.full_like(level, 255), level, np.zeros_like(level), level * 0.6])
    large = cv2.resize(heat.astype(np.uint8), None, fx=cell, fy=cell)
    return np.asarray(large[: frame.height, : frame.width], np.uint8)
