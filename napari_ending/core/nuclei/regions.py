"""Areas of tissue to run or to count in.

One edge rule holds everywhere: a nucleus is in a region if its centre is inside or on the edge.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_ending.core.images.slide import Slide
from napari_ending.core.images.tiling import Grid, Tile
from napari_ending.core.nuclei.classes import NOT_A_NUCLEUS, UNCLASSIFIED, class_key
from napari_ending.core.nuclei.outlines import MAX_RADIUS_PX, Floats

FULLY_LABELLED = "fully labelled"
"""As a region's name: in it, every nucleus of the region's `classes` has a label."""
EXCLUDED_MARK = "*"


@dataclass(frozen=True)
class Region:
    """A named area of one image."""

    name: str
    shape: shapely.Geometry
    """In full-resolution pixels."""
    classes: frozenset[str] = frozenset()
    """The classes that a fully labelled region is complete for. It says nothing of any other."""
    id: int = field(default=0, compare=False)
    """Set by a project, so that deleting the region there can remove it from a memory."""

    @property
    def is_fully_labelled(self) -> bool:
        return class_key(self.name) == FULLY_LABELLED

    @property
    def is_excluded(self) -> bool:
        """Cut out of counts and area. The mark is QuPath's, as in `Ignore*`."""
        return self.name.rstrip().endswith(EXCLUDED_MARK)

    def or_complete_for(self, labelled: Iterable[str], base_classes: Iterable[str] = ()) -> Region:
        """A fully labelled region that names no classes takes those that are being taught.

        A few corrections do not make a base class fully labelled, so it has to be named.
        """
        if not self.is_fully_labelled or self.classes:
            return self
        old = {NOT_A_NUCLEUS, UNCLASSIFIED, *map(class_key, base_classes)}
        return replace(
            self, classes=frozenset(name for name in labelled if class_key(name) not in old)
        )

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


def included(regions: Sequence[Region]) -> list[Region]:
    """Those that have counts of their own."""
    return [region for region in regions if not region.is_excluded]


def or_sections(regions: Sequence[Region], slide: Slide) -> list[Region]:
    """Where no region is included, each section of a file that has several is counted as one."""
    if included(regions):
        return list(regions)
    # Grown, since a nucleus that a section's edge cuts can have its centre just outside.
    boxes = [Region(name, shapely.box(*box.grown(MAX_RADIUS_PX))) for name, box in slide.sections]
    return [*boxes, *regions]


def is_counted(regions: Sequence[Region], xy: Floats) -> NDArray[np.bool_]:
    """Centres in an included region (anywhere, if there is none) and in no excluded one."""
    is_cut_out = in_any([region for region in regions if region.is_excluded], xy)
    return in_any(included(regions), xy) & ~is_cut_out if included(regions) else ~is_cut_out


def counted_shape(
    regions: Sequence[Region], size: tuple[int, int], within: Region | None = None
) -> shapely.Geometry:
    """Where `is_counted` holds in an image of that size, or in one of its included regions."""
    wanted = [region.shape for region in ([within] if within else included(regions))]
    cut_out = [region.shape for region in regions if region.is_excluded]
    whole = shapely.union_all(wanted) if wanted else shapely.box(0, 0, *size)
    return whole.difference(shapely.union_all(cut_out)) if cut_out else whole


def tiles_for(grid: Grid, regions: Sequence[Region]) -> list[Tile]:
    """The tiles that may own a counted nucleus; with no regions, every tile."""
    tiles = grid.tiles()
    if not regions:
        return tiles
    reach = np.array([grid.box(tile).grown(MAX_RADIUS_PX) for tile in tiles]) * grid.shrink
    wanted = shapely.intersects(counted_shape(regions, grid.slide.size), shapely.box(*reach.T))
    return [tile for tile, keep in zip(tiles, wanted, strict=True) if keep]
