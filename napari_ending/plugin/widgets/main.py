"""The plugin's widget. It reads from top to bottom in the order of the work."""

import logging
from pathlib import Path
from weakref import WeakKeyDictionary

from napari import Viewer
from napari.qt import get_qapp
from qtpy.QtCore import QEvent, QSize, Qt
from qtpy.QtWidgets import QScrollArea, QSizePolicy, QTabWidget

from napari_ending.plugin.canvas.canvas import Canvas
from napari_ending.plugin.canvas.density_layer import DensityLayer
from napari_ending.plugin.canvas.left_out_layer import LeftOutLayer
from napari_ending.plugin.graphics_driver import keep_triton_from_mesa
from napari_ending.plugin.main_thread import Mailbox, favour_the_window
from napari_ending.plugin.state.app import App
from napari_ending.plugin.state.pen import Tool
from napari_ending.plugin.widgets.asking import AskTab
from napari_ending.plugin.widgets.banner import Banner
from napari_ending.plugin.widgets.changes import ChangesTab
from napari_ending.plugin.widgets.classes import ClassesPanel
from napari_ending.plugin.widgets.deep import DeepPage
from napari_ending.plugin.widgets.exporting import ExportTab
from napari_ending.plugin.widgets.gallery import GalleryDock
from napari_ending.plugin.widgets.history import HistoryTab
from napari_ending.plugin.widgets.images import ImagesPanel
from napari_ending.plugin.widgets.keys import bind_keys
from napari_ending.plugin.widgets.learning import LearningPanel
from napari_ending.plugin.widgets.parts import Panel, main_window
from napari_ending.plugin.widgets.project_bar import ProjectBar
from napari_ending.plugin.widgets.results import ResultsTab
from napari_ending.plugin.widgets.scores import ScoresTab
from napari_ending.plugin.widgets.subtype_offer import SubtypeOfferPanel

_WIDTH_PX = 340

_left_open: WeakKeyDictionary[object, Path] = WeakKeyDictionary()
"""By window, the project of a widget that was closed, for the next one to carry on with."""


class EndingWidget(QScrollArea):
    """The panel that napari docks. It owns the state and the canvas."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        keep_triton_from_mesa()
        # napari hands plugins a proxy, whose layers would not be identical to our references.
        self._viewer: Viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        self.app = app = App(Mailbox().post)
        self.canvas = Canvas(self._viewer, app, lambda: main_window(self))
        self.density = DensityLayer(self.canvas.image_view, app.density)
        self.left_out = LeftOutLayer(self.canvas.image_view, app.quality)
        self._lay_out()
        bind_keys(self.body)
        self.gallery = GalleryDock(app, self._viewer.window)
        app.learning.learnt.connect(self._show_changes)

        self._release = _Release(app, self.canvas, self.banner.log_handler)
        self.destroyed.connect(self._release.run)
        get_qapp().aboutToQuit.connect(self._release.run)
        folder = _left_open.pop(self._viewer.window, None)
        if folder and folder.exists():  # An unnamed project without labels is cleared away.
            with app.opened.notices.reporting():
                app.opened.open_project(folder)
        self.canvas.adoption.adopt_present()

    def sizeHint(self) -> QSize:
        return QSize(_WIDTH_PX, 600)

    def event(self, event: QEvent) -> bool:
        # napari closes a plugin's dock by taking the widget out of it.
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.shut_down()
        return super().event(event)

    def shut_down(self) -> None:
        if not self._release.done:
            self.app.gallery.close()
            self.results.window_by_case.hide()
            self.density.clear()
            self.left_out.clear()
            self.canvas.close()
            if self.app.opened.project.images.all():
                _left_open[self._viewer.window] = self.app.opened.project.folder
            self._release.run()

    def _lay_out(self) -> None:
        app = self.app
        self.project, self.banner = ProjectBar(app), Banner(app)
        self.images = ImagesPanel(app, self.canvas.regions.start_drawing, self.canvas.image_view)
        self.classes, self.learning = ClassesPanel(app), LearningPanel(app)
        self.ask, self.changes, self.scores = AskTab(app), ChangesTab(app), ScoresTab(app)
        self.history, self.export = HistoryTab(app), ExportTab(app)
        self.tabs = _Tabs()
        self.tabs.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.tabs.setStyleSheet("QTabBar::tab { padding: 3px 4px; min-width: 0 }")
        self.results = ResultsTab(app, self.canvas.regions.start_drawing)
        for name, tab in {
            "Ask": self.ask,
            "Changes": self.changes,
            "Scores": self.scores,
            "Results": self.results,
            "History": self.history,
            "Export": self.export,
        }.items():
            tab.column.setContentsMargins(2, 4, 2, 2)
            self.tabs.addTab(tab, name)

        self.body = Panel(app)
        self.body.column.setContentsMargins(4, 2, 4, 2)
        for panel in (self.project, self.banner, self.images, self.classes, self.learning):
            self.body.column.addWidget(panel)
        self.subtype_offer = SubtypeOfferPanel(app)  # Below Learn, which must not move.
        self.body.column.addWidget(self.subtype_offer)
        self.deep = DeepPage(app, self.canvas.regions.start_drawing)
        for page in (self.tabs, self.deep):
            self.body.column.addWidget(page, 1)
            page.setMinimumHeight(170)
            page.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.deep.hide()
        self.learning.deep.toggled.connect(self.tabs.setHidden)
        self.learning.deep.toggled.connect(self.deep.setVisible)
        self.body.column.addWidget(self.banner.notice)  # Last, so that it moves no button.
        self.setWidget(self.body)
        self.setWidgetResizable(True)
        self.setFrameShape(QScrollArea.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMinimumWidth(_WIDTH_PX)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)

    def _show_changes(self) -> None:
        self.learning.deep.setChecked(False)
        if self.tabs.currentWidget() not in (self.scores, self.results):
            self.tabs.setCurrentWidget(self.changes)


class _Tabs(QTabWidget):
    """Tabs that take whatever height is left."""

    def hasHeightForWidth(self) -> bool:
        """Or the panel would scroll to give the tallest tab all the room that it would like."""
        return False


class _Release:
    """Frees the project and the threads, once. It outlives the widget, so it touches none."""

    def __init__(self, app: App, canvas: Canvas, log_handler: logging.Handler) -> None:
        self.done = False
        self._app, self._canvas, self._log_handler = app, canvas, log_handler
        self._restore_interpreter = favour_the_window()
        logging.getLogger("napari_ending.core").addHandler(log_handler)

    def run(self) -> None:
        if not self.done:
            self.done = True
            logging.getLogger("napari_ending.core").removeHandler(self._log_handler)
            self._canvas.detach()
            self._app.pen.tool = Tool.CLICK  # Quietly, since the panels may be gone.
            self._app.opened.close()
            self._restore_interpreter()
