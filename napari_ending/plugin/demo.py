"""The demo: sample tissue, and a model that has yet to learn lymphocytes."""

from napari_ending.core.images import samples
from napari_ending.core.model.class_edits import remove_class
from napari_ending.core.model.file import load_model
from napari_ending.plugin.state.app import App
from napari_ending.plugin.widgets.main import EndingWidget
from napari_ending.plugin.widgets.parts import Panel, small_print

_CLASS = "lymphocyte"


def start_demo(widget: EndingWidget) -> Invitation:
    app = widget.app
    app.opened.new_project(remove_class(load_model(), "inflammatory"))
    app.labelling.add_class(_CLASS)
    app.image_list.open([samples.NEST, samples.STROMA])
    invitation = Invitation(app)
    widget.body.column.insertWidget(widget.body.column.indexOf(widget.learning), invitation)
    return invitation


class Invitation(Panel):
    """The demo's introduction, with a button that fills in example clicks."""

    def __init__(self, app: App) -> None:
        super().__init__(app)
        self.column.addWidget(
            small_print(
                "Demo: teach this model lymphocytes, the small, round, dark nuclei. Its network "
                "has seen inflammatory nuclei, so this is easier than a wholly new type."
            )
        )
        self.fill = self.button(
            "Fill in example clicks (model-labelled)",
            "A model chose these clicks. No pathologist has checked them.",
            lambda: app.importing.import_folder(samples.EXAMPLE_CLICKS),
        )
        self.column.addWidget(self.fill)
        app.learning.learnt.connect(self._leave)
        app.opened.project_changed.connect(self._leave)

    def _leave(self) -> None:
        self.hide()
