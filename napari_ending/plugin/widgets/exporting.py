"""The Export tab."""

from functools import partial

from napari_ending.plugin.state.app import App
from napari_ending.plugin.widgets import dialogs
from napari_ending.plugin.widgets.parts import Panel


class ExportTab(Panel):
    """A button for each thing that can be saved."""

    def __init__(self, app: App) -> None:
        super().__init__(app)
        self.this_image = self.explained_button(
            "This image…",
            "Its nuclei, as a table, GeoJSON for QuPath and a tile's mask",
            partial(self._nuclei, False),
        )
        self.all_images = self.explained_button(
            "All images…",
            "The same for each. Regions limit what is saved.",
            partial(self._nuclei, True),
        )
        self.report = self.explained_button(
            "Report…",
            "A web page of methods, checks and results",
            lambda: ask_for_report(self),
        )
        self.model = self.explained_button(
            "Model…",
            "One file for a colleague to use and extend. It holds no images.",
            lambda: dialogs.new_name(self, "Save the model", "model.ending", app.exporting.model),
        )
        self.labels = self.explained_button(
            "Labels…",
            "Yours, for QuPath or another project, with the model",
            lambda: dialogs.folder(self, "A folder for the labels", app.exporting.labels),
        )
        self.column.addStretch()

    def _nuclei(self, every_image: bool) -> None:
        save = partial(self.app.exporting.nuclei, every_image=every_image)
        dialogs.folder(self, "A folder for the results", save)


def ask_for_report(panel: Panel) -> None:
    """The user is told what it holds before it is written."""

    def choose_folder(ticked: list[bool]) -> None:
        pictures, case_names = ticked
        save = partial(panel.app.scoring.save_report, pictures=pictures, case_names=case_names)
        dialogs.folder(panel, "A folder for the report", save)

    dialogs.options(
        panel,
        "A report can hold things that identify patients. Untick what it should leave out.",
        ["Pictures of tissue", "Case names, or image names where there are no cases"],
        choose_folder,
    )
