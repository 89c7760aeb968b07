"""The Ask tab."""

from napari_ending.plugin.state.app import App
from napari_ending.plugin.widgets.parts import Panel


class AskTab(Panel):
    """A button for each way of choosing questions."""

    def __init__(self, app: App) -> None:
        super().__init__(app)
        asking = app.asking
        self.questions = self.choice(
            "Ask me", "Doubtful nuclei, whose labels would teach most", asking.questions
        )
        self.alike = self.choice(
            "Find more like these",
            "Nuclei like your labels of the chosen class",
            asking.more_like_these,
        )
        self.new_types = self.choice(
            "Is there a new type?", "Groups of similar nuclei that fit no class", asking.new_types
        )
        self.second_look = self.choice(
            "Check my labels", "Labels that the model strongly disagrees with", asking.second_look
        )
        self.conflicts = self.choice(
            "Settle conflicts",
            "Nuclei whose labels disagree, and so teach nothing",
            asking.conflicts,
        )
        self.column.addStretch()
