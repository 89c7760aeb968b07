"""The Changes tab: ways to see before and after, and the from/to table."""

from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QComboBox, QHeaderView, QTableWidget, QTableWidgetItem

from napari_ending.core.review.changes import Comparison, Kind
from napari_ending.core.review.transitions import Transitions
from napari_ending.plugin.state.app import App
from napari_ending.plugin.state.comparing import Mode
from napari_ending.plugin.widgets.parts import Panel, plain_label, plain_tip

_TINTS = {
    Kind.REFINED: "#2fb344",
    Kind.TAKEN: "#1f8fff",
    Kind.MOVED: "#ff9500",
    Kind.GAINED: "#9a7fe0",
    Kind.LOST: "#9a7fe0",
}
_WORDS = {
    Kind.REFINED: "changed subtype",
    Kind.TAKEN: "went to a new class",
    Kind.MOVED: "moved between old ones",
    Kind.GAINED: "gained",
    Kind.LOST: "lost",
}
_VIEWS = {
    Mode.BEFORE: ("Before", "Show the earlier model's classes (F)."),
    Mode.SIDE_BY_SIDE: ("Side by side", "Show both models at once."),
    Mode.CHANGED_ONLY: ("Changes", "Only the nuclei that changed; zoomed out, a heat map (C)."),
}


class ChangesTab(Panel):
    """The choice of versions and views, above the table of changes."""

    def __init__(self, app: App) -> None:
        super().__init__(app)
        self.before = QComboBox()
        self.before.setToolTip("The version that counts as before.")
        self.before.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.before.activated.connect(
            self.guarded(lambda: app.comparing.compare_with(self.before.currentData()))
        )
        self.views = {}
        for mode, (text, tip) in _VIEWS.items():
            self.views[mode] = self.button(text, tip, partial(app.comparing.toggle, mode))
            self.views[mode].setCheckable(True)
        self.row(self.before, *self.views.values())

        self.table = QTableWidget()
        self.table.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.table.setSelectionMode(QTableWidget.SelectionMode.NoSelection)
        self.table.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.table.setStyleSheet(
            "QHeaderView::section { padding: 0 2px } QTableView::item { padding: 0 }"
        )
        self.table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.table.verticalHeader().setMinimumSectionSize(18)
        self.table.verticalHeader().setDefaultSectionSize(19)
        self.table.verticalHeader().setMaximumWidth(105)
        self.table.cellClicked.connect(self._open_cell)
        self.summary = plain_label()
        self.column.addWidget(self.summary)
        self.column.addWidget(self.table, 1)
        self.forgetting = plain_label()
        self.column.addWidget(self.forgetting)
        self._axes: tuple[list[int], list[int]] = ([], [])

        app.comparing.modes_changed.connect(self._show_views)
        app.comparing.versions_changed.connect(self._show_versions)
        app.reviewing.counted.connect(self._show_counts)
        self._show_versions()
        self._show_counts()

    def _open_cell(self, row: int, column: int) -> None:
        self.app.reviewing.show_cell(self._axes[0][row], self._axes[1][column])

    def _show_views(self) -> None:
        for mode, button in self.views.items():
            button.setChecked(mode in self.app.comparing.modes)

    def _show_versions(self) -> None:
        comparing = self.app.comparing
        self.before.clear()
        for version in reversed(self.app.opened.project.versions.all()):
            self.before.addItem(f"From {version.name}", version.number)
        self.before.setCurrentIndex(self.before.findData(comparing.before.number))
        self._show_views()

    def _show_counts(self) -> None:
        transitions, forgetting = self.app.reviewing.transitions, self.app.reviewing.forgetting
        self.forgetting.setText(forgetting.summary if forgetting else "")
        self.forgetting.setVisible(forgetting is not None)
        if transitions is None:
            self.table.setRowCount(0)
            self.table.setColumnCount(0)
            waiting = self.app.comparing.has_before
            self.summary.setText("Counting…" if waiting else "What a step changes will show here.")
            return
        totals = transitions.totals()
        counts = [f"{totals[kind]:,} {words}" for kind, words in _WORDS.items() if totals[kind]]
        sentences = [f"{', '.join(counts) or 'Nothing changed'}.", transitions.coverage]
        self.summary.setText(
            " ".join([*filter(None, sentences), "Rows are before. Click a number."])
        )
        self._fill(transitions)

    def _fill(self, transitions: Transitions) -> None:
        comparison = transitions.comparison
        self._axes = rows, columns = transitions.axes()
        widest = self.table.fontMetrics().horizontalAdvance("0000")
        self.table.horizontalHeader().setMinimumSectionSize(widest + 13)
        self.table.setRowCount(len(rows))
        self.table.setColumnCount(len(columns))
        for column, after in enumerate(columns):
            title = QTableWidgetItem(_short_name(comparison, after)[:4])
            title.setToolTip(plain_tip(f"After: {comparison.name(after)}"))
            self.table.setHorizontalHeaderItem(column, title)
        for row, before in enumerate(rows):
            self.table.setVerticalHeaderItem(row, QTableWidgetItem(_short_name(comparison, before)))
            for column, after in enumerate(columns):
                count, kind = transitions.counts[before, after], comparison.kind(before, after)
                cell = QTableWidgetItem(_brief(count))
                cell.setTextAlignment(Qt.AlignmentFlag.AlignCenter)
                names = f"{comparison.name(before)} → {comparison.name(after)}"
                cell.setToolTip(plain_tip(f"{kind.value}: {names}, {count:,}"))
                if count and kind in _TINTS:
                    cell.setBackground(QColor(f"#70{_TINTS[kind][1:]}"))
                self.table.setItem(row, column, cell)


def _brief(count: int) -> str:
    """Short enough for a cell, whose tooltip has the exact count."""
    if count >= 999_500:
        return f"{count / 1e6:.1f}M"
    return f"{count / 1e3:.0f}k" if count >= 10_000 else str(count or "")


def _short_name(comparison: Comparison, channel: int) -> str:
    is_subtype = comparison.tree.depth[channel] > 0
    return comparison.tree.short_name(channel) if is_subtype else comparison.name(channel)
