"""The Ask tab."""

from napari_ending.plugin.state.app import App
from napari_ending.plugin.widgets.parts import Panel, plain_label


class AskTab(Panel):
    """A button for each way of choosing questions."""

    def __init__(self, app: App) -> None:
        super().__init__(app)
        asking = app.asking
        self.column.addWidget(plain_label("Let the model choose nuclei for you to label."))
        self.questions = self.button(
            "Ask me", "The doubtful nuclei whose labels would teach most.", asking.questions
        )
        self.alike = self.button(
            "Find more like these",
            "Nuclei like your labels of the chosen class. One label is enough.",
            asking.more_like_these,
        )
        self.new_types = self.button(
            "Is there a new type?", "Groups of similar nuclei that fit no class.", asking.new_types
        )
        self.second_look = self.button(
            "Check my labels", "Labels that the model strongly disagrees with.", asking.second_look
        )
        self.conflicts = self.button(
            "Settle conflicts",
            "Nuclei whose labels disagree. They teach nothing until you choose a class.",
            asking.conflicts,
        )
        self.row(self.questions, self.alike)
        self.row(self.new_types, self.second_look)
        self.row(self.conflicts)
        self.column.addStretch()
