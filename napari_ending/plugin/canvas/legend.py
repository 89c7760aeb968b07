"""The key to a heat map."""

from qtpy.QtCore import QRect, Qt
from qtpy.QtGui import QColor, QPainter, QPaintEvent
from qtpy.QtWidgets import QWidget

from napari_ending.core.images.level import Pixels
from napari_ending.plugin.canvas.qt_image import image_of

_MARGIN_PX, _BAR_PX, _LEAST_WIDTH_PX = 6, 10, 150
_GROUND, _TISSUE = QColor("#202020"), QColor("#e8d0e0")


class Legend(QWidget):
    """A title, a bar of colours, and the values at its two ends."""

    def __init__(self) -> None:
        super().__init__()
        self.title, self.greatest = "", 0.0
        self._colours: Pixels | None = None

    def show_scale(self, title: str, colours: Pixels, greatest: float) -> None:
        """`colours` is (n, 4), for even steps from zero to `greatest`."""
        self.title, self._colours, self.greatest = title, colours, greatest
        metrics = self.fontMetrics()
        width = max(metrics.horizontalAdvance(title), _LEAST_WIDTH_PX)
        self.setFixedSize(width + 2 * _MARGIN_PX, 2 * metrics.height() + _BAR_PX + 2 * _MARGIN_PX)
        self.show()
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if self._colours is None:
            return
        inner = self.rect().adjusted(_MARGIN_PX, _MARGIN_PX - 2, -_MARGIN_PX, 2 - _MARGIN_PX)
        bar = QRect(inner.left(), (self.height() - _BAR_PX) // 2, inner.width(), _BAR_PX)
        bottom, number = Qt.AlignmentFlag.AlignBottom, f"{float(f'{self.greatest:.2g}'):,g}"
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), _GROUND)
            painter.fillRect(bar, _TISSUE)  # The colours are translucent.
            painter.drawImage(bar, image_of(self._colours[None]))
            painter.setPen(QColor("white"))
            painter.drawText(inner, Qt.AlignmentFlag.AlignTop, self.title)
            painter.drawText(inner, bottom, "0")
            painter.drawText(inner, bottom | Qt.AlignmentFlag.AlignRight, number)
