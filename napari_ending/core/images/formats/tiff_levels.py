"""The pixels of one picture of a TIFF. A small one is decoded whole, and a large one lazily."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from napari_ending.core.images.formats.channels import white
from napari_ending.core.images.formats.whole import WholeImage
from napari_ending.core.images.limits import check_piece
from napari_ending.core.runtime.errors import EndingError

_READ_WHOLE_PX = 25_000_000
_READ_WHOLE_BYTES = 300_000_000
_READ_WHOLE_SERIES = 4
"""Fewer than stay decoded in memory, since a row of tiles may cross every section."""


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
    if is_small(series) and index < _READ_WHOLE_SERIES:
        # A damaged tile fails this, in its codec's own way. Read lazily, it spoils only itself.
        with suppress(Exception):
            return [WholeImage(lambda: tifffile.imread(path, series=index, level=first_level))]
    import zarr

    count = 1 if is_small(series) else len(series.levels)
    levels = range(first_level, first_level + count)
    fill = white(series.dtype)
    stores = [
        tifffile.imread(path, aszarr=True, series=index, level=n, fillvalue=fill) for n in levels
    ]
    return [zarr.open(store, mode="r") for store in stores]


def _end_of(page: Any) -> int:
    return int(np.add(page.dataoffsets, page.databytecounts).max())
