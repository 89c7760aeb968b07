"""Plain, ImageJ and OME TIFF, through tifffile. Large ones are read lazily, through zarr."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from napari_ending.core.images.formats.extras import Fourth, WithoutExtras, white
from napari_ending.core.images.formats.picture import open_picture
from napari_ending.core.images.formats.whole import WholeImage
from napari_ending.core.images.pixel_size import Calibration
from napari_ending.core.images.slide import Slide, slide_from_arrays
from napari_ending.core.runtime.errors import EndingError

_READ_WHOLE_PX = 25_000_000
_MAX_SEGMENT_PX = 100_000_000
"""A tile or strip is decoded in one piece, so its size bounds the memory that a read takes."""
_EXTRA_SAMPLES: dict[int, Fourth] = {0: "other", 1: "premultiplied", 2: "alpha"}


def open_tiff(path: Path) -> Slide:
    with tifffile.TiffFile(path) as tiff:
        # OME metadata may also list the images of other files.
        ranks = [(s.keyframe.parent is tiff, math.prod(s.shape)) for s in tiff.series]
        index = ranks.index(max(ranks))
        series: Any = tiff.series[index]
        page = series.keyframe
        if _needs_converting(page):
            return open_picture(path)
        _check_intact(series, path)
        axes, size = _axes(series), _pixel_size(tiff, page)
        orientation = int(page.tags.valueof("Orientation", 1))
        small = page.imagewidth * page.imagelength <= _READ_WHOLE_PX and len(series.pages) <= 4
    # After the file is closed, so that the lazy stores open it for themselves.
    arrays: list[Any]
    if small:
        arrays = [WholeImage(lambda: tifffile.imread(path, series=index))]
    else:
        arrays = [_lazy(path, index, level, series.dtype) for level in range(len(series.levels))]
    if page.photometric == tifffile.PHOTOMETRIC.RGB and page.extrasamples:
        fourth = _EXTRA_SAMPLES.get(page.extrasamples[0], "alpha")
        arrays = [WithoutExtras(array, axes, fourth) for array in arrays]
    elif page.samplesperpixel == 1 and "C" in axes and series.shape[axes.index("C")] == 4:
        arrays = [WithoutExtras(array, axes) for array in arrays]
    return replace(slide_from_arrays(arrays, axes, path.name, size), orientation=orientation)


def _needs_converting(page: Any) -> bool:
    """tifffile returns samples as they are stored, except where an image codec converts them."""
    kind = tifffile.PHOTOMETRIC
    if page.photometric == kind.YCBCR:
        return page.compression not in tifffile.TIFF.IMAGE_COMPRESSIONS
    return page.photometric in (kind.PALETTE, kind.SEPARATED, kind.CIELAB)


def _check_intact(series: Any, path: Path) -> None:
    for page in (page for level in series.levels for page in level.pages):
        if page is None or np.add(page.dataoffsets, page.databytecounts).max() > (
            page.parent.filehandle.size
        ):
            raise EndingError(f"{path} is cut short. Copy or export it again.")
    page = series.keyframe
    if math.prod(page.chunks) / page.samplesperpixel > _MAX_SEGMENT_PX:
        raise EndingError(
            f"{path} stores over {_MAX_SEGMENT_PX:,} pixels in one piece. Save it as a tiled TIFF."
        )
    if len(page.dataoffsets) < math.prod(page.chunked):
        raise EndingError(f"{path} claims more pixels than it holds. Its header is damaged.")


def _lazy(path: Path, series: int, level: int, dtype: np.dtype) -> Any:
    import zarr

    store = tifffile.imread(path, aszarr=True, series=series, level=level, fillvalue=white(dtype))
    return zarr.open(store, mode="r")


def _axes(series: Any) -> str:
    """Colour may be stored as samples, as channels, or as three unnamed grey pages."""
    lengths = dict(zip(series.axes, series.shape, strict=True))
    colour = next((axis for axis in "SCQI" if lengths.get(axis, 1) > 1), "C")
    return "".join("C" if a == colour else a if a in "YX" else "-" for a in series.axes)


def _pixel_size(tiff: tifffile.TiffFile, page: Any) -> Calibration | None:
    if tiff.ome_metadata:
        of_this_size = f"[@SizeX='{page.imagewidth}'][@SizeY='{page.imagelength}']"
        pixels = ElementTree.fromstring(tiff.ome_metadata).find(".//{*}Pixels" + of_this_size)
        if pixels is not None and "PhysicalSizeX" in pixels.attrib:
            x = float(pixels.attrib["PhysicalSizeX"])
            y = float(pixels.get("PhysicalSizeY", x))
            unit = pixels.get("PhysicalSizeXUnit", "µm")
            return Calibration.of(x, y, unit, "the OME metadata")
    x, y = page.resolution
    unit = {2: "inch", 3: "cm", 4: "mm", 5: "um"}.get(page.resolutionunit, "")
    unit = (tiff.imagej_metadata or {}).get("unit", unit)
    return Calibration.of(1 / x, 1 / y, unit, "the TIFF resolution") if x and y else None
