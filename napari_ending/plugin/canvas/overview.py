"""The whole image in small, with the part that is in view."""

from collections.abc import Callable

import numpy as np
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen
from qtpy.QtWidgets import QWidget

from napari_ending.core.images.level import Pixels
from napari_ending.plugin.canvas.qt_image import image_of

_LEAST_BOX_PX = 5


class Overview(QWidget):
    """A click or a drag on it moves the view."""

    def __init__(self, move_to: Callable[[float, float], None]) -> None:
        super().__init__()
        self._move_to, self._zoom = move_to, 1.0
        self._preview: Pixels | None = None
        self.box = QRectF()
        self.setToolTip("The whole image. Click to go to a place.")
        self.setCursor(Qt.CursorShape.CrossCursor)

    def show_view(
        self, preview: Pixels | None, size: tuple[int, int], corners: np.ndarray, side_px: int
    ) -> None:
        """`size` and the view's `corners` are in the image's pixels."""
        self._preview, self._zoom = preview, side_px / max(size)
        self.setFixedSize(*(max(round(side * self._zoom), 1) for side in size))
        low, high = (np.clip(end, 0, size) * self._zoom for end in (corners.min(0), corners.max(0)))
        extent = np.maximum(high - low, _LEAST_BOX_PX)
        self.box = QRectF(*((low + high - extent) / 2).tolist(), *extent.tolist())
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            if self._preview is None:
                painter.fillRect(self.rect(), QColor("lightgray"))
            else:
                painter.drawImage(self.rect(), image_of(self._preview))
            painter.setPen(QColor("black"))
            painter.drawRect(self.rect().adjusted(0, 0, -1, -1))
            for colour, width in (("black", 4), ("#ffc400", 2)):
                painter.setPen(QPen(QColor(colour), width))
                painter.drawRect(self.box)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._go(event.position())

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._go(event.position())

    def _go(self, point: QPointF) -> None:
        x, y = np.clip((point.x(), point.y()), 0, (self.width(), self.height())) / self._zoom
        self._move_to(float(x), float(y))
