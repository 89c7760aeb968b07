"""Covering a tile's tissue with a few rectangles, so that the network reads little glass."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_ending.core.images.slide import Box
from napari_ending.core.images.surface import CELL_PX
from napari_ending.core.images.tiling import MARGIN_PX

_REACH = -(-MARGIN_PX // CELL_PX)
"""The margin, in cells."""
_COST_OF_A_PASS = 45
"""As a number of cells: what running the network once more costs, whatever it reads."""


class Part(NamedTuple):
    """In cells from the tile's corner."""

    own: Box
    """Its nuclei are wanted."""
    window: Box
    """The tissue within the margin of `own`, and a rim of glass."""

    @property
    def cost(self) -> int:
        width, height = self.window.size
        return width * height + _COST_OF_A_PASS


def cover(is_tissue: NDArray[np.bool_]) -> list[Part]:
    """Each cell of tissue is in one part. Tissue that meets the tile's edge may go on beyond it."""
    around = np.pad(is_tissue, _REACH, "edge").view(np.uint8)
    whole = _part(around, Box(0, 0, *is_tissue.shape[::-1]))
    return _divided(around, whole) if whole else []


def _divided(around: NDArray[np.uint8], part: Part) -> list[Part]:
    """Cut across at the best place, for as long as that leaves less to read."""
    own = part.own
    if _cells(around, own).mean() > 0.9:
        return [part]
    halves = [(own._replace(right=x), own._replace(left=x)) for x in range(own.left + 1, own.right)]
    halves += [
        (own._replace(bottom=y), own._replace(top=y)) for y in range(own.top + 1, own.bottom)
    ]
    cuts = [[one for half in pair if (one := _part(around, half))] for pair in halves]
    best = min([[part], *cuts], key=lambda parts: sum(one.cost for one in parts))
    return best if len(best) == 1 else [one for half in best for one in _divided(around, half)]


def _part(around: NDArray[np.uint8], box: Box) -> Part | None:
    own = _tissue_in(around, box)
    near = own and _tissue_in(around, own.grown(_REACH))
    if not (own and near):
        return None
    return Part(own, near.grown(1).cut_to(own.grown(_REACH)))


def _tissue_in(around: NDArray[np.uint8], box: Box) -> Box | None:
    x, y, width, height = cv2.boundingRect(_cells(around, box))
    left, top = box.left + x, box.top + y
    return Box(left, top, left + width, top + height) if width else None


def _cells(around: NDArray[np.uint8], box: Box) -> NDArray[np.uint8]:
    return around[box.top + _REACH : box.bottom + _REACH, box.left + _REACH : box.right + _REACH]
