"""Undo and redo, for labels and regions on any image."""

from collections.abc import Callable, Mapping

from psygnal import Signal

from napari_ending.core.project.project import Change
from napari_ending.core.runtime.progress import Progress
from napari_ending.plugin.state.image_list import ImageList
from napari_ending.plugin.state.open_project import OpenProject

Action = Mapping[int, Change]
"""By image."""

_LABELS_AT_ONCE = 2000
"""An action with more would hold the window, and is reversed in the background."""


class UndoStack:
    """The actions that can be undone, and those that can be redone."""

    undone = Signal()

    def __init__(self, opened: OpenProject, image_list: ImageList) -> None:
        self._opened, self._image_list = opened, image_list
        self._done: list[Action] = []
        self._undone: list[Action] = []
        self._is_reversing = False
        opened.project_changed.connect(self._forget)

    @property
    def can_undo(self) -> bool:
        return bool(self._done)

    @property
    def can_redo(self) -> bool:
        return bool(self._undone)

    def record(self, action: Action) -> None:
        """Announce an action that is already stored."""
        self._done.append(action)
        self._undone.clear()
        self._announce(action)

    def undo(self) -> None:
        self._reverse(self._done, self._undone)

    def redo(self) -> None:
        self._reverse(self._undone, self._done)

    def _reverse(self, source: list[Action], target: list[Action]) -> None:
        if not source or self._is_reversing:
            return
        project, is_redo = self._opened.project, source is self._undone
        action = {image: change.inverse() for image, change in source[-1].items()}

        def finish() -> None:
            target.append(action)
            self._announce(action)
            self._say_where(action, "Redid" if is_redo else "Undid")
            if not is_redo:
                self.undone.emit()

        if sum(change.labels.size for change in action.values()) > _LABELS_AT_ONCE:
            self._reverse_in_background(source, action, finish)
            return
        with project.transaction():
            for image, change in action.items():
                project.apply(image, change, rejecting=is_redo)
        source.pop()
        finish()

    def _reverse_in_background(
        self, source: list[Action], action: Action, finish: Callable[[], None]
    ) -> None:
        project, jobs, is_redo = self._opened.project, self._opened.jobs, source is self._undone
        last, is_applied = source[-1], False

        def work(progress: Progress) -> None:
            nonlocal is_applied
            self._is_reversing = True
            try:
                project.apply_in_batches(action, is_redo, progress)
                is_applied = True
            finally:
                jobs.post(end)  # Posted, not returned: a late Cancel drops a job's result.

        def end() -> None:
            self._is_reversing = False
            if project.is_open and is_applied:
                source[:] = [other for other in source if other is not last]
                finish()
            elif project.is_open:  # The window may have drawn a part of it.
                self._announce(action)

        jobs.start(work, lambda _: None)

    def _say_where(self, action: Action, verb: str) -> None:
        if {*action} != {self._image_list.entry and self._image_list.entry.id}:
            entries = self._opened.project.images.all()
            names = [entry.name for entry in entries if entry.id in action]
            where = names[0] if len(names) == 1 else f"{len(action)} images"
            self._opened.notices.tell(f"{verb} a change on {where}.")

    def _announce(self, action: Action) -> None:
        if any(change.added_regions or change.removed_regions for change in action.values()):
            self._image_list.regions_changed.emit()
        self._opened.labels_changed.emit()  # A fully labelled region is something to learn too.

    def _forget(self) -> None:
        self._done, self._undone = [], []
