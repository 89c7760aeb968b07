"""The pixels that the network reads at one time, and how many of them make a batch."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from napari_ending.core.images.level import Pixels
from napari_ending.core.images.slide import Block, Box
from napari_ending.core.images.surface import Surface, surface_of
from napari_ending.core.images.tiling import TILE_PX, Grid, Tile
from napari_ending.core.network.prototypes import Described
from napari_ending.core.nuclei.candidates import Candidates

_GLASS = Block(np.empty(0, np.uint8), (0, 0), (1, 1))
_BATCH_PX = 10 * TILE_PX**2
"""A batch is full once it has this many pixels, as eight tiles with their margins do."""
_BATCH_ITEMS = 64
"""Or this many items, so that progress is reported even over glass and tiny images."""


class Findings(NamedTuple):
    """All that is kept of a tile."""

    candidates: Candidates
    surface: Surface


class Piece(NamedTuple):
    """The pixels of one tile with its margin."""

    grid: Grid
    window: Box
    rgb: Pixels
    sharp: Block
    """The same tissue, for the mask head."""
    own: Box | None
    """The part of `rgb` whose nuclei are wanted. The rest is context."""

    @property
    def is_glass(self) -> bool:
        return not self.rgb.size

    def place(self, described: Described) -> Candidates:
        """From the window's pixels to the slide's."""
        xy, radii, prototypes, context = (tensor.numpy() for tensor in described)
        shrink, size = self.grid.shrink, np.array(self.grid.slide.size)
        xy = ((xy + np.array(self.window[:2])) * shrink).clip(0, size - 0.01)
        return Candidates(xy, (radii * shrink).astype(np.float16), prototypes, context)

    def findings(self, candidates: Candidates) -> Findings:
        own = self.own or Box(0, 0, *self.window.size)
        surface = Surface.glass(own) if self.is_glass else surface_of(self.rgb, own)
        return Findings(candidates, surface)


def read_piece(grid: Grid, tile: Tile) -> Piece:
    box = grid.box(tile)
    window = grid.window(box)
    rgb, sharp = grid.read_tissue(window) or (_GLASS.rgb, _GLASS)
    own = Box(*np.subtract(box, window[:2] * 2).tolist())
    return Piece(grid, window, rgb, sharp, own)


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
