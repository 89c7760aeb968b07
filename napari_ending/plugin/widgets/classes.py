"""Step 2 of the panel: the classes, their keys and their tally of labels."""

from functools import partial

from qtpy.QtCore import QPoint, Qt
from qtpy.QtWidgets import QHeaderView, QLineEdit, QMenu, QTreeWidget, QTreeWidgetItem

from napari_ending.core.nuclei.channels import BACKGROUND, UNSEEN
from napari_ending.core.nuclei.class_tree import SEPARATOR, is_kind_of, tree_of
from napari_ending.core.nuclei.classes import (
    NOT_A_NUCLEUS,
    RESERVED,
    UNCLASSIFIED,
    NucleusClass,
    checked_name,
)
from napari_ending.core.runtime.plurals import counted
from napari_ending.plugin.state.app import App
from napari_ending.plugin.widgets import dialogs
from napari_ending.plugin.widgets.parts import Panel, heading, swatch

_ROWS_SHOWN = 7
_BRANCH = "  └ "
_NAME, _KEY, _TALLY = range(3)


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
        self.row(heading("2 Label"), self.new_name, self.add, self.undo, self.redo, stretch=1)

        self.list = QTreeWidget()
        self.list.setToolTip(
            "Choose a class, then click its nuclei.\nRight-click a class to give it a subtype, "
            "or to rename, recolour, merge or remove it."
        )
        self.list.setColumnCount(3)
        self.list.setHeaderHidden(True)
        self.list.setRootIsDecorated(False)
        self.list.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.list.header().setStretchLastSection(False)
        self.list.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.list.header().setSectionResizeMode(_NAME, QHeaderView.ResizeMode.Stretch)
        self.list.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.list.customContextMenuRequested.connect(self._show_menu)
        self.list.itemPressed.connect(self._choose)
        self.column.addWidget(self.list)

        for signal in (
            app.opened.classes_changed,
            app.opened.labels_changed,
            app.labelling.active_changed,
        ):
            signal.connect(self._refresh)
        self._refresh()

    def menu_for(self, chosen: NucleusClass) -> QMenu:
        menu, history, project = QMenu(self), self.app.history, self.app.opened.project
        restyle = partial(history.restyle_class, chosen)
        self.entry(
            menu,
            "Rename…",
            lambda: dialogs.text(
                self, "Name", chosen.name, lambda name: restyle(name, chosen.colour)
            ),
        )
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
        self.app.labelling.add_class(f"{parent.name}{SEPARATOR}{checked_name(name)}")

    def _remove(self, chosen: NucleusClass) -> None:
        self.app.history.retire_class(chosen)
        self.app.opened.notices.tell(f"Removed {chosen.name}. Add it again to get its labels back.")

    def _add(self) -> None:
        self.app.labelling.add_class(self.new_name.text())
        self.new_name.clear()
        self.new_name.clearFocus()

    def _choose(self, item: QTreeWidgetItem) -> None:
        self.app.labelling.choose(item.data(_NAME, Qt.ItemDataRole.UserRole))

    def _show_menu(self, position: QPoint) -> None:
        name = self.list.indexAt(position).siblingAtColumn(_NAME).data(Qt.ItemDataRole.UserRole)
        for chosen in self.app.opened.project.classes:
            if chosen.name == name:
                menu = self.menu_for(chosen)
                menu.exec(self.list.viewport().mapToGlobal(position))
                menu.deleteLater()
                return

    def _refresh(self) -> None:
        project, labelling = self.app.opened.project, self.app.labelling
        tally, known = project.labels.tally(), [*project.model.classes, *RESERVED]
        classes = project.classes
        tree = tree_of(tuple(classes))
        keyed: list[tuple[int | None, NucleusClass, str]] = [
            (index + 1, classes[index], _BRANCH * tree.depth[index] + tree.short_name(index))
            for index in tree.in_order()
        ]
        keyed += [(0, RESERVED[BACKGROUND], NOT_A_NUCLEUS), (None, RESERVED[UNSEEN], UNCLASSIFIED)]
        # Rows are reused, since this runs inside the click that chose one.
        while self.list.topLevelItemCount() > len(keyed):
            self.list.takeTopLevelItem(0)
        self.list.clearSelection()
        for row, (key, c, title) in enumerate(keyed):
            item = self.list.topLevelItem(row) or QTreeWidgetItem(self.list)
            item.setData(_NAME, Qt.ItemDataRole.UserRole, c.name)
            item.setIcon(_NAME, swatch(c.colour))
            item.setText(_NAME, title if c in known else f"{title} (to learn)")
            item.setText(_KEY, f"key {key}" if key in range(10) else "")
            item.setText(_TALLY, counted(tally[c.name], "label"))
            item.setTextAlignment(
                _TALLY, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
            )
            if c.name == labelling.active:
                self.list.setCurrentItem(item)
        self.list.setFixedHeight(self.list.sizeHintForRow(0) * min(len(keyed), _ROWS_SHOWN) + 6)
        self.undo.setEnabled(self.app.undo_stack.can_undo)
        self.redo.setEnabled(self.app.undo_stack.can_redo)
