"""A tile or a whole slide. A tile is a slide with one level."""

import logging
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from napari_ending.core.images.level import DamagedPixels, Level, Pixels, as_bytes
from napari_ending.core.images.limits import NotColour, check_extent, check_shape
from napari_ending.core.images.pixel_size import Calibration, PixelSize, PixelSizeNeeded
from napari_ending.core.runtime.digests import number_of
from napari_ending.core.runtime.errors import EndingError

logger = logging.getLogger(__name__)


class Box(NamedTuple):
    """A rectangle of pixels; `right` and `bottom` lie just outside it."""

    left: int
    top: int
    right: int
    bottom: int

    def grown(self, margin: int) -> Box:
        return Box(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)

    def cut_to(self, other: Box) -> Box:
        left, top = max(self.left, other.left), max(self.top, other.top)
        return Box(left, top, min(self.right, other.right), min(self.bottom, other.bottom))

    def within(self, width: int, height: int) -> Box:
        return self.cut_to(Box(0, 0, width, height))

    @property
    def size(self) -> tuple[int, int]:
        return self.right - self.left, self.bottom - self.top


class Block(NamedTuple):
    """The pixels of one level, as they are stored, that cover a box of a shrunken slide."""

    rgb: Pixels
    corner: tuple[float, float]
    """Where the box begins in `rgb`."""
    zoom: tuple[float, float]
    """Pixels of `rgb` to one of the box's, across and down."""

    def resampled(self, size: tuple[int, int]) -> Pixels:
        """The box itself, which has that size."""
        if self.zoom == (1, 1):
            return self.rgb
        end = np.minimum(self.corner + np.multiply(size, self.zoom), self.rgb.shape[1::-1])
        kernel = Image.Resampling.HAMMING if self.zoom[0] > 1.2 else Image.Resampling.BICUBIC
        box = (*self.corner, end[0], end[1])
        return np.asarray(Image.fromarray(self.rgb).resize(size, kernel, box))


class Section(NamedTuple):
    """One of the separately scanned pieces of tissue that a file holds."""

    name: str
    box: Box
    """Where it lies in the slide, in full-resolution pixels."""


@dataclass(frozen=True, eq=False)
class Slide:
    """An image of any size, whose pixels are read when they are needed."""

    name: str
    levels: tuple[Level, ...]
    """Full resolution first."""
    key: int
    """A hash of its size and of a sample of its pixels, the same in any file and on any machine."""
    pixel_size: PixelSize | None = None
    path: Path | None = None
    scanned_origin: tuple[int, int] = (0, 0)
    """The corner of the scanned area, from which QuPath measures its coordinates."""
    calibration: Calibration | None = None
    """The file's own figure for each axis. QuPath uses it, whatever `pixel_size` is."""
    orientation: int = 1
    """The EXIF or TIFF tag, 1 to 8. Unless it is 1, other programs may show the pixels turned."""
    sections: tuple[Section, ...] = ()
    """Empty unless the file holds several, which then lie side by side."""

    @property
    def size(self) -> tuple[int, int]:
        """Width and height at full resolution."""
        return self.levels[0].shape[1], self.levels[0].shape[0]

    @property
    def mpp(self) -> float:
        if self.pixel_size is None:
            raise PixelSizeNeeded(f"{self.name} does not record a believable pixel size.")
        return self.pixel_size.mpp

    def with_mpp(self, mpp: float | None = None, force_mpp: float | None = None) -> Slide:
        """`mpp` serves only if the slide records no pixel size. `force_mpp` overrides any."""
        given, forced = (None if size is None else PixelSize(size) for size in (mpp, force_mpp))
        pixel_size = forced or self.pixel_size or given
        if pixel_size:
            check_extent(max(self.size), pixel_size.mpp, self.name)
        return self if pixel_size is self.pixel_size else replace(self, pixel_size=pixel_size)

    def size_at(self, shrink: float) -> tuple[int, int]:
        width, height = self.size
        return max(int(width / shrink + 1e-6), 1), max(int(height / shrink + 1e-6), 1)

    def read(self, box: Box, shrink: float) -> Pixels:
        """Part of the slide as it would be if the whole were `shrink` times smaller.

        `box` is in the shrunken pixels. All boxes share one sampling grid, so neighbouring
        reads join without a seam.
        """
        return self.block(box, shrink).resampled(box.size)

    def block(self, box: Box, shrink: float, sharpness: float = 1) -> Block:
        """From the coarsest level with `sharpness` pixels to each of the box's, or the finest."""
        level = self.level_for(shrink / sharpness)
        rows, columns, _ = level.shape
        zoom = (shrink * columns / self.size[0], shrink * rows / self.size[1])
        if np.allclose(zoom, 1, rtol=0, atol=1e-9):
            return Block(level[box.top : box.bottom, box.left : box.right], (0, 0), (1, 1))
        exact = np.minimum(np.array(box) * (zoom * 2), [columns, rows] * 2)
        source = Box(*exact.astype(int).tolist()).grown(math.ceil(zoom[0]) + 2)
        source = source.within(columns, rows)
        rgb = level[source.top : source.bottom, source.left : source.right]
        return Block(rgb, (exact[0] - source.left, exact[1] - source.top), zoom)

    def level_for(self, shrink: float) -> Level:
        sharp = [lv for lv in self.levels if self.size[0] / lv.shape[1] <= shrink * 1.05]
        return (sharp or self.levels[:1])[-1]


