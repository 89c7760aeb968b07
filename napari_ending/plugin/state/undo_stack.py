"""Undo and redo, for labels and regions on any image."""

from collections.abc import Mapping

from napari_ending.core.project.project import Change
from napari_ending.plugin.state.image_list import ImageList
from napari_ending.plugin.state.open_project import OpenProject

Action = Mapping[int, Change]
"""By image."""


class UndoStack:
    """The actions that can be undone, and those that can be redone."""

    def __init__(self, opened: OpenProject, image_list: ImageList) -> None:
        self._opened, self._image_list = opened, image_list
        self._done: list[Action] = []
        self._undone: list[Action] = []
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
        self._reverse(self._done, self._undone, "Undid")

    def redo(self) -> None:
        self._reverse(self._undone, self._done, "Redid")

    def _reverse(self, source: list[Action], target: list[Action], verb: str) -> None:
        if not source:
            return
        project = self._opened.project
        action = {image: change.inverse() for image, change in source[-1].items()}
        with project.transaction():
            for image, change in action.items():
                project.apply(image, change, rejecting=source is self._undone)
        source.pop()
        target.append(action)
        self._announce(action)
        if {*action} != {self._image_list.entry and self._image_list.entry.id}:
            names = [entry.name for entry in project.images.all() if entry.id in action]
            where = names[0] if len(names) == 1 else f"{len(action)} images"
            self._opened.notices.tell(f"{verb} a change on {where}.")

    def _announce(self, action: Action) -> None:
        if any(change.added_regions or change.removed_regions for change in action.values()):
            self._image_list.regions_changed.emit()
        self._opened.labels_changed.emit()  # A fully labelled region is something to learn too.

    def _forget(self) -> None:
        self._done, self._undone = [], []
