"""The page where images are put into cases, and cases into groups."""

from qtpy.QtGui import QShowEvent
from qtpy.QtWidgets import QHeaderView, QLineEdit, QSpinBox

from napari_ending.core.exchange.spreadsheet import TABLE_SUFFIXES
from napari_ending.core.runtime.errors import EndingError
from napari_ending.plugin.state.app import App
from napari_ending.plugin.widgets import dialogs
from napari_ending.plugin.widgets.parts import Panel, plain_label
from napari_ending.plugin.widgets.text_table import TextTable

_SHEETS = dialogs.patterns("Case sheets", TABLE_SUFFIXES)


class CasesPage(Panel):
    """A row for each image."""

    def __init__(self, app: App) -> None:
        super().__init__(app)
        self._images: list[int] = []
        self.sheet = self.button(
            "Read a sheet…",
            "A table with the columns image, case and, if you like, group.",
            lambda: dialogs.file(self, "Open a case sheet", _SHEETS, app.cases.import_sheet),
        )
        self.letters = QSpinBox(minimum=1, maximum=200, value=12, suffix=" characters")
        self.by_prefix = self.button(
            "Or name cases by each name's first",
            "Images whose names begin alike become one case.",
            lambda: app.cases.name_by_prefix(self.letters.value()),
        )
        self.row(self.sheet, self.by_prefix, self.letters, plain_label(), stretch=3)

        self.table = TextTable(["Image", "Case", "Group"])
        self.table.setSelectionMode(TextTable.SelectionMode.ExtendedSelection)
        self.table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.column.addWidget(self.table, 1)

        self.name = QLineEdit(placeholderText="Select rows, and type a name")
        self.set_case = self.button(
            "Set case",
            "Put the selected images in this case.",
            lambda: app.cases.set_case(self._selected(), self.name.text()),
        )
        self.set_group = self.button(
            "Set group",
            "Put the selected images' cases in this group.",
            lambda: app.cases.set_group(self._selected(), self.name.text()),
        )
        self.row(self.name, self.set_case, self.set_group, stretch=0)
        app.cases.changed.connect(self._refresh)
        app.image_list.changed.connect(self._refresh)

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def _selected(self) -> list[int]:
        if rows := self.table.selectionModel().selectedRows():
            return [self._images[index.row()] for index in rows]
        raise EndingError("Select some rows first.")

    def _refresh(self) -> None:
        if self.isVisible():
            project = self.app.opened.project
            entries, cases = project.images.all(), project.cases.all()
            self._images = [entry.id for entry in entries]
            self.table.fill([(entry.name, *cases[entry.id]) for entry in entries])
