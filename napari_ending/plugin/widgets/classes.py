"""The classes, and all that can be done to one."""

from collections.abc import Callable
from functools import partial

from qtpy.QtCore import QPoint, Qt
from qtpy.QtWidgets import QLineEdit, QMenu

from napari_ending.core.nuclei.class_tree import SEPARATOR, is_kind_of
from napari_ending.core.nuclei.classes import (
    NucleusClass,
    checked_name,
)
from napari_ending.core.nuclei.spelling import look_alike
from napari_ending.plugin.state.app import App
from napari_ending.plugin.widgets import dialogs
from napari_ending.plugin.widgets.class_list import ClassList
from napari_ending.plugin.widgets.parts import Panel, heading


class ClassesPanel(Panel):
    """The class list, with the box that adds a class, and undo."""

    def __init__(self, app: App) -> None:
        super().__init__(app)
        self.new_name = QLineEdit()
        self.new_name.setPlaceholderText("New class")
        self.new_name.setToolTip("The name of a nucleus type to teach, such as neutrophil.")
        self.new_name.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.new_name.returnPressed.connect(self.guarded(self._add))
        self.add = self.button("Add", "Add a class of this name.", self._add)
        self.undo = self.button("↶", "Undo the last label or region (Ctrl+Z).", app.undo)
        self.redo = self.button("↷", "Redo (Ctrl+Shift+Z).", app.undo_stack.redo)
        self.row(heading("Classes"), self.new_name, self.add, self.undo, self.redo, stretch=1)

        self.list = ClassList(app, self.guarded)
        self.list.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.list.customContextMenuRequested.connect(self._show_menu)
        self.column.addWidget(self.list)

        for signal in (app.opened.labels_changed, app.gallery.changed, app.gallery.replaced):
            signal.connect(self._refresh)
        self._refresh()

    def menu_for(self, chosen: NucleusClass) -> QMenu:
        menu, history, project = QMenu(self), self.app.history, self.app.opened.project
        self.entry(menu, "Show it alone", partial(self.app.display.show_alone, chosen.name))
        if self.app.display.hidden:
            self.entry(menu, "Show every class", self.app.display.show_all)
        if project.model.sensitivity.get(chosen.name):
            reset = partial(history.set_sensitivity, chosen.name, 0)
            self.entry(menu, "Reset its sensitivity", reset)
        if chosen.name in project.new_classes:
            self.entry(menu, "Count it as an old class", partial(history.mark_old, chosen, True))
        elif chosen in project.model.classes and chosen.name not in project.model.base_classes:
            self.entry(menu, "Count it as a new class", partial(history.mark_old, chosen, False))
        menu.addSeparator()
        restyle = partial(history.restyle_class, chosen)
        rename = partial(self._rename, chosen)
        self.entry(menu, "Rename…", lambda: dialogs.text(self, "Name", chosen.name, rename))
        self.entry(
            menu,
            "Colour…",
            lambda: dialogs.colour(self, chosen.colour, partial(restyle, chosen.name)),
        )
        self.entry(
            menu,
            "Add a subtype…",
            lambda: dialogs.text(self, "Name", "", partial(self._add_subtype, chosen)),
        )
        parents = menu.addMenu("Make it a subtype of")
        for other in project.model.classes:
            if not is_kind_of(other.name, chosen.name) and not is_kind_of(chosen.name, other.name):
                self.entry(
                    parents, other.name, partial(self.app.make_subtype, chosen.name, other.name)
                )
        merge = menu.addMenu("Merge into")
        for other in project.model.classes:
            if other != chosen:
                self.entry(merge, other.name, partial(history.retire_class, chosen, other))
        self.entry(menu, "Remove", partial(self._remove, chosen))
        return menu

    def _add_subtype(self, parent: NucleusClass, name: str) -> None:
        self._unless_misspelt(
            f"{parent.name}{SEPARATOR}{checked_name(name)}", self.app.labelling.add_class
        )

    def _rename(self, chosen: NucleusClass, name: str) -> None:
        restyle = partial(self.app.history.restyle_class, chosen, colour=chosen.colour)
        self._unless_misspelt(name, restyle, renamed=chosen)

    def _unless_misspelt(
        self, name: str, use: Callable[[str], object], renamed: NucleusClass | None = None
    ) -> None:
        others = [c.name for c in self.app.opened.project.classes if c != renamed]
        if other := look_alike(checked_name(name), others):
            doubt = f'"{name}" looks like "{other}", and the two would split one kind of nucleus.'
            dialogs.confirm(self, f"{doubt} Use it anyway?", partial(use, name))
        else:
            use(name)

    def _remove(self, chosen: NucleusClass) -> None:
        self.app.history.retire_class(chosen)
        self.app.opened.notices.tell(f"Removed {chosen.name}. Add it again to get its labels back.")

    def _add(self) -> None:
        self._unless_misspelt(self.new_name.text(), self._add_typed)

    def _add_typed(self, name: str) -> None:
        self.app.labelling.add_class(name)
        self.new_name.clear()
        self.new_name.clearFocus()

    def _show_menu(self, position: QPoint) -> None:
        name = self.list.name_at(self.list.indexAt(position).row())
        for chosen in self.app.opened.project.classes:
            if chosen.name == name:
                menu = self.menu_for(chosen)
                menu.exec(self.list.viewport().mapToGlobal(position))
                menu.deleteLater()
                return

    def _refresh(self) -> None:
        self.undo.setEnabled(self.app.can_undo)
        self.redo.setEnabled(self.app.undo_stack.can_redo and not self.app.gallery.is_blind)
