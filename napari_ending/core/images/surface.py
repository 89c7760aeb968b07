"""What lies on the glass in one tile, cell by cell. It is cached beside the tile's candidates."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.typing import NDArray

from napari_ending.core.images.level import Pixels
from napari_ending.core.images.quality import flaws, gauge
from napari_ending.core.images.quality.flaws import Flaw
from napari_ending.core.images.slide import Box
from napari_ending.core.images.stains import tint_of

CELL_PX = 32
"""The side of a cell, in the network's pixels."""
FULL = 255
"""A cell's share is kept in one byte, in which this is all of it."""

_STRONG_STAIN = 22
_FAINT_STAIN = 4
_TEXTURE = 14
_SQUARE = np.ones((3, 3), np.uint8)
_GAUGED_SPOTS = 24


@dataclass(frozen=True)
class Surface:
    """`stained` and `flaw` have an entry for each cell of the tile."""

    stained: NDArray[np.uint8]
    """How much of the cell's part within the image is stained, out of `FULL`."""
    flaw: NDArray[np.uint8]
    votes: NDArray[np.float32]
    """For each answer of the gauge, about how many of the tile's dark spots give it."""

    @classmethod
    def glass(cls, own: Box) -> Surface:
        nothing = np.zeros(cells_in(own.size)[::-1], np.uint8)
        return cls(nothing, nothing, np.zeros(gauge.ANSWERS, np.float32))

    def left_out(self, insisted: bool) -> NDArray[np.uint8]:
        """The flaws that keep cells out of counts and area. Damage does, whoever insists."""
        return self.flaw * (self.flaw == Flaw.DAMAGE) if insisted else self.flaw


def cells_in(size: tuple[int, int]) -> tuple[int, int]:
    return -(-size[0] // CELL_PX), -(-size[1] // CELL_PX)


def surface_of(rgb: Pixels, mpp: float, damaged: Sequence[Box] = ()) -> Surface:
    """Of one tile's pixels, which have that size. `damaged` has those that could not be read."""
    cells = cells_in((rgb.shape[1], rgb.shape[0]))
    # Mirrored, so that a cell which the image's edge cuts is judged by the part that exists.
    missing = cells[1] * CELL_PX - rgb.shape[0], cells[0] * CELL_PX - rgb.shape[1]
    whole = cv2.copyMakeBorder(rgb, 0, missing[0], 0, missing[1], cv2.BORDER_REFLECT)
    fine = _zoomed(whole, mpp)
    coarse = _zoomed(fine, 1 / 2)
    stained = flaws.share_of(_is_stained(coarse), cells)
    is_dusty = flaws.is_dusty(coarse, stained)

    flaw = np.zeros(cells[::-1], np.uint8)
    flaw[flaws.is_blurred(fine, cells)] = Flaw.BLUR
    flaw[flaws.is_inked(coarse, cells) | is_dusty] = Flaw.INK
    flaw[flaws.is_black(coarse, cells)] = Flaw.BLACK
    for box in damaged:
        right, bottom = cells_in((box.right, box.bottom))
        flaw[box.top // CELL_PX : bottom, box.left // CELL_PX : right] = Flaw.DAMAGE

    spots_um = 2 * gauge.dark_spots(coarse) + 1
    spots_um = spots_um[(spots_um < np.multiply(rgb.shape[:2], mpp)).all(1)]
    spots_um = spots_um[~is_dusty[*(spots_um / mpp // CELL_PX).astype(int).T]]
    votes = _gauged(_zoomed(rgb, mpp / gauge.MPP), (spots_um / gauge.MPP).astype(int))
    return Surface((stained * FULL).round().astype(np.uint8), flaw, votes)


def _gauged(rgb: Pixels, spots: NDArray[np.intp]) -> NDArray[np.float32]:
    crops = gauge.crops_at(rgb, spots, _GAUGED_SPOTS)
    return gauge.votes_of(crops) * np.float32(len(spots) / max(len(crops), 1))


def _zoomed(rgb: MatLike, zoom: float) -> Pixels:
    if zoom == 1:
        return np.asarray(rgb, np.uint8)
    size = [max(round(side * zoom), 1) for side in rgb.shape[1::-1]]
    return np.asarray(cv2.resize(rgb, size, interpolation=cv2.INTER_AREA), np.uint8)


def _is_stained(rgb: Pixels) -> NDArray[np.bool_]:
    """Glass can be tinted as much as pale tissue is, but is even."""
    tint, green = tint_of(rgb), cv2.extractChannel(rgb, 1)
    texture = cv2.dilate(green, _SQUARE) - green
    return (tint > _STRONG_STAIN) | ((tint > _FAINT_STAIN) & (texture > _TEXTURE))
