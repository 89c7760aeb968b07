"""A table of plain text, for counts and cases. Only the rows on screen cost any time."""

from collections.abc import Collection, Sequence
from typing import Any

from qtpy.QtCore import QAbstractTableModel, Qt
from qtpy.QtWidgets import QTableView

from napari_ending.plugin.widgets.parts import plain_tip

_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
_Role = Qt.ItemDataRole
_MARGINS_PX = 20


class TextTable(QTableView):
    """The columns of `figures` are set to the right."""

    def __init__(self, titles: Sequence[str], figures: Collection[int] = ()) -> None:
        super().__init__()
        self._cells = _Cells(titles, figures, self)
        self.setModel(self._cells)
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.setWordWrap(False)
        self.setStyleSheet("QTableView::item, QHeaderView::section { padding: 1px 4px }")
        self.horizontalHeader().setHighlightSections(False)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().lineSpacing() + 6)

    @property
    def rows(self) -> Sequence[Sequence[str]]:
        return self._cells.rows

    def fill(self, rows: Sequence[Sequence[str]]) -> None:
        """The selection stays, unless the number of rows changes."""
        if len(rows) == len(self.rows):
            self._cells.rows = rows
            self.viewport().update()
        else:
            self._cells.beginResetModel()
            self._cells.rows = rows
            self._cells.endResetModel()

    def fit_column(self, column: int) -> None:
        """To its longest text. Qt's own fitting asks for every role of every cell."""
        longest = max((row[column] for row in self.rows), key=len, default="")
        needed = self.fontMetrics().horizontalAdvance(longest) + _MARGINS_PX
        self.setColumnWidth(column, max(needed, self.horizontalHeader().sectionSizeHint(column)))


class _Cells(QAbstractTableModel):
    def __init__(self, titles: Sequence[str], figures: Collection[int], table: TextTable) -> None:
        super().__init__(table)
        self._titles, self._figures = titles, figures
        self.rows: Sequence[Sequence[str]] = []

    def rowCount(self, parent: Any = None) -> int:
        return len(self.rows)

    def columnCount(self, parent: Any = None) -> int:
        return len(self._titles)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> str | None:
        is_title = role == _Role.DisplayRole and orientation == Qt.Orientation.Horizontal
        return self._titles[section] if is_title else None

    def data(self, index: Any, role: int = 0) -> Any:
        match role:
            case _Role.DisplayRole:
                return self.rows[index.row()][index.column()]
            case _Role.TextAlignmentRole if index.column() in self._figures:
                return _RIGHT
            case _Role.ToolTipRole if index.column() not in self._figures:
                text = self.rows[index.row()][index.column()]
                return plain_tip(text) if text else None
        return None
