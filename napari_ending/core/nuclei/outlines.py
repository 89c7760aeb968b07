"""Outlines as star-convex polygons: a centre and the length of each of 32 rays from it.

Every outline then has the same small size, is a valid polygon, and scales to any resolution.
"""

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

Floats = NDArray[np.floating]

RAYS = 32
MAX_RADIUS_PX = 42
"""In the network's pixels. At 0.5 µm each, that admits a whole cell 40 µm across."""
WHOLE_CELL_UM2 = 100
"""A drawn outline that is larger is taken for a whole cell rather than a nucleus."""

_ANGLES = np.linspace(0, 2 * np.pi, RAYS, endpoint=False)
DIRECTIONS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], 1).astype(np.float32)
"""(RAYS, 2): x and y of each ray."""

_HEADINGS = np.exp(1j * _ANGLES)
_SUBPIXEL_BITS = 4


def vertices(xy: Floats, radii: Floats) -> Floats:
    """Centres (n, 2) and rays (n, RAYS) to polygons (n, RAYS, 2)."""
    # As complex numbers, since NumPy is slow over a last axis of two.
    centres = xy[:, :1].astype(np.float64) + 1j * xy[:, 1:]
    points = centres + radii.astype(np.float32, copy=False) * _HEADINGS
    return points.view(np.float64).reshape(len(xy), RAYS, 2)


def rays_of(shape: shapely.Geometry, centre: tuple[float, float]) -> Floats:
    """The star-convex outline that follows `shape`, as seen from a point inside it."""
    dx, dy = (shapely.get_coordinates(shapely.segmentize(shape, shape.length / 64)) - centre).T
    return np.interp(_ANGLES, np.arctan2(dy, dx), np.hypot(dx, dy), period=2 * np.pi)


def areas(radii: Floats) -> Floats:
    radii = radii.astype(np.float32, copy=False)
    return (radii * np.roll(radii, 1, 1)).sum(1) * np.sin(2 * np.pi / RAYS) / 2


def are_alike(area: Floats, other: Floats) -> NDArray[np.bool_]:
    """Whether two areas are within a factor of two. A missing area, NaN, is like any other."""
    differ = np.maximum(area, other) > 2 * np.minimum(area, other)
    return ~differ


def paint(
    canvas: NDArray[np.int32], xy: Floats, radii: Floats, values: NDArray[np.integer]
) -> None:
    """Fill each outline with its value. Where two overlap, the smaller shows."""
    order = np.argsort(-radii.sum(1), kind="stable")
    # OpenCV also fills every pixel that an edge touches, which widens a shape by about this.
    polygons = vertices(xy[order] - 0.5, np.maximum(radii[order] - 0.48, 0))
    fixed = np.round(polygons * 2**_SUBPIXEL_BITS).astype(np.int32)
    for polygon, value in zip(fixed, values[order].tolist(), strict=True):
        cv2.fillPoly(canvas, [polygon], value, shift=_SUBPIXEL_BITS)


def paint_shape(canvas: NDArray[np.int32], shape: shapely.Geometry, value: int) -> None:
    """Fill the pixels whose centres lie in `shape`."""
    left, top, right, bottom = np.clip(shape.bounds, 0, canvas.shape[::-1] * 2).astype(int)
    block = canvas[top : bottom + 1, left : right + 1]
    y, x = np.ogrid[: block.shape[0], : block.shape[1]]
    shapely.prepare(shape)
    block[shapely.intersects_xy(shape, x + left + 0.5, y + top + 0.5)] = value
