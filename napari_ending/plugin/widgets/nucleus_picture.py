"""Painting one nucleus of the gallery, with its marker and the words under it."""

from collections.abc import Mapping

from qtpy.QtCore import QPoint, QPointF, QRect, QRectF, Qt
from qtpy.QtGui import QColor, QPainter, QPaintEvent, QPen, QPolygonF, QResizeEvent
from qtpy.QtWidgets import QWidget

from napari_ending.core.review.crops import corner_marks
from napari_ending.plugin.canvas.qt_image import image_of
from napari_ending.plugin.state.gallery import Gallery
from napari_ending.plugin.state.gallery_pictures import Pictures
from napari_ending.plugin.state.questions import Question

_WAITING = QColor(128, 128, 128, 60)
_SCALE_BAR_UM = 10
_LARGEST_PX = 480


def paint_nucleus(painter: QPainter, square: QRect, question: Question, source: Pictures) -> None:
    rgb = source.get(question)
    if rgb is None:
        painter.fillRect(square, _WAITING)
        return
    painter.save()
    painter.setClipRect(square, Qt.ClipOperation.IntersectClip)
    painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
    painter.drawImage(square, image_of(rgb))
    zoom = square.width() / len(rgb)
    centre = QRectF(square).center()
    for corner in corner_marks(question.spot) * zoom:
        _edged_line(painter, [centre + QPointF(x, y) for x, y in corner.tolist()])
    painter.restore()


def words_under(question: Question, is_blind: bool) -> list[str]:
    """The answer or label, else the model's call, and then the caption."""
    if is_blind:
        return [f"✓ {question.answer}"] if question.answer else []
    caption = question.caption.splitlines()
    if len(caption) > 1 and not question.answer:
        return caption
    if name := question.answer or question.label:
        return [f"✓ {name}", *caption[-1:]]
    return [f"{question.call}?", *caption] if question.call else caption


def shortened(text: str, short_names: Mapping[str, str]) -> str:
    """With subtypes by their own names, since a parent's would fill the line."""
    for name, short in short_names.items():
        text = text.replace(name, short)
    return text


class CloseUp(QWidget):
    """The current nucleus, large and with its surroundings. It keeps itself square."""

    def __init__(self, gallery: Gallery) -> None:
        super().__init__()
        self._gallery = gallery
        gallery.moved.connect(self._redraw)
        gallery.close_ups.arrived.connect(self._redraw)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.setFixedWidth(min(self.height(), _LARGEST_PX))

    def paintEvent(self, event: QPaintEvent) -> None:
        question, source = self._gallery.current, self._gallery.close_ups
        if question is None:
            return
        side = min(self.width(), self.height())
        with QPainter(self) as painter:
            paint_nucleus(painter, QRect(0, 0, side, side), question, source)
            start, length = QPointF(8, side - 8), side * _SCALE_BAR_UM / source.side_um
            _edged_line(painter, [start, start + QPointF(length, 0)])
            _note(painter, QPoint(8, side - 16), f"{_SCALE_BAR_UM} µm")
            if not self._gallery.is_blind:
                sureness = "" if question.confidence is None else f"{question.confidence:.0%} sure"
                about = " · ".join(filter(None, [sureness, question.case]))
                for line, text in enumerate([about, *question.caption.splitlines()], 1):
                    _note(painter, QPoint(8, line * self.fontMetrics().height()), text)

    def _redraw(self) -> None:
        self.update()


def _note(painter: QPainter, start: QPoint, text: str) -> None:
    if text:
        box = painter.fontMetrics().boundingRect(text).translated(start)
        painter.fillRect(box.adjusted(-3, 0, 4, 0), QColor(0, 0, 0, 170))
        painter.setPen(QColor("white"))
        painter.drawText(start, text)


def _edged_line(painter: QPainter, points: list[QPointF]) -> None:
    """White on black, which shows on any tissue and is no class's colour."""
    for colour, width in ((QColor(0, 0, 0, 170), 3), (QColor("white"), 1)):
        painter.setPen(QPen(colour, width))
        painter.drawPolyline(QPolygonF(points))
