"""The window of results by case: their table, their figure, and the cases themselves."""

from qtpy.QtCore import QRect, Qt
from qtpy.QtGui import QHideEvent, QPainter, QPaintEvent, QPixmap, QShowEvent
from qtpy.QtWidgets import QComboBox, QTabWidget, QVBoxLayout, QWidget

from napari_ending.core.counting.case_files import counted_classes
from napari_ending.core.counting.cases import TITLES
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.plurals import counted
from napari_ending.plugin.state.app import App
from napari_ending.plugin.widgets import dialogs
from napari_ending.plugin.widgets.cases import CasesPage
from napari_ending.plugin.widgets.check_button import CheckButton
from napari_ending.plugin.widgets.exporting import ask_for_report
from napari_ending.plugin.widgets.parts import Panel, main_window, plain_label
from napari_ending.plugin.widgets.text_table import TextTable

_UNCHECKED = (
    "These are the model's own counts, with its errors in them. Check the class before you "
    "compare cases."
)
_FIGURES = range(2, len(TITLES) - 1)
_CORRECTED = (6, 7)


class ResultsWindow(QWidget):
    """It lies over the canvas, so that the panel's progress bar and messages stay in sight."""

    def __init__(self, app: App, panel: QWidget) -> None:
        super().__init__(panel, Qt.WindowType.Dialog)
        self.setWindowTitle("Results by case")
        self._app, self._panel = app, panel
        self.page = ResultsPage(app)
        QVBoxLayout(self).addWidget(self.page)
        app.gallery.replaced.connect(self._make_way)
        app.checking.finished.connect(self._show_check)

    def appear(self) -> None:
        if self._app.gallery.is_blind:
            raise EndingError("Finish or close the check first, since results show the calls.")
        self._app.gallery.close()
        main = main_window(self._panel)
        window, canvas = main.geometry(), main.centralWidget()
        width = min(max(canvas.geometry().right() if canvas else 0, 640), 1100)
        self.setGeometry(window.x() + 2, window.y() + 40, width, min(window.height() - 60, 760))
        self.show()
        self.raise_()

    def showEvent(self, event: QShowEvent) -> None:
        self._app.results.want(True)

    def hideEvent(self, event: QHideEvent) -> None:
        self._app.results.want(False)

    def _make_way(self) -> None:
        if self._app.gallery.question_set and self.isVisible():
            self.hide()
            main_window(self._panel).activateWindow()

    def _show_check(self, name: str) -> None:
        self._app.results.choose(name)
        self.appear()


class ResultsPage(Panel):
    """It reads from left to right in the order of the work: count, check, save."""

    def __init__(self, app: App) -> None:
        super().__init__(app)
        self.choice = QComboBox(minimumContentsLength=18)
        self.choice.textActivated.connect(app.results.choose)
        self.count = self.button(
            "", "Run the whole project. After Cancel, this resumes.", app.counting.count_all
        )
        self.check = CheckButton(app)
        self.save = self.button(
            "Save table and figure…",
            "cases.csv, with every class, and this figure as SVG and PNG.",
            lambda: dialogs.folder(self, "A folder for the results", app.results.save),
        )
        self.report = self.button(
            "Report…", "A web page with methods, checks and results.", lambda: ask_for_report(self)
        )
        self.row(
            self.choice, self.count, self.check, plain_label(), self.save, self.report, stretch=3
        )
        self.finding = plain_label()
        self.finding.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.column.addWidget(self.finding)

        self.table = TextTable(TITLES, _FIGURES)
        self.table.setToolTip("Double-click a row to see its nuclei.")
        self.table.horizontalHeader().setStretchLastSection(True)
        self.table.activated.connect(self.guarded(self._show_nuclei))
        self.figure, self.cases, self.tabs = _Picture(), CasesPage(app), QTabWidget()
        self.tabs.addTab(self.table, "Table")
        self.tabs.addTab(self.figure, "Figure")
        self.tabs.addTab(self.cases, "Cases and groups")
        self.column.addWidget(self.tabs, 1)
        app.results.changed.connect(self._refresh)
        app.results.drawn.connect(self._show_figure)

    def _show_nuclei(self) -> None:
        if table := self.app.results.table:
            self.app.results.show_nuclei(table.rows[self.table.currentIndex().row()])

    def _refresh(self) -> None:
        table = self.app.results.table
        if table is None:
            return
        self.choice.clear()
        self.choice.addItems(counted_classes(table.cohort.snapshot.model)[:-1])
        self.choice.setCurrentText(table.name)
        self.count.setText(f"Count {counted(table.uncounted, 'image')}")
        self.count.setVisible(table.uncounted > 0)
        self.check.refresh(table.cohort)
        is_corrected = any(row.corrected for row in table.rows)
        advice = "Corrected counts are from a check of an earlier version."
        hint = " Double-click a row to see its nuclei."
        self.finding.setText(f"{table.check or (advice if is_corrected else _UNCHECKED + hint)}")
        self.table.fill([row.cells() for row in table.rows])
        for column in _CORRECTED:
            self.table.setColumnHidden(column, not is_corrected)
        for column in range(len(TITLES) - 1):  # Notes take what is left, and have tooltips.
            self.table.fit_column(column)
        self._show_figure()

    def _show_figure(self) -> None:
        self.figure.show_png(self.app.results.figure)


class _Picture(QWidget):
    """As large as fits, on white."""

    def __init__(self) -> None:
        super().__init__()
        self.pixmap = QPixmap()

    def show_png(self, data: bytes | None) -> None:
        self.pixmap = QPixmap()
        if data:
            self.pixmap.loadFromData(data)
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        place = QRect()
        place.setSize(self.pixmap.size().scaled(self.size(), Qt.AspectRatioMode.KeepAspectRatio))
        place.moveCenter(self.rect().center())
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), Qt.GlobalColor.white)
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.drawPixmap(place, self.pixmap)
