"""The Ask tab."""

from napari_ending.plugin.state.app import App
from napari_ending.plugin.widgets.parts import Panel


class AskTab(Panel):
    """A button for each way of choosing questions."""

    def __init__(self, app: App) -> None:
        super().__init__(app)
        asking = app.asking
        self.questions = self.explained_button(
            "Ask me", "Doubtful nuclei, whose labels would teach most", asking.questions
        )
        self.alike = self.explained_button(
            "Find more like these",
            "Nuclei like your labels of the chosen class",
            asking.more_like_these,
        )
        self.new_types = self.explained_button(
            "Is there a new type?", "Groups of similar nuclei that fit no class", asking.new_types
        )
        self.second_look = self.explained_button(
            "Check my labels", "Labels that the model strongly disagrees with", asking.second_look
        )
        self.conflicts = self.explained_button(
            "Settle conflicts",
            "Nuclei whose labels disagree, and so teach nothing",
            asking.conflicts,
        )
        self.column.addStretch()
