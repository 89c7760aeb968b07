"""Moving between model versions, and editing the current one's classes."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from psygnal import Signal

from napari_ending.core.model.file import load_model
from napari_ending.core.nuclei.classes import NucleusClass
from napari_ending.core.project.project import Project
from napari_ending.plugin.state.open_project import OpenProject


class History:
    """Every change of model that is not learning."""

    edited = Signal()
    kept = Signal()

    def __init__(self, opened: OpenProject) -> None:
        self._opened = opened

    def keep(self) -> None:
        versions = self._opened.project.versions
        versions.keep(versions.current.number)
        self.kept.emit()

    def go_to(self, number: int) -> None:
        with self._editing() as project:
            project.versions.keep(number)

    def discard(self) -> None:
        with self._editing() as project:
            project.versions.discard_current()
        self._opened.notices.tell("The step was discarded. Its labels are still here.")

    def use_model(self, path: Path) -> None:
        with self._editing() as project:
            project.use_model(load_model(path), path.name)

    def restyle_class(self, old: NucleusClass, name: str, colour: str) -> None:
        with self._editing() as project:
            project.restyle_class(old, name, colour)

    def retire_class(self, old: NucleusClass, into: NucleusClass | None = None) -> None:
        with self._editing() as project:
            project.retire_class(old, into)

    @contextmanager
    def _editing(self) -> Iterator[Project]:
        # A step in hand would otherwise be stored on top of a model that it never saw.
        self._opened.jobs.require_free()
        yield self._opened.project
        self._opened.model_changed.emit()
        self._opened.labels_changed.emit()
        self.edited.emit()
