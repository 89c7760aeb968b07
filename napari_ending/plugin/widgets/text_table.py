"""A table of plain text, for counts and cases."""

from collections.abc import Collection, Sequence

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QTableWidget, QTableWidgetItem

from napari_ending.plugin.widgets.parts import plain_tip

_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


class TextTable(QTableWidget):
    """The columns of `figures` are set to the right."""

    def __init__(self, titles: Sequence[str], figures: Collection[int] = ()) -> None:
        super().__init__(0, len(titles))
        self._figures = figures
        self.setHorizontalHeaderLabels(titles)
        self.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.setSelectionBehavior(QTableWidget.SelectionBehavior.SelectRows)
        self.setSelectionMode(QTableWidget.SelectionMode.SingleSelection)
        self.setWordWrap(False)
        self.setStyleSheet("QTableView::item, QHeaderView::section { padding: 1px 4px }")
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().lineSpacing() + 6)

    def fill(self, rows: Sequence[Sequence[str]]) -> None:
        """The selection stays where it was."""
        self.setRowCount(len(rows))
        for row, cells in enumerate(rows):
            for column, text in enumerate(cells):
                item = QTableWidgetItem(text)
                if column in self._figures:
                    item.setTextAlignment(_RIGHT)
                elif text:
                    item.setToolTip(plain_tip(text))
                self.setItem(row, column, item)
