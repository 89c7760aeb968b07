"""The pixels that the network reads at one time, and how many of them make a batch."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from napari_ending.core.images.level import Pixels
from napari_ending.core.images.slide import Block, Box
from napari_ending.core.images.surface import CELL_PX, FULL, Surface, surface_of
from napari_ending.core.images.tiling import MARGIN_PX, TILE_PX, Grid, Tile, whiten_unscanned
from napari_ending.core.inference.cover import cover
from napari_ending.core.network.prototypes import Described
from napari_ending.core.nuclei.candidates import Candidates

_GLASS = Block(np.empty(0, np.uint8), (0, 0), (1, 1))
_LEAST_STAIN = 0.03 * FULL
"""Of a cell: a quarter of a small lymphocyte. Less is a speck, and holds no nucleus's centre."""
_BATCH_PX = 10 * TILE_PX**2
"""A batch is full once it has this many pixels, as eight tiles with their margins do."""
_BATCH_ITEMS = 64
"""Or this many items, so that progress is reported even over glass and tiny images."""


class Findings(NamedTuple):
    """All that is kept of a tile."""

    candidates: Candidates
    surface: Surface

    def without_flaws(self, grid: Grid, tile: Tile, insisted: bool) -> Findings:
        """Less the candidates whose centres lie in cells that are left out."""
        left_out = self.surface.left_out(insisted)
        if not left_out.any():
            return self
        cell = (self.candidates.xy / grid.shrink - grid.box(tile)[:2]) // CELL_PX
        column, row = cell.clip(0, np.subtract(left_out.shape[::-1], 1)).astype(int).T
        return self._replace(candidates=self.candidates[left_out[row, column] == 0])


class Piece(NamedTuple):
    """The pixels of one tile with its margin."""

    grid: Grid
    window: Box
    rgb: Pixels
    sharp: Block
    """The same tissue, for the mask head."""
    own: Box | None
    """The part of `rgb` whose nuclei are wanted. The rest is context."""
    surface: Surface

    def crops(self) -> list[Piece]:
        """The parts of a tile that the network has to read. Glass has none."""
        assert self.own
        tile, crops = self.own, []
        for part in cover(self.surface.stained >= _LEAST_STAIN):
            own, window = (
                Box(*(np.multiply(box, CELL_PX) + tile[:2] * 2).tolist()) for box in part
            )
            own = own.cut_to(tile)
            crops.append(self._cropped(own, window.cut_to(own.grown(MARGIN_PX))))
        return crops

    def _cropped(self, own: Box, window: Box) -> Piece:
        left, top, right, bottom = window = window.within(*self.window.size)
        (x, y), (across, down) = self.sharp.corner, self.sharp.zoom
        return self._replace(
            window=Box(*np.add(window, self.window[:2] * 2).tolist()),
            rgb=self.rgb[top:bottom, left:right],
            sharp=self.sharp._replace(corner=(x + left * across, y + top * down)),
            own=_from_corner(own, window),
        )

    def place(self, described: Described) -> Candidates:
        """From the window's pixels to the slide's."""
        xy, radii, prototypes, context = (tensor.numpy() for tensor in described)
        shrink, size = self.grid.shrink, np.array(self.grid.slide.size)
        xy = ((xy + np.array(self.window[:2])) * shrink).clip(0, size - 0.01)
        return Candidates(xy, (radii * shrink).astype(np.float16), prototypes, context)


def read_piece(grid: Grid, tile: Tile) -> Piece:
    """The surface is made here, since readers have time to spare and a GPU's feeder has none."""
    box = grid.box(tile)
    window = grid.window(box)
    own = _from_corner(box, window)
    if (reading := grid.read_tissue(window)) is None:
        return Piece(grid, window, _GLASS.rgb, _GLASS, own, Surface.glass(own))
    inside = [_from_corner(part, box).within(*box.size) for part in reading.damaged]
    damaged = [part for part in inside if min(part.size) > 0]
    surface = surface_of(reading.rgb[own.top : own.bottom, own.left : own.right], grid.mpp, damaged)
    return Piece(grid, window, whiten_unscanned(reading.rgb), reading.sharp, own, surface)


def _from_corner(box: Box, frame: Box) -> Box:
    return Box(*np.subtract(box, frame[:2] * 2).tolist())


def in_batches[T](items: Iterable[tuple[T, list[Piece]]]) -> Iterator[list[tuple[T, list[Piece]]]]:
    """Runs of items whose pieces together fill a batch."""
    batch, pixels = [], 0
    for about, pieces in items:
        batch.append((about, pieces))
        pixels += sum(piece.rgb.size // 3 for piece in pieces)
        if pixels >= _BATCH_PX or len(batch) == _BATCH_ITEMS:
            yield batch
            batch, pixels = [], 0
    if batch:
        yield batch
