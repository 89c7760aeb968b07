"""How the canvas shows the nuclei. None of it changes a result."""

from psygnal import Signal

from napari_ending.core.nuclei.class_tree import is_kind_of
from napari_ending.core.nuclei.classes import RESERVED
from napari_ending.plugin.state.gallery import Gallery
from napari_ending.plugin.state.open_project import OpenProject


class Display:
    """Which classes are shown, and whether as outlines or filled."""

    changed = Signal()
    peeked = Signal(bool)
    """The key that hides everything went down, or came up."""

    def __init__(self, opened: OpenProject, gallery: Gallery) -> None:
        self._opened = opened
        self.hidden: frozenset[str] = frozenset()
        self.is_filled = False
        self.has_overview = True
        opened.project_changed.connect(self.show_all)
        gallery.replaced.connect(self._announce)

    def toggle(self, name: str) -> None:
        self._hide(self.hidden ^ {name})

    def show_alone(self, name: str) -> None:
        """With its subtypes. If it is alone already, the others come back."""
        classes = (*RESERVED, *self._opened.project.classes)
        others = frozenset(c.name for c in classes if not is_kind_of(c.name, name))
        self._hide(frozenset() if others == self.hidden else others)

    def show_all(self) -> None:
        self._hide(frozenset())

    def toggle_fill(self) -> None:
        self.is_filled = not self.is_filled
        self._announce()

    def toggle_overview(self) -> None:
        self.has_overview = not self.has_overview
        self._announce()

    def peek(self, is_peeking: bool) -> None:
        self.peeked.emit(is_peeking)

    def _hide(self, names: frozenset[str]) -> None:
        self.hidden = names
        self._announce()

    def _announce(self) -> None:
        self.changed.emit()
