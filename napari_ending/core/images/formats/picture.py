"""PNG, JPEG and BMP, and TIFF in colours other than RGB, read whole by Pillow."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from napari_ending.core.images.formats.whole import WholeImage
from napari_ending.core.images.pixel_size import Calibration
from napari_ending.core.images.slide import Slide, slide_from_arrays
from napari_ending.core.runtime.errors import EndingError

_PNG_DEPTH_BYTE = 24


def open_picture(path: Path) -> Slide:
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            with Image.open(path) as image:
                x, y = image.info.get("dpi", (0, 0))
                orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
            pixels = WholeImage(lambda: _decode(path))
    except Image.DecompressionBombError as error:
        raise EndingError(
            f"{path} has too many pixels to read in one piece. Save it as a tiled RGB TIFF."
        ) from error
    size = Calibration.of(1 / x, 1 / y, "inch", "the file's resolution") if x and y else None
    slide = slide_from_arrays([pixels], "YXC"[: len(pixels.shape)], path.name, size)
    return replace(slide, orientation=orientation if orientation in range(1, 9) else 1)


def _decode(path: Path) -> np.ndarray:
    with Image.open(path) as image:
        if image.format == "PNG" and (data := path.read_bytes())[_PNG_DEPTH_BYTE] == 16:
            import imagecodecs

            return imagecodecs.png_decode(data)  # Pillow would keep only the high bytes.
        if image.format == "TIFF":
            _load_as_stored(image)
        colour = "RGBA" if image.has_transparency_data else "RGB"
        return np.asarray(image.convert("L" if Image.getmodebase(image.mode) == "L" else colour))


def _load_as_stored(tiff: Image.Image) -> None:
    """Pillow turns a TIFF, and no other format, by its orientation tag. This turns it back."""
    turn = tiff.getexif().get(ExifTags.Base.Orientation, 1)
    tiff.load()
    tiff.getexif()[ExifTags.Base.Orientation] = {6: 8, 8: 6}.get(turn, turn)
    ImageOps.exif_transpose(tiff, in_place=True)
