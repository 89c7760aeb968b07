"""Telling, in a result of ours that comes back, the model's predictions from a person's changes.

Each nucleus is written with numbers that stand for its class and its outline. They are numbers
because QuPath keeps an object's measurements, and nothing else that it does not know.
"""

import math
import zlib

import numpy as np
import shapely

from napari_ending.core.nuclei.classes import class_key
from napari_ending.core.nuclei.outlines import DIRECTIONS, Floats

UNTOUCHED = "that are predictions which nobody changed"
NO_CODE = (
    "it holds predictions without their class code, as version 0.1 wrote them, so your changes "
    "cannot be told from the rest. Predict again, and make the changes in the new file"
)

_EDGE_PX, _CENTRE_PX = 0.25, 1.0
"""An outline may move this far unchanged, since other programs round its vertices."""


def class_code(name: str) -> int:
    """Small enough to survive QuPath's 32-bit floats, and being shown to five digits."""
    return zlib.crc32(class_key(name).encode()) % 90_000 + 10_000


def centroids(xy: Floats, radii: Floats) -> Floats:
    """The centres of area of star-convex outlines, from the triangles between their rays."""
    radii = radii.astype(np.float32, copy=False)
    triangles = radii * np.roll(radii, -1, 1)
    moments = radii * (triangles + np.roll(triangles, 1, 1))
    return xy + moments @ DIRECTIONS / (3 * triangles.sum(1, keepdims=True)).clip(min=1e-9)


def was_reshaped(outline: shapely.Geometry, area_px: float, centroid: tuple[float, float]) -> bool:
    """Whether an outline no longer has the area and the centroid that it was written with."""
    if abs(outline.area - area_px) > _EDGE_PX * outline.length:
        return True
    return math.dist(outline.centroid.coords[0], centroid) > _CENTRE_PX
