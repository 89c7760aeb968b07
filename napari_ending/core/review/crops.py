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
    slide = spot.cached_slide.slide
    shrink = CROP_UM / slide.mpp / CROP_PX
    left, top = (spot.xy / shrink - CROP_PX / 2).astype(int).tolist()
    box = Box(left, top, left + CROP_PX, top + CROP_PX).within(*slide.size_at(shrink))
    picture = np.full((CROP_PX, CROP_PX, 3), 255, np.uint8)
    picture[box.top - top : box.bottom - top, box.left - left : box.right - left] = slide.read(
        box, shrink
    )
    radii = (spot.radii + _GAP_UM / slide.mpp) / shrink
    ring = outlines.vertices(spot.xy[None] / shrink - (left, top), radii[None])[0]
    for x, y in ring[::2].round().astype(int).tolist():
        cv2.circle(picture, (x, y), 1, (0, 255, 120), -1, cv2.LINE_AA)
    return picture
