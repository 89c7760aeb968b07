"""A class's density across a slide, and its densest square millimetre."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_ending.core.images.tissue import TissueMap
from napari_ending.core.nuclei.outlines import Floats
from napari_ending.core.nuclei.regions import Region, is_counted

BIN_MM = 0.05
SMOOTHING_MM = 0.1
"""The standard deviation of a Gaussian."""

_BINS_IN_A_MM = round(1 / BIN_MM)
_LEAST_TISSUE = 0.4
"""Of a bin. In less, a few nuclei would make a false peak."""


class Hotspot(NamedTuple):
    """The 1 mm square that holds most nuclei of a class."""

    bounds: tuple[float, float, float, float]
    """Left, top, right and bottom, in full-resolution pixels."""
    nuclei: int
    area_mm2: float
    """Of the tissue in it."""


class Density(NamedTuple):
    """On a grid that begins at the image's corner."""

    per_mm2: NDArray[np.float32]
    """NaN off the counted tissue."""
    bin_px: float
    hotspot: Hotspot | None
    """None if the class has no nuclei, or the image is under a millimetre wide or high."""


def binned_tissue(tissue: TissueMap, regions: Sequence[Region], mpp: float) -> NDArray[np.float32]:
    """The share of each bin that is counted tissue."""
    bin_px = 1000 * BIN_MM / mpp
    columns, rows = np.ceil(np.divide(tissue.size, bin_px)).astype(int)
    scale = tissue.cell_px / bin_px
    padded = np.pad(tissue.share, (0, int(2 / scale) + 1))
    share = cv2.resize(padded, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    centres = (np.indices((rows, columns))[::-1].reshape(2, -1).T + 0.5) * bin_px
    is_inside = is_counted(regions, centres).reshape(rows, columns)
    return (share[:rows, :columns] * is_inside).astype(np.float32)


def density_of(xy: Floats, tissue: NDArray[np.float32], mpp: float) -> Density:
    """`tissue` is from `binned_tissue`."""
    bin_px = 1000 * BIN_MM / mpp
    edges = [np.arange(bins + 1) * bin_px for bins in tissue.shape]
    counts = np.histogram2d(xy[:, 1], xy[:, 0], edges)[0]
    nuclei, area = (
        cv2.GaussianBlur(grid, (0, 0), SMOOTHING_MM / BIN_MM, borderType=cv2.BORDER_CONSTANT)
        for grid in (counts, tissue)
    )
    is_shown = tissue >= _LEAST_TISSUE
    per_mm2 = np.where(is_shown, nuclei / area.clip(min=1e-9) / BIN_MM**2, np.nan)
    return Density(per_mm2.astype(np.float32), bin_px, _hotspot(counts, tissue, bin_px))


def _hotspot(counts: Floats, tissue: NDArray[np.float32], bin_px: float) -> Hotspot | None:
    side = _BINS_IN_A_MM
    if min(counts.shape) < side or not counts.any():
        return None
    sums = cv2.integral(counts)
    squares = sums[side:, side:] - sums[side:, :-side] - sums[:-side, side:] + sums[:-side, :-side]
    row, column = divmod(int(squares.argmax()), squares.shape[1])
    left, top = column * bin_px, row * bin_px
    return Hotspot(
        bounds=(left, top, left + side * bin_px, top + side * bin_px),
        nuclei=int(squares[row, column]),
        area_mm2=float(tissue[row : row + side, column : column + side].sum()) * BIN_MM**2,
    )
