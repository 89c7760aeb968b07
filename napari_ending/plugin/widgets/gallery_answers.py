"""The gallery's answer buttons, which do what its keys do."""

from collections.abc import Callable
from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QMenu, QPushButton, QWidget
from superqt import QFlowLayout

from napari_ending.core.nuclei.class_tree import tree_of
from napari_ending.core.nuclei.classes import RESERVED
from napari_ending.plugin.state.app import App
from napari_ending.plugin.widgets.parts import Panel, plain_tip, swatch

_LONGEST_NAME_PX = 130


class AnswerButtons(Panel):
    """One for each class that has a key, in rows that wrap. The others are in a menu."""

    def __init__(self, app: App) -> None:
        super().__init__(app)
        gallery = app.gallery
        self.before = self.button(
            "B Before was right", "Key B.", partial(gallery.side_with, "before")
        )
        self.after = self.button("A After is right", "Key A.", partial(gallery.side_with, "after"))
        self.other = self.menu_button("Other ▾", "The answers that have no key.", self._fill_other)
        self.skip = self.button("S Skip", "Key S.", lambda: gallery.select(gallery.index + 1))
        self.by_name: dict[str, QPushButton] = {}
        self._flow = QFlowLayout()
        self._flow.setContentsMargins(0, 0, 0, 0)
        self._flow.setHorizontalSpacing(4)
        self._flow.setVerticalSpacing(3)
        self.column.addLayout(self._flow)
        gallery.replaced.connect(self._lay_out)
        gallery.changed.connect(self._refresh)
        app.opened.classes_changed.connect(self._lay_out)

    def _lay_out(self) -> None:
        first = self.app.gallery.current
        if first is None:
            return
        while self._flow.takeAt(0):
            pass
        for button in self.by_name.values():
            button.hide()
            button.deleteLater()
        classes = (*RESERVED, *self.app.opened.project.classes)
        names, tree, self.by_name = [c.name for c in classes], tree_of(classes), {}
        for key in (*range(1, 10), 0):
            if name := self.app.labelling.class_for_key(key):
                channel = names.index(name)
                text = f"{key} {self._fitted(tree.short_name(channel))}"
                tip = plain_tip(f"{name} (key {key})")
                self.by_name[name] = self.button(text, tip, self._answer(name))
                self.by_name[name].setIcon(swatch(classes[channel].colour))

        has_sides = first.before != first.after and not self.app.gallery.is_blind
        sides: list[QWidget] = [self.before, self.after] if has_sides else []
        self.before.hide()
        self.after.hide()
        for widget in (*sides, *self.by_name.values(), self.other, self.skip):
            self._flow.addWidget(widget)
            widget.show()

    def _fitted(self, name: str) -> str:
        short = self.fontMetrics().elidedText(name, Qt.TextElideMode.ElideRight, _LONGEST_NAME_PX)
        return short.replace("&", "&&")

    def _answer(self, name: str) -> Callable[[], None]:
        return partial(self.app.gallery.answer, name)

    def _fill_other(self, menu: QMenu) -> None:
        for other in (*self.app.opened.project.classes, *RESERVED):
            if other.name not in self.by_name:
                self.entry(menu, other.name, self._answer(other.name))

    def _refresh(self) -> None:
        self.setEnabled(bool(self.app.gallery.selected))
