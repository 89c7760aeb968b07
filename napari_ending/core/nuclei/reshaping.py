"""Turning a stroke of the pen into outlines: a new one, a split or a merge."""

from collections.abc import Sequence

import shapely

from napari_ending.core.nuclei.outlines import Floats
from napari_ending.core.runtime.errors import EndingError

MAX_NUCLEUS_UM = 60.0
"""An outline wider than this is a region of tissue, not a nucleus or a cell."""

_LEAST_AREA_UM2 = 2.0
_CUT_UM = 0.05


def width_um(shape: shapely.Geometry, mpp: float) -> float:
    left, top, right, bottom = shape.bounds
    return max(right - left, bottom - top) * mpp


def centre_of(shape: shapely.Geometry) -> tuple[float, float]:
    centre = shape.centroid if shape.contains(shape.centroid) else shape.point_on_surface()
    return centre.x, centre.y


def line(stroke: Floats) -> shapely.Geometry:
    return shapely.LineString(stroke) if len(stroke) > 1 else shapely.Point(stroke[0])


def enclosed(stroke: Floats, mpp: float) -> shapely.Geometry:
    """The largest loop of a stroke, which closes itself."""
    loops = shapely.make_valid(shapely.Polygon(stroke)) if len(stroke) > 2 else shapely.Polygon()
    if not (parts := _pieces(loops, mpp)):
        raise EndingError("Hold the button down, and go all the way round the nucleus or cell.")
    return _checked(shapely.Polygon(max(parts, key=shapely.area).exterior), mpp)


def split(shape: shapely.Geometry, stroke: Floats, mpp: float) -> list[shapely.Polygon]:
    """The pieces, of which there is one if the stroke does not go right across."""
    return _pieces(shape.difference(line(stroke).buffer(_CUT_UM / mpp)), mpp)


def merged(shapes: Sequence[shapely.Geometry], mpp: float) -> shapely.Geometry:
    return _checked(shapely.union_all(shapes).convex_hull, mpp)


def _pieces(shape: shapely.Geometry, mpp: float) -> list[shapely.Polygon]:
    parts = shapely.get_parts(shapely.get_parts(shape))
    return [part for part in parts if part.area * mpp**2 >= _LEAST_AREA_UM2]


def _checked(shape: shapely.Geometry, mpp: float) -> shapely.Geometry:
    if width_um(shape, mpp) > MAX_NUCLEUS_UM:
        raise EndingError(f"One nucleus or cell can be {MAX_NUCLEUS_UM:g} µm across at most.")
    return shape
