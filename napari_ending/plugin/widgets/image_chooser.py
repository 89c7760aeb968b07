"""The image list: it drops down with each image's picture, labels and quality."""

from collections import Counter
from typing import Any

from qtpy.QtCore import QRect, QSize, Qt
from qtpy.QtGui import QColor, QPainter
from qtpy.QtWidgets import QComboBox, QListView, QStyle, QStyledItemDelegate

from napari_ending.core.images.verdict import Grade
from napari_ending.core.project.images import ImageEntry
from napari_ending.core.runtime.plurals import counted
from napari_ending.plugin.canvas.qt_image import image_of
from napari_ending.plugin.state.app import App

_PICTURE_PX, _GAP_PX, _WIDTH_PX = 56, 4, 440
_ROWS_SHOWN = 8
_GRADE_COLOURS = {Grade.FINE: "#2fb344", Grade.DOUBTFUL: "#ff9500", Grade.UNUSABLE: "#e63c28"}


class ImageChooser(QComboBox):
    """Closed, it takes one row. Pictures and verdicts are fetched only for the rows on screen."""

    def __init__(self, app: App) -> None:
        super().__init__()
        self._app = app
        self._entries: list[ImageEntry] = []
        self._labels = Counter[int]()
        self.setToolTip("The project's images. Page Up and Page Down turn through them.")
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMaxVisibleItems(_ROWS_SHOWN)
        self.setStyleSheet("QComboBox { combobox-popup: 0 }")  # A list that scrolls, not a menu.
        view = QListView()
        view.setUniformItemSizes(True)
        view.setMinimumWidth(_WIDTH_PX)
        self.setView(view)
        self.setItemDelegate(_Row(self))

        self.activated.connect(lambda row: app.image_list.show(self._entries[row]))
        view.verticalScrollBar().valueChanged.connect(self._fetch_shown)
        app.previews.arrived.connect(self._repaint)
        app.image_list.changed.connect(self._refresh)
        self._refresh()

    def showPopup(self) -> None:
        self._labels = self._app.opened.project.labels.tally_by_image()
        super().showPopup()
        self._fetch_shown()

    def lines(self, row: int) -> list[str]:
        entry = self._entries[row]
        verdict = self._app.previews.verdict(entry)
        quality = f"Quality: {verdict.quality}" if verdict else "Quality: not yet known"
        return [self.itemText(row), counted(self._labels[entry.id], "label"), quality]

    def paint_row(self, painter: QPainter, cell: QRect, row: int) -> None:
        entry, previews, metrics = self._entries[row], self._app.previews, self.fontMetrics()
        square = QRect(cell.left() + _GAP_PX, cell.top() + _GAP_PX // 2, _PICTURE_PX, _PICTURE_PX)
        if (preview := previews.get(entry)) is not None:
            size = QSize(*preview.shape[1::-1])
            fitted = QRect(0, 0, 0, 0)
            fitted.setSize(size.scaled(square.size(), Qt.AspectRatioMode.KeepAspectRatio))
            fitted.moveCenter(square.center())
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.drawImage(fitted, image_of(preview))
        if verdict := previews.verdict(entry):
            stripe = QRect(square.right() + _GAP_PX, square.top(), 3, _PICTURE_PX)
            painter.fillRect(stripe, QColor(_GRADE_COLOURS[verdict.grade]))
        words = cell.adjusted(_PICTURE_PX + 4 * _GAP_PX, 0, -_GAP_PX, 0)
        elide = Qt.TextElideMode.ElideMiddle
        text = "\n".join(metrics.elidedText(line, elide, words.width()) for line in self.lines(row))
        painter.setPen(self.palette().text().color())
        painter.drawText(words, Qt.AlignmentFlag.AlignVCenter, text)

    def _fetch_shown(self) -> None:
        if self.view().isVisible():
            first = self.view().verticalScrollBar().value()
            shown = self._entries[first : first + _ROWS_SHOWN + 1]
            self._app.previews.want(shown)
            self._app.previews.judge(shown)

    def _repaint(self) -> None:
        self.view().viewport().update()

    def _refresh(self) -> None:
        shown = self._app.image_list.entry
        self._entries = entries = self._app.opened.project.images.all()
        self.clear()
        for number, entry in enumerate(entries, 1):
            self.addItem(f"{number}/{len(entries)}  {entry.name}", entry.id)
        self.setCurrentIndex(self.findData(shown and shown.id))


class _Row(QStyledItemDelegate):
    def __init__(self, chooser: ImageChooser) -> None:
        super().__init__(chooser)
        self._chooser = chooser

    def sizeHint(self, option: Any, index: Any) -> QSize:
        words_px = 3 * self._chooser.fontMetrics().lineSpacing()
        return QSize(_PICTURE_PX, max(_PICTURE_PX, words_px) + _GAP_PX)

    def paint(self, painter: QPainter, option: Any, index: Any) -> None:
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(option.rect, QColor(31, 143, 255, 90))
        self._chooser.paint_row(painter, option.rect, index.row())
