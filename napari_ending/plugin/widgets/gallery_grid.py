"""The gallery's grid. It paints only what is on screen, so a set may be of any size."""

from itertools import groupby
from typing import Any

from qtpy.QtCore import QEvent, QItemSelection, QItemSelectionModel, QRect, QSize, Qt, Signal
from qtpy.QtGui import QColor, QHelpEvent, QPainter, QResizeEvent, QStandardItemModel
from qtpy.QtWidgets import QListView, QStyle, QStyledItemDelegate, QToolTip

from napari_ending.core.nuclei.class_tree import tree_of
from napari_ending.core.nuclei.classes import RESERVED
from napari_ending.plugin.canvas.painting import is_dark
from napari_ending.plugin.state.app import App
from napari_ending.plugin.widgets.nucleus_picture import paint_nucleus, shortened, words_under
from napari_ending.plugin.widgets.parts import plain_tip

USUAL_PX = 96
"""A picture's side at which a 40x scan shows pixel for pixel."""

_FRAME_PX = 3
_SELECTED = QColor("#ffc400")
_Flag = QItemSelectionModel.SelectionFlag


class GalleryGrid(QListView):
    """Shows the gallery's questions, and shares its selection."""

    scrolled = Signal()
    """Other pictures have come into view."""

    def __init__(self, app: App) -> None:
        super().__init__()
        self._app, self._gallery = app, app.gallery
        self._wanted_px, self._lines, self._is_following = USUAL_PX, 1, False
        self._rows = QStandardItemModel(0, 1, self)
        self.setModel(self._rows)
        self.setItemDelegate(_Cell(self))
        self.setFlow(QListView.Flow.LeftToRight)
        self.setWrapping(True)
        self.setUniformItemSizes(True)
        self.setAutoScroll(False)
        self.setSelectionMode(QListView.SelectionMode.ExtendedSelection)
        self.setSelectionRectVisible(True)
        self.setEditTriggers(QListView.EditTrigger.NoEditTriggers)
        self.setResizeMode(QListView.ResizeMode.Adjust)
        self.setVerticalScrollMode(QListView.ScrollMode.ScrollPerPixel)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setStyleSheet("QListView { background: transparent; border: 0; font-size: 8pt }")
        self.setMinimumSize(USUAL_PX, USUAL_PX)

        self.selectionModel().selectionChanged.connect(self._share_selection)
        self.verticalScrollBar().valueChanged.connect(self._report_view)
        self._gallery.replaced.connect(self._fill)
        self._gallery.changed.connect(self._follow_selection)
        self._gallery.moved.connect(self._scroll_to_current)
        self._gallery.thumbnails.arrived.connect(self._report_view)
        app.opened.classes_changed.connect(self._read_classes)
        self._read_classes()

    def set_picture_size(self, side_px: int) -> None:
        self._wanted_px = side_px
        self._fit_cells()
        self._scroll_to_current()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit_cells()

    def selectionChanged(self, selected: QItemSelection, deselected: QItemSelection) -> None:
        """Qt would work out where each of the rows is, in order to repaint only those."""
        self.viewport().update()

    def viewportEvent(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and (row := self.indexAt(event.pos()).row()) >= 0:
            words = words_under(self._gallery.questions[row], self._gallery.is_blind)
            QToolTip.showText(event.globalPos(), "".join(map(plain_tip, words)), self)
            return True
        return super().viewportEvent(event)

    def paint_cell(self, painter: QPainter, cell: QRect, row: int, is_selected: bool) -> None:
        question, metrics = self._gallery.questions[row], self.fontMetrics()
        side = cell.width() - 2 * _FRAME_PX
        if is_selected:
            painter.fillRect(QRect(cell.topLeft(), QSize(cell.width(), cell.width())), _SELECTED)
        square = QRect(cell.left() + _FRAME_PX, cell.top() + _FRAME_PX, side, side)
        paint_nucleus(painter, square, question, self._gallery.thumbnails)

        line = QRect(square.left(), cell.top() + cell.width(), side, metrics.height())
        for words in words_under(question, self._gallery.is_blind)[: self._lines]:
            painter.setPen(self.palette().text().color())
            if colour := self._colours.get(words.removeprefix("✓ ")) if "✓" in words else None:
                painter.fillRect(line, colour)
                rgb = colour.red(), colour.green(), colour.blue()
                painter.setPen(QColor("white" if is_dark(rgb) else "black"))
            short = shortened(words, self._short_names)
            text = metrics.elidedText(short, Qt.TextElideMode.ElideRight, side)
            painter.drawText(line, Qt.AlignmentFlag.AlignCenter, text)
            line.translate(0, metrics.height())

    def _fill(self) -> None:
        has_captions = any(question.caption for question in self._gallery.questions)
        self._lines = 2 if has_captions and not self._gallery.is_blind else 1
        self._is_following = True
        self._rows.clear()
        self._rows.setColumnCount(1)
        self._rows.setRowCount(len(self._gallery.questions))
        self._is_following = False
        self._fit_cells()

    def _fit_cells(self) -> None:
        """Cells near the wanted size that fill the width, and of which a whole row fits."""
        words_px = self._lines * self.fontMetrics().height() + 2
        width = max(self.viewport().width() - 1, 1)
        tallest = max(self.viewport().height() - words_px, 1)
        self._columns = max(round(width / (self._wanted_px + 2 * _FRAME_PX)), -(-width // tallest))
        side = width // self._columns
        self.setGridSize(QSize(side, side + words_px))
        self.doItemsLayout()
        self.verticalScrollBar().setSingleStep(side // 3)
        self._report_view()

    def _report_view(self) -> None:
        top, pitch = self.verticalScrollBar().value(), self.gridSize().height()
        if pitch <= 0 or not self.isVisible():
            return
        bottom, columns = top + self.viewport().height(), self._columns
        shown = range(top // pitch * columns, -(-bottom // pitch) * columns)
        whole = range(-(-top // pitch) * columns, bottom // pitch * columns)
        self._gallery.show_rows(shown, whole)
        self.viewport().update()
        self.scrolled.emit()

    def _share_selection(self) -> None:
        if not self._is_following:
            spans = self.selectionModel().selection().toList()
            rows = {row for span in spans for row in range(span.top(), span.bottom() + 1)}
            self._is_following = True
            self._gallery.select(self.currentIndex().row(), rows)
            self._is_following = False

    def _follow_selection(self) -> None:
        self.viewport().update()
        if self._is_following:
            return
        selection, index = QItemSelection(), self._rows.index
        for _, run in groupby(enumerate(self._gallery.selected), lambda pair: pair[1] - pair[0]):
            rows = [row for _, row in run]
            selection.select(index(rows[0], 0), index(rows[-1], 0))
        self._is_following = True
        self.selectionModel().setCurrentIndex(index(self._gallery.index, 0), _Flag.NoUpdate)
        self.selectionModel().select(selection, _Flag.ClearAndSelect)
        self._is_following = False

    def _scroll_to_current(self) -> None:
        """By a whole screenful, so that the pictures do not shift with each row of answers."""
        current = self._rows.index(self._gallery.index, 0)
        if self._is_following:  # The user's own move, which must not pull the picture away.
            self.scrollTo(current)
        elif not self.viewport().rect().contains(self.visualRect(current)):
            self.scrollTo(current, QListView.ScrollHint.PositionAtTop)
        self._report_view()

    def _read_classes(self) -> None:
        classes = (*RESERVED, *self._app.opened.project.classes)
        tree = tree_of(classes)
        self._colours = {c.name: QColor(c.colour) for c in classes}
        deepest_first = reversed(tree.in_order())
        self._short_names = {classes[i].name: tree.short_name(i) for i in deepest_first}
        self.viewport().update()


class _Cell(QStyledItemDelegate):
    def __init__(self, grid: GalleryGrid) -> None:
        super().__init__(grid)
        self._grid = grid

    def sizeHint(self, option: Any, index: Any) -> QSize:
        return self._grid.gridSize()

    def paint(self, painter: QPainter, option: Any, index: Any) -> None:
        is_selected = bool(option.state & QStyle.StateFlag.State_Selected)
        self._grid.paint_cell(painter, option.rect, index.row(), is_selected)
