"""Keep and Discard, beside the tabs that show what a step did."""

from napari_ending.core.project.versions import Status
from napari_ending.plugin.state.app import App
from napari_ending.plugin.widgets.parts import Panel


class Decision(Panel):
    """The user's word on the last step."""

    def __init__(self, app: App) -> None:
        super().__init__(app)
        self.keep = self.primary_button("Keep", "Accept the last step.", app.history.keep)
        self.discard = self.button(
            "Discard",
            "Go back to the model before the last step. Labels stay.",
            app.history.discard,
        )
        self.row(self.keep, self.discard)
        for signal in (app.opened.classes_changed, app.history.kept):
            signal.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        version = self.app.opened.project.versions.current
        self.keep.setEnabled(version.status == Status.UNREVIEWED)
        self.discard.setEnabled(version.parent is not None)
