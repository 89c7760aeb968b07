"""Which two model versions are compared, and how the canvas shows them."""

from enum import Enum, auto
from pathlib import Path

from psygnal import Signal

from napari_ending.core.project.versions import Version
from napari_ending.core.review.changes import Comparison
from napari_ending.core.runtime.errors import EndingError
from napari_ending.plugin.state.open_project import OpenProject


class Mode(Enum):
    """A way of showing the comparison. Any of them can be on at once."""

    BEFORE = auto()
    CHANGED_ONLY = auto()
    SIDE_BY_SIDE = auto()


class Comparing:
    """The current version as "after", and an earlier one as "before"."""

    versions_changed = Signal()
    modes_changed = Signal()

    def __init__(self, opened: OpenProject) -> None:
        self._opened = opened
        self._current: tuple[Path, int] | None = None
        self.modes: set[Mode] = set()
        self._follow_current()
        opened.model_changed.connect(self._follow_current)

    @property
    def has_before(self) -> bool:
        return self.before.number != self.after.number

    @property
    def shows_before(self) -> bool:
        """On napari's own canvas. Side by side, that one always shows the current version."""
        return Mode.BEFORE in self.modes and Mode.SIDE_BY_SIDE not in self.modes

    def compare_with(self, number: int) -> None:
        project, versions = self._opened.project, self._opened.project.versions
        self.comparison = Comparison(versions.model(number), project.model, project.new_classes)
        self.before: Version = versions[number]
        self.after: Version = versions.current
        self.modes = self.modes - {Mode.BEFORE} if self.has_before else set()
        self.versions_changed.emit()

    def toggle(self, mode: Mode) -> None:
        if self.has_before:
            self.modes ^= {mode}
        self.modes_changed.emit()
        if not self.has_before:
            raise EndingError("There is no earlier model to compare with yet. Press Learn first.")

    def _follow_current(self) -> None:
        """A version that becomes current is compared with the one that it was built on."""
        project = self._opened.project
        version, previous = project.versions.current, self._current
        self._current = project.folder, version.number
        if self._current == previous:
            self.compare_with(self.before.number)
        else:
            self.compare_with(version.parent or version.number)
