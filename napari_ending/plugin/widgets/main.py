"""The plugin's widget: the image, the classes and Learn, above a tab for each stage of the work."""

import logging
from collections.abc import Iterator
from pathlib import Path
from weakref import WeakKeyDictionary

from napari import Viewer
from napari.qt import get_qapp
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QScrollArea

from napari_ending.core.project.project import Project
from napari_ending.plugin.canvas.canvas import Canvas
from napari_ending.plugin.canvas.density_layer import DensityLayer
from napari_ending.plugin.canvas.left_out_layer import LeftOutLayer
from napari_ending.plugin.main_thread import favour_the_window
from napari_ending.plugin.state.app import App
from napari_ending.plugin.state.pen import Tool
from napari_ending.plugin.widgets.asking import AskTab
from napari_ending.plugin.widgets.banner import Banner
from napari_ending.plugin.widgets.changes import ChangesTab
from napari_ending.plugin.widgets.classes import ClassesPanel
from napari_ending.plugin.widgets.decision import Decision
from napari_ending.plugin.widgets.deep import DeepTab
from napari_ending.plugin.widgets.drawing import DrawTab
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
from napari_ending.plugin.widgets.stages import Stages
from napari_ending.plugin.widgets.subtype_offer import SubtypeOfferPanel

_left_open: WeakKeyDictionary[object, Path] = WeakKeyDictionary()
"""By window, the project of a widget that was closed, for the next one to carry on with."""


class EndingWidget(QScrollArea):
    """The panel. It owns the state and the canvas."""

    def __init__(self, viewer: Viewer, app: App) -> None:
        super().__init__()
        self._viewer, self.app = viewer, app
        self.canvas = Canvas(viewer, app, lambda: main_window(self))
        self.density = DensityLayer(self.canvas.image_view, app.density)
        self.left_out = LeftOutLayer(self.canvas.image_view, app.quality)
        self.banner = Banner(app)
        self._release = _Release(app, self.canvas, self.banner.log_handler)
        self.destroyed.connect(self._release.run)
        get_qapp().aboutToQuit.connect(self._release.run)

        self.body = Panel(app)
        self.body.column.setContentsMargins(4, 2, 4, 2)
        self.setWidget(self.body)
        self.setWidgetResizable(True)
        self.setFrameShape(QScrollArea.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)

    def build(self) -> Iterator[bool]:
        """Fill the panel. Qt is slow to style widgets, so this pauses after each part."""
        app = self.app
        yield from self._add_upper_part()
        yield from self._add_stages()
        self.body.column.addWidget(self.banner.notice)  # Last, so that it moves no button.
        bind_keys(self.body)
        self.gallery = GalleryDock(app, self._viewer.window)
        app.learning.learnt.connect(self._show_changes)
        yield True
        folder = _left_open.pop(self._viewer.window, None)
        if folder and folder.exists():  # An unnamed project without labels is cleared away.
            with app.opened.notices.reporting():
                app.opened.switch_to(Project(folder))
        self.canvas.adoption.adopt_present()

    @property
    def idle(self) -> bool:
        """Whether all work is done, and on the canvas."""
        return self.app.opened.jobs.idle and self.canvas.idle and not self.density.steps.busy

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

    def _add_upper_part(self) -> Iterator[bool]:
        app = self.app
        self.project = ProjectBar(app)
        self.images = ImagesPanel(app, self.canvas.regions.start_drawing, self.canvas.image_view)
        yield True
        self.classes, self.learning = ClassesPanel(app), LearningPanel(app)
        self.subtype_offer = SubtypeOfferPanel(app)  # Below Learn, which must not move.
        parts = self.images, self.classes, self.learning, self.subtype_offer
        for panel in (self.project, self.banner, *parts):
            yield True
            if panel in (self.images, self.classes):
                self.body.column.addSpacing(6)
            self.body.column.addWidget(panel)
            panel.ensurePolished()

    def _add_stages(self) -> Iterator[bool]:
        app, draw_region = self.app, self.canvas.regions.start_drawing
        self.stages = Stages()
        self.body.column.addWidget(self.stages, 1)
        self.ask, self.draw, self.deep = AskTab(app), DrawTab(app, draw_region), DeepTab(app)
        yield True
        self.changes, self.scores, self.history = ChangesTab(app), ScoresTab(app), HistoryTab(app)
        yield True
        self.results, self.export = ResultsTab(app, draw_region), ExportTab(app)
        self.decision = Decision(app)
        for stage, page, title in (
            ("Teach", self.ask, "Ask"),
            ("Teach", self.draw, "Draw"),
            ("Teach", self.deep, "Deep step"),
            ("Review", self.changes, "Changes"),
            ("Review", self.scores, "Scores"),
            ("Review", self.history, "History"),
            ("Count", self.results, ""),
            ("Export", self.export, ""),
        ):
            yield True
            self.stages.add_page(stage, page, title)
        self.stages.add_corner("Review", self.decision)

    def _show_changes(self) -> None:
        if not (self.scores.isVisible() or self.results.isVisible()):
            self.stages.open(self.changes)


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
