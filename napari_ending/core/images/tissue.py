"""Where an image has tissue, and how much. Densities are over this area, and never over glass."""

from collections.abc import Mapping
from functools import cached_property

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray

from napari_ending.core.images.quality.flaws import Flaw
from napari_ending.core.images.quality.gauge import ANSWERS
from napari_ending.core.images.quality.judging import Evidence, judge
from napari_ending.core.images.quality.shares import DAMAGED, flawed_shares
from napari_ending.core.images.surface import CELL_PX, FULL, Surface, cells_in
from napari_ending.core.images.tiling import TILE_PX, Grid, Tile

WIDEST_GAP_UM = 150
"""An empty space that is narrower than this, such as a gland's lumen or a fat cell, is tissue."""

_LARGEST_SPECK_CELLS = 0.5
"""Of stain, added up. Debris on the glass must not join it to the tissue nearby."""
_TILE_CELLS = TILE_PX // CELL_PX


class TissueMap:
    """A coarse grid over one image, made from the tiles that have been read."""

    def __init__(
        self, grid: Grid, surfaces: Mapping[Tile, Surface], insisted: bool = False
    ) -> None:
        self.cell_px = CELL_PX * grid.shrink
        """Full-resolution pixels to the side of a cell."""
        self.size, self._mpp = grid.slide.size, grid.slide.mpp
        stained, flaw, left_out = np.zeros((3, *cells_in(grid.size)[::-1]), np.uint8)
        for tile, surface in surfaces.items():
            cells = _cells_of(tile)
            stained[cells], flaw[cells] = surface.stained, surface.flaw
            left_out[cells] = surface.left_out(insisted)
        self.left_out = left_out
        """The `Flaw` that keeps each cell out of counts and area, or 0."""
        self._tiles = list(surfaces)
        cell_um = self.cell_px * self._mpp
        stained[np.isin(flaw, (Flaw.INK, Flaw.BLACK)) & (left_out > 0)] = 0
        filled = _with_gaps_filled(stained, WIDEST_GAP_UM / cell_um)
        self._tissue = filled * (left_out == 0)
        votes = sum((surface.votes for surface in surfaces.values()), np.zeros(ANSWERS))
        cell_mm2 = (cell_um / 1000) ** 2
        read_mm2 = sum(surface.flaw.size for surface in surfaces.values()) * cell_mm2
        black_mm2 = np.count_nonzero(flaw == Flaw.BLACK) * cell_mm2
        evidence = Evidence(votes, flawed_shares(filled, flaw, cell_um), read_mm2, black_mm2)
        self.verdict = judge(evidence, self._mpp)
        if insisted:
            still_out = {cause: n for cause, n in self.verdict.left_out.items() if cause == DAMAGED}
            self.verdict = self.verdict.model_copy(update={"left_out": still_out})
        self._x, self._y = (
            np.append(np.arange(cells) * self.cell_px, side)
            for cells, side in zip(stained.shape[::-1], self.size, strict=True)
        )

    @cached_property
    def share(self) -> NDArray[np.float32]:
        """(rows, columns): how much of each whole cell is counted tissue. 0 where not yet read."""
        share = self._tissue * np.float32(1 / FULL)
        share[-1, :] *= (self._y[-1] - self._y[-2]) / self.cell_px
        share[:, -1] *= (self._x[-1] - self._x[-2]) / self.cell_px
        return share

    def area_mm2(self, shape: shapely.Geometry | None = None) -> float:
        """The counted tissue within `shape`, in full-resolution pixels, or in the whole image."""
        if shape is not None:
            shapely.prepare(shape)
        area_px = sum(self._area_px(tile, shape) for tile in self._tiles)
        return float(area_px) * (self._mpp / 1000) ** 2

    def _area_px(self, tile: Tile, shape: shapely.Geometry | None) -> float:
        rows, columns = _cells_of(tile)
        tissue = self._tissue[rows, columns] / FULL
        x = self._x[columns.start : columns.stop + 1]
        y = self._y[rows.start : rows.stop + 1]
        whole = shapely.box(x[0], y[0], x[-1], y[-1])
        if shape is None or shape.covers(whole):
            return np.diff(y) @ tissue @ np.diff(x)
        if not tissue.any() or not shape.intersects(whole):
            return 0
        row, column = np.nonzero(tissue)
        cells = shapely.box(x[column], y[row], x[column + 1], y[row + 1])
        is_inside = shapely.covers(shape, cells)
        is_cut = shapely.intersects(shape, cells) & ~is_inside
        areas = np.where(is_inside, shapely.area(cells), 0)
        areas[is_cut] = shapely.area(shapely.intersection(shape.intersection(whole), cells[is_cut]))
        return tissue[row, column] @ areas


def _cells_of(tile: Tile) -> tuple[slice, slice]:
    top, left = tile.row * _TILE_CELLS, tile.column * _TILE_CELLS
    return slice(top, top + _TILE_CELLS), slice(left, left + _TILE_CELLS)


def _with_gaps_filled(stained: NDArray[np.uint8], gap_cells: float) -> NDArray[np.uint8]:
    """Glass is where a disc of that width touches no stain. All beyond the image is glass."""
    reach = max(round((gap_cells - 1) / 2), 1)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * reach + 1,) * 2)
    padded = np.pad(_is_more_than_a_speck(stained), reach + 1).view(np.uint8)
    inner = slice(reach + 1, -reach - 1)
    closed = cv2.morphologyEx(padded, cv2.MORPH_CLOSE, disc)[inner, inner]
    # A cell at the tissue's edge keeps its own share.
    is_within = cv2.erode(closed, np.ones((3, 3), np.uint8)) > 0
    return np.where(is_within, np.uint8(FULL), stained)


def _is_more_than_a_speck(stained: NDArray[np.uint8]) -> NDArray[np.bool_]:
    piece = cv2.connectedComponents((stained > 0).view(np.uint8))[1].astype(np.intp)
    totals = np.bincount(piece.ravel(), stained.ravel())
    return (totals > _LARGEST_SPECK_CELLS * FULL)[piece]
