"""Plain, ImageJ and OME TIFF, through tifffile: a file's pictures and their headers."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from napari_ending.core.images.formats.channels import Channel, Fourth, as_rgb
from napari_ending.core.images.formats.ome_xml import OmeImage, read_ome_xml
from napari_ending.core.images.formats.picture import open_picture
from napari_ending.core.images.formats.tiff_levels import check_intact, is_small, read_levels
from napari_ending.core.images.limits import check_series, check_shape, stack_error
from napari_ending.core.images.pixel_size import Calibration
from napari_ending.core.images.sections import Series, slide_of_sections
from napari_ending.core.images.slide import Slide, slide_from_arrays

_EXTRA_SAMPLES: dict[int, Fourth] = {0: "other", 1: "premultiplied", 2: "alpha"}


def open_tiff(path: Path) -> Slide:
    with tifffile.TiffFile(path) as tiff:
        described = read_ome_xml(tiff.ome_metadata, path.name) if tiff.ome_metadata else []
        check_series(len(tiff.pages), path.name)
        pictures = list(_pictures(tiff, described, path))
        return slide_of_sections(pictures, path.name, largest_first=True)


def _pictures(tiff: tifffile.TiffFile, described: list[OmeImage], path: Path) -> Iterator[Series]:
    # OME metadata may also list the images of other files.
    own = [series for series in tiff.series if series.keyframe.parent is tiff] or tiff.series
    for index, series in enumerate(tiff.series):
        image = _take_description(series, described)
        if not any(series is other for other in own):
            continue
        # In a file without metadata, tifffile takes any picture of half the size for a level.
        doubted = series.levels[:2] if series.kind == "generic" and is_small(series) else [series]
        for level, picture in enumerate(doubted):
            page = picture.keyframe
            if level and page.is_reduced:
                continue
            calibration = image.calibration or _resolution(tiff, page)
            channels = image.channels or _imagej_channels(tiff)
            name = image.name or picture.name or page.tags.valueof("PageName") or page.description
            opener = partial(_open, path, picture, (index, level), calibration, channels)
            yield Series(str(name), (page.imagewidth, page.imagelength), calibration, opener)


def _take_description(series: Any, described: list[OmeImage]) -> OmeImage:
    """Series are in the XML's order, but leave out the images whose files are missing."""
    size = series.keyframe.imagewidth, series.keyframe.imagelength
    for image in described:
        if image.size == size and image.name in ("", series.name):
            described.remove(image)
            return image
    return OmeImage()


def _open(
    path: Path,
    series: Any,
    place: tuple[int, int],
    calibration: Calibration | None,
    channels: tuple[Channel, ...],
) -> Slide:
    page, axes = series.keyframe, _axes(series)
    if _needs_converting(page):
        if len(series.pages) > 1:
            raise stack_error(path.name)
        return open_picture(path, page.index, calibration)
    has_extras = page.photometric == tifffile.PHOTOMETRIC.RGB and page.extrasamples
    fourth = _EXTRA_SAMPLES.get(page.extrasamples[0], "alpha") if has_extras else None
    if not has_extras and page.samplesperpixel == 4:
        fourth = "alpha"
    in_order = partial(as_rgb, axes=axes, channels=channels, fourth=fourth)
    check_shape(in_order(series).shape, axes, path.name)
    check_intact(series, path)
    arrays = [in_order(array) for array in read_levels(path, series, *place)]
    slide = slide_from_arrays(arrays, axes, path.name, calibration)
    return replace(slide, orientation=int(page.tags.valueof("Orientation", 1)))


def _needs_converting(page: Any) -> bool:
    """tifffile returns samples as they are stored, except where an image codec converts them."""
    kind = tifffile.PHOTOMETRIC
    if page.photometric == kind.YCBCR:
        return page.compression not in tifffile.TIFF.IMAGE_COMPRESSIONS
    return page.photometric in (kind.PALETTE, kind.SEPARATED, kind.CIELAB)


def _axes(series: Any) -> str:
    """Colour may be stored as samples, as channels, or as three unnamed grey pages."""
    lengths = dict(zip(series.axes, series.shape, strict=True))
    colour = next((axis for axis in "SCQI" if lengths.get(axis, 1) > 1), "C")
    return "".join("C" if a == colour else a if a in "YX" else "-" for a in series.axes)


def _imagej_channels(tiff: tifffile.TiffFile) -> tuple[Channel, ...]:
    """A channel's colour is the last entry of its look-up table."""
    metadata = tiff.imagej_metadata or {}
    colours = [
        tuple(table[:, -1].tolist()) for table in np.reshape(metadata.get("LUTs", []), (-1, 3, 256))
    ]
    pairs = itertools.zip_longest(metadata.get("Labels", []), colours)
    return tuple(Channel(name or "", colour or ()) for name, colour in pairs)


def _resolution(tiff: tifffile.TiffFile, page: Any) -> Calibration | None:
    x, y = page.resolution
    unit = {2: "inch", 3: "cm", 4: "mm", 5: "um"}.get(page.resolutionunit, "")
    unit = (tiff.imagej_metadata or {}).get("unit", unit)
    return Calibration.of(1 / x, 1 / y, unit, "the TIFF resolution") if x and y else None
