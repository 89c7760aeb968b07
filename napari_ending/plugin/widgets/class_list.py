"""The list of classes: for each an eye, its key, its counts and its sensitivity."""

from collections.abc import Callable
from functools import cache, partial

from qtpy.QtCore import QEvent, QPointF, QSize, Qt
from qtpy.QtGui import QColor, QIcon, QMouseEvent, QPainter, QPainterPath, QPen, QPixmap
from qtpy.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem

from napari_ending.core.nuclei.channels import BACKGROUND, UNSEEN
from napari_ending.core.nuclei.class_tree import tree_of, with_subtypes
from napari_ending.core.nuclei.classes import RESERVED, NucleusClass
from napari_ending.plugin.state.app import App
from napari_ending.plugin.widgets.parts import plain_tip, swatch
from napari_ending.plugin.widgets.sensitivity_slider import SLIDER_STYLE, SensitivitySlider

NAME, KEY, LABELS, FOUND, SLIDER, EYE = range(6)

_FITTED = LABELS, FOUND, EYE
_ROWS_SHOWN = 7
_BRANCH = " └ "
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
_COLUMNS = {
    NAME: ("Class", "Choose a class, then click its nuclei. Right-click a class for more."),
    KEY: ("Key ", "The number key that chooses the class."),
    LABELS: ("Labels", "Yours, in the whole project."),
    FOUND: ("Found", "In this image or its regions, with subtypes, as an export counts them."),
    SLIDER: ("Sensitivity", "Left for fewer false calls, and right for fewer misses."),
    EYE: ("", "Show or hide the class. Double-click to show it alone."),
}


