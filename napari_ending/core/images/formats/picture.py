"""PNG, JPEG and their like, and TIFF in colours other than RGB, read whole by Pillow."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from napari_ending.core.images.formats.whole import WholeImage
from napari_ending.core.images.limits import MAX_PICTURE_PX, NotColour, check_sides, stack_error
from napari_ending.core.images.pixel_size import Calibration
from napari_ending.core.images.slide import Slide, slide_from_arrays
from napari_ending.core.runtime.errors import EndingError

_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "JPEG2000", "GIF", "PPM", "AVIF")
"""Whatever the file is called, no other decoder is tried: that of EPS runs a program."""
_PNG_DEPTH_BYTE = 24
_BAND_PX = 4_000_000


def open_picture(path: Path, page: int = 0, calibration: Calibration | None = None) -> Slide:
    """`page` and `calibration` are for a TIFF, whose own reader knows them."""
    with _opened(path, page) as image:
        check_sides(*image.size, path.name)
        if Image.getmodebase(image.mode) == "L":
            raise NotColour.because(path.name, "is greyscale")
        # A camera's JPEG (MPO) may carry previews after the photograph.
        if image.format not in ("TIFF", "MPO") and getattr(image, "is_animated", False):
            raise stack_error(path.name)
        x, y = image.info.get("dpi", (0, 0))
        if x and y and not calibration:
            calibration = Calibration.of(1 / x, 1 / y, "inch", "the file's resolution")
        # Not `image.getexif`, which decodes a whole PNG to look for tags after its pixels.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
    pixels = WholeImage(lambda: _decode(path, page))
    slide = slide_from_arrays([pixels], "YXC", path.name, calibration)
    return replace(slide, orientation=orientation if orientation in range(1, 9) else 1)


@contextmanager
def _opened(path: Path, page: int) -> Iterator[Image.Image]:
    too_large = EndingError(
        f"{path} has too many pixels to read in one piece. Save it as a tiled RGB TIFF."
    )
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(path, formats=_FORMATS) as image,
        ):
            image.seek(page)
            if image.width * image.height > MAX_PICTURE_PX:
                raise too_large
            yield image
    except Image.DecompressionBombError as error:
        raise too_large from error


def _decode(path: Path, page: int) -> np.ndarray:
    with _opened(path, page) as image:
        if image.format == "PNG" and (data := path.read_bytes())[_PNG_DEPTH_BYTE] == 16:
            import imagecodecs

            return imagecodecs.png_decode(data)  # Pillow would keep only the high bytes.
        if image.format == "JPEG2000" and image.mode in ("RGB", "RGBA"):
            import imagecodecs

            return imagecodecs.jpeg2k_decode(path.read_bytes())  # Pillow turns 16-bit white black.
        if image.format == "TIFF":
            _load_as_stored(image)
        return _as_array(image, "RGBA" if image.has_transparency_data else "RGB")


def _as_array(image: Image.Image, colour: str) -> np.ndarray:
    """A large one goes a band at a time, or it would be in memory four times over."""
    rows = _BAND_PX // image.width
    if image.height <= rows:
        return np.asarray(image if image.mode == colour else image.convert(colour))
    pixels = np.empty((image.height, image.width, len(colour)), np.uint8)
    for top in range(0, image.height, rows):
        band = image.crop((0, top, image.width, min(top + rows, image.height)))
        pixels[top : top + rows] = _as_array(band, colour)
    return pixels


def _load_as_stored(tiff: Image.Image) -> None:
    """Pillow turns a TIFF, and no other format, by its orientation tag. This turns it back."""
    turn = tiff.getexif().get(ExifTags.Base.Orientation, 1)
    tiff.load()
    tiff.getexif()[ExifTags.Base.Orientation] = {6: 8, 8: 6}.get(turn, turn)
    ImageOps.exif_transpose(tiff, in_place=True)
