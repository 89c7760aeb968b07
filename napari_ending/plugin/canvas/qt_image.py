"""NumPy pixels as Qt paints them."""

from qtpy.QtGui import QImage

from napari_ending.core.images.level import Pixels

_FORMATS = {3: QImage.Format.Format_RGB888, 4: QImage.Format.Format_RGBA8888}


def image_of(pixels: Pixels) -> QImage:
    height, width, depth = pixels.shape
    return QImage(pixels.tobytes(), width, height, depth * width, _FORMATS[depth]).copy()
