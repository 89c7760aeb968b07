"""The project that is open, and the ways of changing to another."""

import shutil
from pathlib import Path

from psygnal import Signal

from napari_ending.core.model.file import load_model
from napari_ending.core.model.model import Model
from napari_ending.core.project import recent_projects
from napari_ending.core.project.project import Project
from napari_ending.core.runtime.progress import Progress
from napari_ending.plugin.state.jobs import Jobs
from napari_ending.plugin.state.lanes import Post
from napari_ending.plugin.state.notices import Notices


class OpenProject:
    """The root of the state. Other parts reach the project, jobs and notices through it."""

    project_changed = Signal()
    model_changed = Signal()
    """Another version is current, or the model's classes were edited."""
    classes_changed = Signal()
    """The list of classes differs, whether or not the model does."""
    labels_changed = Signal()

    def __init__(self, post: Post) -> None:
        self.notices = Notices()
        self.jobs = Jobs(post, self.notices.report, lambda: self.project.model.network)
        recent_projects.clear_unused()
        self.project = Project(recent_projects.new_unnamed_folder(), load_model())
        self.model_changed.connect(self.classes_changed.emit)

    def new_project(self, model: Model | None = None) -> None:
        self.jobs.require_free()
        self.switch_to(Project(recent_projects.new_unnamed_folder(), model or load_model()))

    def open_project(self, folder: Path) -> None:
        """In the background, since it reads models and may migrate the project."""

        def work(progress: Progress) -> None:
            progress("Opening the project", 0)
            project = Project(folder)
            try:
                version = project.versions.current
                for number in (version.parent or version.number, version.number):
                    project.versions.model(number)
                progress("Opening the project", 1)  # The last chance to cancel.
            except BaseException:
                project.close()
                raise
            self.jobs.post(lambda: arrive(project))  # A late Cancel would drop a job's result.

        def arrive(project: Project) -> None:
            if not self.project.is_open:
                project.close()
                return
            with self.notices.reporting():
                self.switch_to(project)

        if folder.absolute() != self.project.folder:
            self.jobs.start(work, lambda _: None)

    def save_project_as(self, folder: Path) -> None:
        """An unnamed project moves there. A named one is copied, and work goes on in the copy."""
        self.jobs.require_free()
        old = self.project.folder
        self.switch_to(self.project.copy_to(folder))
        if recent_projects.is_unnamed(old):
            shutil.rmtree(old, ignore_errors=True)

    def close(self) -> None:
        self.jobs.close()
        self.project.close()

    def switch_to(self, project: Project) -> None:
        self.jobs.cancel_all()
        self.project.close()
        self.project = project
        recent_projects.clear_unused()
        recent_projects.remember(project.folder)
        self.project_changed.emit()
        self.model_changed.emit()
        self.labels_changed.emit()
