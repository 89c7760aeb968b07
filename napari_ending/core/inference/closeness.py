"""How surely some points were aimed at nuclei, judged from small patches round them."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from napari_ending.core.images.level import Level, Pixels
from napari_ending.core.images.pixel_size import PixelSize
from napari_ending.core.images.slide import Box, Slide
from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.inference.detector import Detector
from napari_ending.core.nuclei.outlines import Floats

_PATCH_PX = 80
_REACH_PX = 28
"""A point is compared with the places this near it, where no nucleus is cut by the patch's edge."""


def surprise(detector: Detector, points: Sequence[tuple[Slide, Floats]]) -> Floats:
    """For each point, -log of the share of the places round it that are as near a nucleus's centre.

    For points that have nothing to do with the nuclei it is exponential with a mean of 1, however
    dense the tissue is. For clicks on nuclei it averages about 3.
    """
    mpp = detector.network.config.mpp
    columns = math.ceil(math.sqrt(len(points)))
    mosaic = np.full(
        (-(-len(points) // columns) * _PATCH_PX, columns * _PATCH_PX, 3), 255, np.uint8
    )
    steps = np.arange(-_REACH_PX, _REACH_PX + 1, 2)
    offsets = np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2)
    places, surroundings = [], []
    for index, (slide, xy) in enumerate(points):
        shrink = mpp / slide.mpp
        corner = np.array(divmod(index, columns)[::-1]) * _PATCH_PX
        origin = (xy / shrink).astype(int) - _PATCH_PX // 2
        _paste(mosaic[corner[1] :, corner[0] :], slide, origin.tolist(), shrink)
        around = xy + offsets * shrink
        around = around[((around >= 0) & (around <= slide.size)).all(1)]
        places.append(xy / shrink - origin + corner)
        surroundings.append(around / shrink - origin + corner)

    picture = Slide("patches", (Level(mosaic, "YXC", "patches"),), 0, PixelSize(mpp))
    tiles = detector.detect(CachedSlide(picture, keeps=False, insisted=True))
    centres = KDTree(np.concatenate([found.xy for _, found in tiles]))
    distances = centres.query(places)[0] + 1e-6
    shares = [
        np.mean(centres.query(s)[0] <= d) for s, d in zip(surroundings, distances, strict=True)
    ]
    return -np.log(shares)


def _paste(canvas: Pixels, slide: Slide, origin: list[int], shrink: float) -> None:
    left, top = origin
    box = Box(left, top, left + _PATCH_PX, top + _PATCH_PX).within(*slide.size_at(shrink))
    rows, columns = slice(box.top - top, box.bottom - top), slice(box.left - left, box.right - left)
    canvas[rows, columns] = slide.read(box, shrink)
