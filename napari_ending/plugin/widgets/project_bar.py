"""The project's name, and its menu."""

from functools import partial
from pathlib import Path

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QMenu
from superqt import QElidingLabel

from napari_ending.core.project import recent_projects
from napari_ending.core.runtime.devices import available_devices
from napari_ending.plugin.state.app import App
from napari_ending.plugin.widgets import dialogs
from napari_ending.plugin.widgets.keys import show_keys
from napari_ending.plugin.widgets.parts import Panel, plain_tip


class ProjectBar(Panel):
    """The first row of the panel."""

    def __init__(self, app: App) -> None:
        super().__init__(app)
        self.name = QElidingLabel()
        self.name.setTextFormat(Qt.TextFormat.PlainText)
        self.menu = self.menu_button("Project ▾", "Open, name or start a project.", self._fill)
        keys = self.button("Keys", "List the keys and mouse buttons.", lambda: show_keys(self))
        self.row(self.name, self.menu, keys, stretch=0)
        self.resume = self.button("", "Every click there was saved.", self._resume)
        self.column.addWidget(self.resume)
        app.image_list.changed.connect(self._refresh)
        self._refresh()

    def _others(self) -> list[Path]:
        return [
            folder
            for folder in recent_projects.latest_first()
            if folder != self.app.opened.project.folder
        ]

    def _resume(self) -> None:
        self.app.opened.open_project(self._others()[0])

    def _refresh(self) -> None:
        project = self.app.opened.project
        self.name.setText(recent_projects.title(project.folder))
        self.name.setToolTip(plain_tip(f"Every click is saved at once, in {project.folder}"))
        others = [] if project.images.all() else self._others()
        self.resume.setVisible(bool(others))
        if others:
            self.resume.setText(
                f"Continue {recent_projects.title(others[0])[:36]}".replace("&", "&&")
            )

    def _fill(self, menu: QMenu) -> None:
        opened = self.app.opened
        self.entry(menu, "New", opened.new_project)
        self.entry(
            menu, "Open…", lambda: dialogs.folder(self, "Open a project", opened.open_project)
        )
        recent = menu.addMenu("Open recent")
        for folder in self._others():
            self.entry(recent, recent_projects.title(folder), partial(opened.open_project, folder))
        self.entry(
            menu,
            "Save as…",
            lambda: dialogs.new_name(self, "Name the project's folder", "", opened.save_project_as),
        )
        menu.addSeparator()
        self.entry(
            menu,
            "Use another model…",
            lambda: dialogs.file(self, "Open a model", dialogs.MODELS, self.app.history.use_model),
        )
        devices = menu.addMenu("Run on")
        for name in available_devices():
            self.entry(devices, name.upper(), partial(opened.jobs.use_device, name))
        cache = opened.project.cache
        self.entry(menu, f"Clear the cache ({cache.size_bytes / 1e6:,.0f} MB)", cache.clear)
