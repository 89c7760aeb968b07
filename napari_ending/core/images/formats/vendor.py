"""Scanners' own formats (SVS, NDPI, MRXS, SCN, DICOM and others), through OpenSlide."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import openslide

from napari_ending.core.images.level import Pixels
from napari_ending.core.images.pixel_size import recorded_pixel_size
from napari_ending.core.images.slide import Slide, slide_from_arrays


class _OpenSlideLevel:
    """One level as a lazy (rows, columns, RGBA) array. Unscanned areas are transparent."""

    def __init__(self, slide: openslide.OpenSlide, level: int) -> None:
        self._slide, self._level = slide, level
        self.shape = (*slide.level_dimensions[level][::-1], 4)

    def __getitem__(self, key: tuple[slice, slice, slice]) -> Pixels:
        rows, columns = (range(side)[part] for side, part in zip(self.shape, key[:2], strict=False))
        shrink = self._slide.level_downsamples[self._level]
        corner = round(columns.start * shrink), round(rows.start * shrink)
        size = max(columns.stop - columns.start, 0), max(rows.stop - rows.start, 0)
        region = self._slide.read_region(corner, self._level, size)
        return np.asarray(region)[:: rows.step, :: columns.step]


def is_vendor_slide(path: Path) -> bool:
    return openslide.OpenSlide.detect_format(path) not in (None, "generic-tiff")


def open_vendor_slide(path: Path) -> Slide:
    slide = openslide.OpenSlide(path)
    header = slide.properties
    x, y = (float(header.get(f"openslide.mpp-{axis}", 0)) for axis in "xy")
    left, top = (int(header.get(f"openslide.bounds-{axis}", 0)) for axis in "xy")
    levels = [_OpenSlideLevel(slide, level) for level in range(slide.level_count)]
    size = recorded_pixel_size(x, y, "um", "the scanner's header")
    return replace(slide_from_arrays(levels, "YXC", path.name, size), scanned_origin=(left, top))
