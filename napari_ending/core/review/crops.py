"""Small pictures of single nuclei, wide enough to show their cytoplasm and neighbours."""

from typing import NamedTuple

import cv2
import numpy as np

from napari_ending.core.images.level import Pixels
from napari_ending.core.images.slide import Box
from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.nuclei import outlines

CROP_UM = 36
CROP_PX = 128

_GAP_UM = 1.5
"""The marker stands off from the nucleus, whose edge is part of what is being judged."""


class Spot(NamedTuple):
    """A nucleus to show to someone."""

    cached_slide: CachedSlide
    xy: outlines.Floats
    radii: outlines.Floats


def crop(spot: Spot) -> Pixels:
    """`CROP_UM` of tissue in `CROP_PX`, with the nucleus marked."""
    shrink = CROP_UM / spot.cached_slide.slide.mpp / CROP_PX
    picture = _centred(spot, CROP_PX, shrink)
    corners = (corner_marks(spot) / shrink + CROP_PX / 2).round().astype(np.int32)
    for colour, width in (((0, 0, 0), 3), ((255, 255, 255), 2)):
        cv2.polylines(picture, list(corners), False, colour, width)
    return picture


def scanned_pixels(spot: Spot, side_um: float) -> Pixels:
    """A square of tissue round the nucleus, unmarked and at the scan's own resolution."""
    return _centred(spot, round(side_um / spot.cached_slide.slide.mpp), shrink=1)


def corner_marks(spot: Spot) -> outlines.Floats:
    """(4, 3, 2): the corners of a box round the nucleus, as offsets from its centre in pixels."""
    edge = outlines.vertices(np.zeros((1, 2)), spot.radii[None])[0]
    gap = _GAP_UM / spot.cached_slide.slide.mpp
    (left, top), (right, bottom) = edge.min(0) - gap, edge.max(0) + gap
    arm = min(right - left, bottom - top) / 5
    return np.array(
        [
            [(x + across, y), (x, y), (x, y + down)]
            for x, across in ((left, arm), (right, -arm))
            for y, down in ((top, arm), (bottom, -arm))
        ]
    )


def _centred(spot: Spot, side_px: int, shrink: float) -> Pixels:
    """White where it reaches beyond the image."""
    slide = spot.cached_slide.slide
    left, top = (spot.xy / shrink - side_px / 2).round().astype(int).tolist()
    box = Box(left, top, left + side_px, top + side_px).within(*slide.size_at(shrink))
    rows, columns = slice(box.top - top, box.bottom - top), slice(box.left - left, box.right - left)
    picture = np.full((side_px, side_px, 3), 255, np.uint8)
    picture[rows, columns] = slide.read(box, shrink)
    return picture
