"""Moving between model versions, and editing the current one's classes."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from psygnal import Signal

from napari_ending.core.model.class_edits import set_sensitivity
from napari_ending.core.model.file import load_model
from napari_ending.core.nuclei.classes import NucleusClass
from napari_ending.core.project.project import Project
from napari_ending.core.project.versions import Status
from napari_ending.plugin.state.open_project import OpenProject


class History:
    """Every change of model that is not learning."""

    edited = Signal()
    kept = Signal()

    def __init__(self, opened: OpenProject) -> None:
        self._opened = opened
        self._slid: tuple[Project, int] | None = None
        """The version that the last move of a slider made."""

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

    def mark_old(self, chosen: NucleusClass, is_old: bool) -> None:
        """Which layer it is drawn in, and which group it is scored in. No call changes."""
        with self._editing() as project:
            project.mark_class_old(chosen, is_old)

    def set_sensitivity(self, name: str, value: float) -> None:
        """Each move of a slider replaces the last one's version, while that is a draft."""
        self._opened.jobs.require_free()
        project, versions = self._opened.project, self._opened.project.versions
        last, wanted = versions.current, project.model.sensitivity | {name: value}
        is_replacing = self._slid == (project, last.number) and versions.is_draft(last.number)
        parent = last.parent if is_replacing and last.parent else last.number
        earlier = versions.model(parent)
        changes = {n: v for n, v in wanted.items() if v != earlier.sensitivity[n] or n == name}
        model = set_sensitivity(earlier, changes)
        with project.transaction():
            versions.keep(parent)
            new = versions.add(model, parent, Status.UNREVIEWED, last.redirects, last.labels_digest)
            if is_replacing:
                versions.drop_draft(last.number)
        self._slid = project, new.number
        self._opened.model_changed.emit()

    @contextmanager
    def _editing(self) -> Iterator[Project]:
        # A step in hand would otherwise be stored on top of a model that it never saw.
        self._opened.jobs.require_free()
        yield self._opened.project
        self._opened.model_changed.emit()
        self._opened.labels_changed.emit()
        self.edited.emit()
