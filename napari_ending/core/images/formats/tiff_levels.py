"""The pixels of one picture of a TIFF. A small one is decoded whole, and a large one lazily."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image

from napari_ending.core.images.formats.channels import white
from napari_ending.core.images.formats.tiff_tiles import TiledPage, is_tiled_page
from napari_ending.core.images.formats.whole import WholeImage
from napari_ending.core.images.limits import check_piece
from napari_ending.core.runtime.errors import EndingError

_READ_WHOLE_PX = 25_000_000
_READ_WHOLE_BYTES = 300_000_000
_READ_WHOLE_SERIES = 4
"""Fewer than stay decoded in memory, since a row of tiles may cross every section."""
_TILE_FORMATS = ("JPEG", "JPEG2000", "PNG")
_OVERSIZE = 16
"""Some writers round a tile's size up. None does so by this much."""


def is_small(series: Any) -> bool:
    page = series.keyframe
    area_px = page.imagewidth * page.imagelength
    return area_px <= _READ_WHOLE_PX and series.nbytes <= _READ_WHOLE_BYTES


def check_intact(series: Any, path: Path) -> None:
    for level in series.levels:
        layout = level.keyframe
        check_piece(layout.chunks, layout.samplesperpixel, level.dtype.itemsize, path.name)
        for page in level.pages:
            if page is None or _end_of(page) > page.parent.filehandle.size:
                raise EndingError(f"{path} is cut short. Copy or export it again.")
            if len(page.dataoffsets) < math.prod(layout.chunked):
                raise EndingError(
                    f"{path} claims more pixels than it holds. Its header is damaged."
                )


def read_levels(path: Path, series: Any, index: int, first_level: int) -> list[Any]:
    """`series` is that level of the file's series of that index. Each array reopens the file."""

    def decode() -> np.ndarray:
        with _opened(path, index, first_level) as picture:
            return picture.asarray(level=first_level)

    def lazy(level: int) -> Any:
        with _opened(path, index, level) as picture:
            if is_tiled_page(picture.levels[level]):
                return TiledPage(picture.levels[level].keyframe)
            import zarr

            return zarr.open(picture.aszarr(level=level, fillvalue=white(series.dtype)), mode="r")

    if not is_small(series):
        return [lazy(level) for level in range(len(series.levels))]
    if index < _READ_WHOLE_SERIES:
        # A damaged tile fails this, in its codec's own way. Read lazily, it spoils only itself.
        with suppress(Exception):
            return [WholeImage(decode)]
    return [lazy(first_level)]


@contextmanager
def _opened(path: Path, index: int, level: int) -> Iterator[Any]:
    with tifffile.TiffFile(path) as tiff:
        series = tiff.series[index]
        page: Any = series.levels[level].keyframe
        if page.compression in tifffile.TIFF.IMAGE_COMPRESSIONS:
            page.decode = partial(_decode_if_it_fits, page.decode, math.prod(page.chunks))
        yield series


def _decode_if_it_fits(
    decode: Any, values: int, data: bytes | None, *args: Any, **kwargs: Any
) -> Any:
    """A JPEG tile has a header of its own, and its codec allocates whatever that claims."""
    with suppress(OSError), Image.open(io.BytesIO(data or b""), formats=_TILE_FORMATS) as tile:
        if tile.width * tile.height > _OVERSIZE * values:
            raise ValueError(f"a tile claims {tile.width:,} x {tile.height:,} pixels")
    return decode(data, *args, **kwargs)


def _end_of(page: Any) -> int:
    return int(np.add(page.dataoffsets, page.databytecounts).max())
