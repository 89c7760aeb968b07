"""A tiled colour page of a TIFF, which is how slides are stored, decoded as it is sliced.

tifffile's zarr store does the same for every layout, but spends longer on each tile than its codec.
"""

import itertools
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from napari_ending.core.images.formats.channels import white


def is_tiled_page(picture: Any) -> bool:
    """Whether one level of a series is what `TiledPage` reads."""
    page = picture.keyframe
    return page.is_tiled and picture.axes == page.axes == "YXS" and picture.shape == page.shape


class TiledPage:
    """A lazy (rows, columns, samples) array. Tiles that were never written are white."""

    def __init__(self, page: Any) -> None:
        self._page, self.shape = page, page.shape

    def __getitem__(self, key: tuple[slice, slice, slice]) -> np.ndarray:
        page, height, width = self._page, self._page.tilelength, self._page.tilewidth
        rows, columns = (range(side)[part] for side, part in zip(self.shape, key[:2], strict=False))
        down, across = _tiles_over(rows, height), _tiles_over(columns, width)
        tiles = np.zeros((len(down), height, len(across), width, self.shape[2]), page.dtype)
        with Path(page.parent.filehandle.path).open("rb") as file:
            for (y, row), (x, column) in itertools.product(enumerate(down), enumerate(across)):
                tile = self._decoded(file, row * page.chunked[1] + column)
                tiles[y, : tile.shape[0], x, : tile.shape[1]] = tile  # Some writers cut the last.
        block = tiles.reshape(len(down) * height, len(across) * width, self.shape[2])
        block = block[rows.start % height :, columns.start % width :]
        return block[:: rows.step, :: columns.step, key[2]][: len(rows), : len(columns)]

    def _decoded(self, file: BinaryIO, index: int) -> np.ndarray:
        page = self._page
        offset, length = page.dataoffsets[index], page.databytecounts[index]
        if not offset or not length:
            return np.full(page.chunks, white(page.dtype), page.dtype)
        file.seek(offset)
        return page.decode(file.read(length), index, jpegtables=page.jpegtables)[0][0]


def _tiles_over(pixels: range, side: int) -> range:
    return range(pixels[0] // side, pixels[-1] // side + 1) if pixels else range(0)
