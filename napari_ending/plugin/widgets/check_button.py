"""The button that checks a class, with what else can be done about its check."""

from qtpy.QtWidgets import QMenu

from napari_ending.core.project.cohort import Cohort
from napari_ending.plugin.state.app import App
from napari_ending.plugin.state.checking import Action
from napari_ending.plugin.widgets.parts import Panel

_TIP = (
    "Name about 100 nuclei from every case, without seeing the model's calls.\n"
    "That measures precision and recall, and corrects the counts."
)


class CheckButton(Panel):
    """For the class of the results."""

    def __init__(self, app: App) -> None:
        super().__init__(app)
        self.first = self.button("", _TIP, lambda: self._actions[0].run())
        self.others = self.menu_button("▾", "More about this check.", self._fill)
        self.row(self.first, self.others, stretch=0)
        self._actions: list[Action] = []

    def refresh(self, cohort: Cohort) -> None:
        self._actions = self.app.checking.actions(self.app.results.name, lambda: cohort)
        self.first.setText(self._actions[0].title)
        self.others.setVisible(len(self._actions) > 1)

    def _fill(self, menu: QMenu) -> None:
        for action in self._actions[1:]:
            self.entry(menu, *action)
