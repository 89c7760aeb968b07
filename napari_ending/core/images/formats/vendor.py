"""Scanners' own formats (SVS, NDPI, MRXS, SCN, DICOM and others), through OpenSlide."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import openslide

from napari_ending.core.images.level import Pixels
from napari_ending.core.images.pixel_size import Calibration
from napari_ending.core.images.slide import Slide, slide_from_arrays
from napari_ending.core.runtime.errors import EndingError


class _Reader:
    """After one error an OpenSlide handle fails on every call, so it is then replaced."""

    def __init__(self, path: Path) -> None:
        self._path, self.slide = path, openslide.OpenSlide(path)

    def read(self, corner: tuple[int, int], level: int, size: tuple[int, int]) -> Pixels:
        with suppress(openslide.OpenSlideError):
            return np.asarray(self.slide.read_region(corner, level, size))
        # The error may have been another thread's, so a handle that is not shared decides.
        fresh = self._reopened()
        try:
            pixels = np.asarray(fresh.read_region(corner, level, size))
        except openslide.OpenSlideError:
            self.slide = self._reopened()
            raise
        self.slide = fresh
        return pixels

    def _reopened(self) -> openslide.OpenSlide:
        try:
            return openslide.OpenSlide(self._path)
        except openslide.OpenSlideError as error:
            raise EndingError(f"{self._path} can no longer be read: {error}") from error


class _OpenSlideLevel:
    """One level as a lazy (rows, columns, RGBA) array. Unscanned areas are transparent."""

    def __init__(self, reader: _Reader, level: int) -> None:
        self._reader, self._level = reader, level
        self._shrink = reader.slide.level_downsamples[level]
        self.shape = (*reader.slide.level_dimensions[level][::-1], 4)

    def __getitem__(self, key: tuple[slice, slice, slice]) -> Pixels:
        rows, columns = (range(side)[part] for side, part in zip(self.shape, key[:2], strict=False))
        corner = round(columns.start * self._shrink), round(rows.start * self._shrink)
        size = max(columns.stop - columns.start, 0), max(rows.stop - rows.start, 0)
        return self._reader.read(corner, self._level, size)[:: rows.step, :: columns.step]


def is_vendor_slide(path: Path) -> bool:
    vendor = openslide.OpenSlide.detect_format(path)
    if vendor is None and path.suffix.lower() == ".mrxs":
        raise EndingError(
            f"{path} must end in lower-case .mrxs, and have beside it the folder {path.stem}, "
            "which holds Slidedat.ini and the pixels."
        )
    return vendor not in (None, "generic-tiff")


def open_vendor_slide(path: Path) -> Slide:
    reader = _Reader(path)
    header = reader.slide.properties
    x, y = (float(header.get(f"openslide.mpp-{axis}", 0)) for axis in "xy")
    left, top = (int(header.get(f"openslide.bounds-{axis}", 0)) for axis in "xy")
    levels = [_OpenSlideLevel(reader, level) for level in range(reader.slide.level_count)]
    size = Calibration.of(x, y, "um", "the scanner's header")
    return replace(slide_from_arrays(levels, "YXC", path.name, size), scanned_origin=(left, top))