def slide_from_arrays(
    arrays: Sequence[Any], axes: str, name: str, calibration: Calibration | None = None
) -> Slide:
    """Wrap pyramid levels that slice like NumPy arrays, refusing what is not one colour picture.

    `axes` has a letter for each axis: Y, X, C for colour, and anything else for the rest.
    """
    check_shape(arrays[0].shape, axes, name)
    sample = _sound_sample([Level(array, axes, name) for array in arrays])
    white = _white_of(sample, name)
    sample = as_bytes(sample, white)
    _check_not_grey(sample, name)
    levels = _pyramid(arrays, axes, name, white)
    key = number_of([str(levels[0].shape[1::-1]), sample[:, :3].copy()])
    return Slide(name, levels, key, calibration and calibration.pixel_size, calibration=calibration)


def _pyramid(arrays: Sequence[Any], axes: str, name: str, white: float) -> tuple[Level, ...]:
    """Less the levels whose colours are wrong, in which tissue could pass for glass."""
    levels = [Level(arrays[0], axes, name, white)]
    for array in arrays[1:]:
        level = Level(array, axes, name, white, finer=levels[-1])
        if not level.differs_from_finer():
            levels.append(level)
    if wrong := len(arrays) - len(levels):
        logger.warning(
            f"{name}: {wrong} reduced level(s) have the wrong colours, and are not used."
        )
    return tuple(levels)


def _sound_sample(levels: Sequence[Level]) -> np.ndarray:
    """From the coarsest level that can be read, which may be no more than one damaged tile."""
    for level in reversed(levels[1:]):
        with suppress(DamagedPixels):
            return level.sample()
    return levels[0].sample()


def _white_of(sample: np.ndarray, name: str) -> int:
    """Scanners put 8, 10, 12 or 14 bits in 16, and floats run to 1 or to 255."""
    is_float = sample.dtype.kind == "f"
    # Filtering leaves floats a little over their white.
    colours = sample[:, :3]
    peak = colours.max(initial=0, where=np.isfinite(colours)) / (1.5 if is_float else 1)
    depths = [8, 10, 12, 14, 15 if sample.dtype == np.int16 else 16]
    depths = [1, *depths] if is_float else [*depths, 31, 32]
    for bits in depths:
        if peak <= 2**bits - 1:
            return 2**bits - 1
    raise EndingError(f"{name} has values up to {peak:.3g}. Save it as 8-bit or 16-bit RGB.")


def _check_not_grey(sample: Pixels, name: str) -> None:
    # Transparent or pure black pixels were never scanned.
    planes = np.ascontiguousarray(sample.T)
    rgb = planes[:3].compress((planes[:3].max(0) > 0) & (planes[3:] > 0).all(0), 1)
    if rgb.size and np.ptp(rgb, axis=0).max() < 3 and rgb.std() > 8:
        raise NotColour.because(name, "is greyscale")