class ClassList(QTreeWidget):
    """A click on a row chooses the class, and one on its eye shows or hides it."""

    def __init__(self, app: App, guarded: Callable[[Callable[[], None]], Callable[[], None]]):
        super().__init__()
        self._app, self._guarded = app, guarded
        self.setColumnCount(len(_COLUMNS))
        for column, (title, tip) in _COLUMNS.items():
            self.headerItem().setText(column, title)
            self.headerItem().setToolTip(column, tip)
        self.setRootIsDecorated(False)
        self.setUniformRowHeights(True)
        self.setIconSize(QSize(14, 14))
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setStyleSheet(
            "QHeaderView::section { padding: 0; background: transparent; font-size: 8pt }"
            + SLIDER_STYLE
        )
        header = self.header()
        header.setStretchLastSection(False)
        header.setSectionsMovable(False)
        header.setMinimumSectionSize(18)
        header.moveSection(EYE, 0)
        # Qt's own fitting would measure every row again for each cell that changes.
        header.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        header.setSectionResizeMode(NAME, QHeaderView.ResizeMode.Stretch)
        for column in (KEY, SLIDER):  # Qt's own margins would take the room that names need.
            header.resizeSection(column, self.fontMetrics().horizontalAdvance(_COLUMNS[column][0]))
        self._eyes = {is_open: _eye(is_open) for is_open in (True, False)}
        self._swatch = cache(swatch)

        for signal in (
            *(app.opened.classes_changed, app.opened.labels_changed, app.labelling.active_changed),
            *(app.display.changed, app.image_counts.changed),
        ):
            signal.connect(self._refresh)
        self._refresh()

    def name_at(self, row: int) -> str:
        return self.model().index(row, NAME).data(Qt.ItemDataRole.UserRole)

    def slider(self, row: int) -> SensitivitySlider:
        slider = self.indexWidget(self.model().index(row, SLIDER))
        assert isinstance(slider, SensitivitySlider)
        return slider

    def mousePressEvent(self, event: QMouseEvent) -> None:
        index, display = self.indexAt(event.position().toPoint()), self._app.display
        if not index.isValid() or event.button() != Qt.MouseButton.LeftButton:
            return
        name = self.name_at(index.row())
        if index.column() != EYE:
            self._app.labelling.choose(name)
            return
        display.toggle(name)
        if event.type() == QEvent.Type.MouseButtonDblClick:  # That took back the first click.
            display.show_alone(name)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.mousePressEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        """Or a drag would highlight another row without choosing its class."""

    def _slide(self, row: int) -> None:
        try:
            self._app.history.set_sensitivity(self.name_at(row), self.slider(row).sensitivity)
        finally:
            self._refresh()

    def _refresh(self) -> None:
        app, project = self._app, self._app.opened.project
        rows, tally, sensitivity = self._rows(), project.labels.tally(), project.model.sensitivity
        # A count would tell the reader of a blind check what the model calls this image's nuclei.
        tallies = [] if app.gallery.is_blind else app.image_counts.tallies
        found = with_subtypes(tallies[0].counts) if tallies else {}
        self.headerItem().setText(FOUND, "Found" if app.image_counts.is_whole else "So far")
        # Rows are reused, since this runs inside the click that chose one.
        while self.topLevelItemCount() > len(rows):
            self.takeTopLevelItem(self.topLevelItemCount() - 1)
        self.clearSelection()
        for row, (c, title) in enumerate(rows):
            item, key = self.topLevelItem(row) or self._add_row(), app.labelling.key_of(c.name)
            is_learnt = c.name in sensitivity
            item.setData(NAME, Qt.ItemDataRole.UserRole, c.name)
            _set_icon(item, EYE, self._eyes[c.name not in app.display.hidden])
            _set_icon(item, NAME, self._swatch(c.colour))
            item.setText(NAME, title)
            item.setToolTip(NAME, plain_tip(c.name) + _COLUMNS[NAME][1])
            item.setText(KEY, "" if key is None else str(key))
            item.setText(LABELS, f"{tally[c.name]:,}")
            item.setText(FOUND, f"{found[c.name]:,}" if c.name in found else "")
            item.setText(SLIDER, "" if is_learnt or c in RESERVED else "to learn")
            self.slider(row).show_value(None if app.gallery.is_blind else sensitivity.get(c.name))
            if c.name == app.labelling.active:
                self.setCurrentItem(item)
        for column in _FITTED:
            self.resizeColumnToContents(column)
        rows_px = self.sizeHintForRow(0) * min(len(rows), _ROWS_SHOWN)
        self.setFixedHeight(self.header().sizeHint().height() + rows_px + 4)

    def _rows(self) -> list[tuple[NucleusClass, str]]:
        classes = tuple(self._app.opened.project.classes)
        tree = tree_of(classes)
        rows = [(classes[i], _BRANCH * tree.depth[i] + tree.short_name(i)) for i in tree.in_order()]
        return [*rows, *((RESERVED[i], RESERVED[i].name) for i in (BACKGROUND, UNSEEN))]

    def _add_row(self) -> QTreeWidgetItem:
        slider = SensitivitySlider()
        slider.moved.connect(self._guarded(partial(self._slide, self.topLevelItemCount())))
        item = QTreeWidgetItem(self)
        self.setItemWidget(item, SLIDER, slider)
        item.setTextAlignment(KEY, Qt.AlignmentFlag.AlignCenter)
        for column in (LABELS, FOUND):
            item.setTextAlignment(column, _RIGHT)
        for column, (_, tip) in _COLUMNS.items():
            item.setToolTip(column, tip)
        return item


def _set_icon(item: QTreeWidgetItem, column: int, icon: QIcon) -> None:
    """Qt passes over a text that is unchanged, but not an icon."""
    if item.icon(column).cacheKey() != icon.cacheKey():
        item.setIcon(column, icon)


def _eye(is_open: bool) -> QIcon:
    """In a grey that shows on napari's dark theme and on its light one."""
    pixmap, lids = QPixmap(56, 56), QPainterPath(QPointF(3, 28))
    pixmap.fill(Qt.GlobalColor.transparent)
    lids.quadTo(28, 58, 53, 28)
    with QPainter(pixmap) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QPen(QColor("#a0a4ac"), 5))
        if is_open:
            lids.quadTo(28, -2, 3, 28)
        painter.drawPath(lids)
        if is_open:
            painter.setBrush(painter.pen().color())
            painter.drawEllipse(QPointF(28, 28), 6, 6)
    return QIcon(pixmap)
