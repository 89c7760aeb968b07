"""Areas of tissue to run or to count in.

One edge rule holds everywhere: a nucleus is in a region if its centre is inside or on the edge.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_ending.core.images.slide import Slide
from napari_ending.core.images.tiling import Grid, Tile
from napari_ending.core.nuclei.classes import class_key
from napari_ending.core.nuclei.outlines import MAX_RADIUS_PX, Floats

FULLY_LABELLED = "fully labelled"
"""As a region's name: in it, no nucleus of a class that is being taught lacks a label."""


class Region(NamedTuple):
    name: str
    shape: shapely.Geometry
    """In full-resolution pixels."""

    @property
    def is_fully_labelled(self) -> bool:
        return class_key(self.name) == FULLY_LABELLED

    def holds(self, xy: Floats) -> NDArray[np.bool_]:
        shapely.prepare(self.shape)
        return shapely.intersects_xy(self.shape, xy[:, 0], xy[:, 1])

    def area_mm2(self, slide: Slide) -> float:
        on_slide = self.shape.intersection(shapely.box(0, 0, *slide.size))
        return on_slide.area * (slide.mpp / 1000) ** 2


def to_count(regions: Sequence[Region]) -> list[Region]:
    """Those that limit a run or an export. A fully labelled region serves only for learning."""
    return [region for region in regions if not region.is_fully_labelled]


def in_any(regions: Sequence[Region], xy: Floats) -> NDArray[np.bool_]:
    return np.any([np.zeros(len(xy), bool), *(region.holds(xy) for region in regions)], 0)


def tiles_for(grid: Grid, regions: Sequence[Region]) -> list[Tile]:
    """The tiles that may own a nucleus in any of `regions`; with no regions, every tile."""
    tiles = grid.tiles()
    if not regions:
        return tiles
    reach = np.array([grid.box(tile).grown(MAX_RADIUS_PX) for tile in tiles]) * grid.shrink
    wanted = shapely.intersects(
        shapely.union_all([r.shape for r in regions]), shapely.box(*reach.T)
    )
    return [tile for tile, keep in zip(tiles, wanted, strict=True) if keep]
