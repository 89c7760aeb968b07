"""Finding blur, ink and dust, cell by cell. `cells` is the number of columns and rows."""

from enum import IntEnum

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.typing import NDArray

from napari_ending.core.images.level import Pixels
from napari_ending.core.images.stains import tint_of

type Mask = NDArray[np.bool_]

_SHARP_RATIO = 0.12
"""Of detail at 1 µm to detail at 4 µm. Tissue falls below it when blurred by about 1.5 µm."""
_LEAST_DETAIL = 6
_INK_SHARE = 0.15
_RED_INK_RATIO = 0.6
"""Red ink lets through less green and blue than this, beside the red."""
_SOLID_SHARE = 0.95
_DARK = 150
_LEAST_SPECK_PX = 4
_DUST_MOST_SHARE = 0.12
_SQUARE = np.ones((3, 3), np.uint8)


class Flaw(IntEnum):
    """Why a cell is left out. The numbers are cached."""

    NONE = 0
    BLUR = 1
    INK = 2
    """Green, blue or red ink, or dust on glass."""
    BLACK = 3
    """Black ink or dust, or what was never scanned."""
    DAMAGE = 4


def is_blurred(fine: Pixels, cells: tuple[int, int]) -> Mask:
    """From a picture at 1 µm/px. Even tissue, with no detail of either size, is not blurred."""

    def detail(green: MatLike) -> NDArray[np.floating]:
        energy = np.square(cv2.Laplacian(green, cv2.CV_32F))
        return np.sqrt(cv2.blur(cv2.resize(energy, cells, interpolation=cv2.INTER_AREA), (3, 3)))

    green = cv2.extractChannel(fine, 1).astype(np.float32)
    broad = detail(cv2.resize(green, None, fx=1 / 4, fy=1 / 4, interpolation=cv2.INTER_AREA))
    sharp = detail(cv2.GaussianBlur(green, (3, 3), 0))  # Smoothed, since noise is no detail.
    is_soft = (sharp < _SHARP_RATIO * broad) & (broad > _LEAST_DETAIL)
    patch = np.ones(np.clip(is_soft.shape, 2, 3), np.uint8)
    middles = cv2.erode(is_soft.view(np.uint8), patch, borderValue=(0,))
    # Whole patches only. They grow by a cell, since one beside sharp tissue was judged with it.
    return cv2.dilate(middles, _SQUARE, iterations=2) > 0


def is_inked(coarse: Pixels, cells: tuple[int, int]) -> Mask:
    """From a picture at 2 µm/px. Nothing in H&E lets clearly more green through than red."""
    red, green, blue = cv2.split(coarse)
    is_green_or_blue = share_of(cv2.addWeighted(green, 1, red, -1.15, -6) > 0, cells) > _INK_SHARE
    is_red = cv2.addWeighted(red, _RED_INK_RATIO, cv2.max(green, blue), -1, 0) > 0
    strokes = _red_strokes(share_of(is_red, cells))
    if strokes.any():  # A white cell in a pool of blood is purple, and nothing under red ink is.
        strokes &= share_of((blue >= red) & (green < _DARK), cells) == 0
    return is_green_or_blue | strokes


def _red_strokes(red_share: NDArray[np.floating]) -> Mask:
    """Blood and muscle are as red as ink, but gaps and nuclei break them up."""
    is_solid = (red_share > _SOLID_SHARE).view(np.uint8)
    middles = cv2.erode(is_solid, _SQUARE, iterations=2)  # A stroke may go on beyond the tile.
    return (cv2.dilate(middles, _SQUARE, iterations=4) > 0) & (red_share > _INK_SHARE)


def is_black(coarse: Pixels, cells: tuple[int, int]) -> Mask:
    """The darkest nuclei still have a colour. A black border costs only the cells it fills."""
    red, green, blue = cv2.split(coarse)
    most, least = cv2.max(cv2.max(red, green), blue), cv2.min(cv2.min(red, green), blue)
    black = (most < 90) & (most - least < 11)
    if not black.any():
        return np.zeros(cells[::-1], bool)
    _, blot, sizes, _ = cv2.connectedComponentsWithStats(black.view(np.uint8))
    is_speck = sizes[:, cv2.CC_STAT_AREA] >= _LEAST_SPECK_PX
    is_speck[[0, *blot[0], *blot[-1], *blot[:, 0], *blot[:, -1]]] = False
    return (share_of(is_speck[blot.astype(np.intp)], cells) > 0) | (share_of(black, cells) > 0.6)


def is_dusty(coarse: Pixels, stained: NDArray[np.floating]) -> Mask:
    """Scattered specks on glass, none of them purple. `stained` is each cell's share."""
    green, cells = cv2.extractChannel(coarse, 1), (stained.shape[1], stained.shape[0])
    is_speck = green < cv2.convertScaleAbs(cv2.dilate(green, np.ones((7, 7), np.uint8)), alpha=0.8)
    specks = share_of(is_speck, cells)
    is_on_glass = cv2.blur(np.maximum(specks, stained), (5, 5)) < _DUST_MOST_SHARE
    return (specks > 0) & is_on_glass & (share_of(is_speck & (tint_of(coarse) > 10), cells) == 0)


def share_of(mask: Mask, cells: tuple[int, int]) -> NDArray[np.floating]:
    shares = cv2.resize(mask.view(np.uint8) * np.uint8(255), cells, interpolation=cv2.INTER_AREA)
    return shares.astype(np.float32) / 255
