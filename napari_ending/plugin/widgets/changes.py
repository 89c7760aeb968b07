"""The Changes tab: ways to see before and after, and the table of what became what."""

from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QCheckBox, QComboBox, QHeaderView, QTableWidget, QTableWidgetItem

from napari_ending.core.review.changes import Kind
from napari_ending.core.review.transitions import Transitions
from napari_ending.core.runtime.plurals import counted
from napari_ending.plugin.state.app import App
from napari_ending.plugin.state.comparing import Mode
from napari_ending.plugin.widgets.parts import Panel, plain_label, plain_tip, swatch

_TINTS = {
    Kind.REFINED: "#2fb344",
    Kind.TAKEN: "#1f8fff",
    Kind.MOVED: "#ff9500",
    Kind.GAINED: "#9a7fe0",
    Kind.LOST: "#9a7fe0",
}
_TITLES = ("Before", "After", "Nuclei")
_COUNT = 2
_VIEWS = {
    Mode.BEFORE: ("Before", "Show the earlier model's classes (F)."),
    Mode.SIDE_BY_SIDE: ("Side by side", "Show both models at once."),
    Mode.CHANGED_ONLY: (
        "Only changed",
        "Only the nuclei that changed; zoomed out, a heat map (C).",
    ),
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
        row = self.row(self.before, *self.views.values(), stretch=0)
        row.setStyleSheet("QPushButton { padding-left: 3px; padding-right: 3px }")

        self.table = QTableWidget(0, len(_TITLES))
        self.table.setHorizontalHeaderLabels(_TITLES)
        self.table.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.table.setSelectionMode(QTableWidget.SelectionMode.NoSelection)
        self.table.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.table.setShowGrid(False)
        self.table.setWordWrap(False)
        self.table.setStyleSheet(
            "QHeaderView::section { padding: 0 4px } QTableView::item { padding: 0 }"
        )
        header = self.table.horizontalHeader()
        header.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        # Qt's own fitting would measure every row again for each cell that is filled.
        header.setSectionResizeMode(_COUNT, QHeaderView.ResizeMode.Fixed)
        header.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        self.table.verticalHeader().hide()
        self.table.verticalHeader().setMinimumSectionSize(18)
        self.table.verticalHeader().setDefaultSectionSize(19)
        self.table.cellClicked.connect(lambda row, _: app.reviewing.show_cell(*self.cells[row]))
        self.summary = plain_label()
        self.this_image = QCheckBox("This image")
        self.this_image.setToolTip("Count only the image that is on screen.")
        self.this_image.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.this_image.toggled.connect(app.reviewing.limit_to_open_image)
        self.row(self.summary, self.this_image, stretch=0)
        self.column.addWidget(self.table, 1)
        self.forgetting = plain_label()
        self.column.addWidget(self.forgetting)
        self.cells: list[tuple[int, int]] = []
        """The channels, before and after, of each row."""

        app.comparing.modes_changed.connect(self._show_views)
        app.comparing.versions_changed.connect(self._show_versions)
        app.reviewing.counted.connect(self._show_counts)
        app.reviewing.measured.connect(self._show_forgetting)
        self._show_versions()
        self._show_counts()

    def _show_views(self) -> None:
        for mode, button in self.views.items():
            button.setChecked(mode in self.app.comparing.modes)

    def _show_versions(self) -> None:
        comparing = self.app.comparing
        self.before.clear()
        for version in reversed(self.app.opened.project.versions.all()):
            self.before.addItem(f"vs {version.name}", version.number)
        self.before.setCurrentIndex(self.before.findData(comparing.before.number))
        self._show_views()

    def _show_forgetting(self) -> None:
        forgetting = self.app.reviewing.forgetting
        self.forgetting.setText(forgetting.summary if forgetting else "")
        self.forgetting.setVisible(forgetting is not None)

    def _show_counts(self) -> None:
        transitions = self.app.reviewing.transitions
        self._show_forgetting()
        if transitions is None:
            self.table.setRowCount(0)
            waiting = self.app.comparing.has_before
            self.summary.setText("Counting…" if waiting else "What a step changes will show here.")
            return
        total = int(transitions.counts.sum())
        changed = total - int(transitions.counts.trace())
        so_far = " found so far" if transitions.tiles_counted < transitions.tiles_in_all else ""
        unusable = counted(len(transitions.unusable), "unusable image")
        more = f"Left out: {unusable}." if transitions.unusable else "Click a row to see them."
        self.summary.setText(f"{changed:,} of {total:,}{so_far} changed. {more}")
        self.summary.setToolTip(transitions.coverage)
        self._fill(transitions)

    def _fill(self, transitions: Transitions) -> None:
        comparison, self.cells = transitions.comparison, transitions.cells()
        swatches = [swatch(channel.colour) for channel in comparison.channels]
        self.table.setRowCount(len(self.cells))
        for row, cell in enumerate(self.cells):
            kind, count = comparison.kind(*cell), QTableWidgetItem(f"{transitions.counts[cell]:,}")
            count.setTextAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
            if kind in _TINTS:
                count.setBackground(QColor(f"#70{_TINTS[kind][1:]}"))
            names = [QTableWidgetItem(swatches[c], comparison.tree.short_name(c)) for c in cell]
            tip = plain_tip(f"{kind.value}: {' → '.join(map(comparison.name, cell))}")
            for column, item in enumerate([*names, count]):
                item.setToolTip(tip)
                self.table.setItem(row, column, item)
        self.table.resizeColumnToContents(_COUNT)
