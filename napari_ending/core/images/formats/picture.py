"""PNG, JPEG and BMP, read whole by Pillow."""

from pathlib import Path

import numpy as np
from PIL import Image

from napari_ending.core.images.formats.whole import WholeImage
from napari_ending.core.images.pixel_size import recorded_pixel_size
from napari_ending.core.images.slide import Slide, slide_from_arrays


def open_picture(path: Path) -> Slide:
    with Image.open(path) as image:
        x, y = image.info.get("dpi", (0, 0))
    size = recorded_pixel_size(1 / x, 1 / y, "inch", "the file's resolution") if x and y else None
    pixels = WholeImage(lambda: _decode(path))
    return slide_from_arrays([pixels], "YXC"[: len(pixels.shape)], path.name, size)


def _decode(path: Path) -> np.ndarray:
    with Image.open(path) as image:
        colour = "RGBA" if image.has_transparency_data else "RGB"
        return np.asarray(image.convert("L" if Image.getmodebase(image.mode) == "L" else colour))
