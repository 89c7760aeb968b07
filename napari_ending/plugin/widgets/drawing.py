"""The Draw tab: the pen, and fully labelled regions."""

from collections.abc import Callable
from functools import partial

from qtpy.QtGui import QHideEvent

from napari_ending.core.learning.outlines.step import FEWEST_OUTLINES
from napari_ending.plugin.state.app import App
from napari_ending.plugin.state.pen import Tool
from napari_ending.plugin.widgets.parts import Panel, plain_label, small_print

_TIPS = {
    Tool.CLICK: "Click to label, and drag to move the view.",
    Tool.OUTLINE: "Drag round a nucleus or a whole cell. It gets the chosen class.",
    Tool.SPLIT: "Drag across one outline that holds two nuclei.",
    Tool.MERGE: "Drag from one piece of a nucleus into the other.",
    Tool.DELETE: "Click an outline that is no nucleus, or one that you drew.",
}


class DrawTab(Panel):
    """Leaving it puts the pen down."""

    def __init__(self, app: App, draw_region: Callable[[frozenset[str]], None]) -> None:
        super().__init__(app)
        self.tools = {}
        for tool, tip in _TIPS.items():
            self.tools[tool] = self.button(tool, tip, partial(app.pen.choose, tool))
            self.tools[tool].setCheckable(True)
        self.row(*self.tools.values())
        self.hint = plain_label()
        self.hint.setMinimumHeight(2 * self.fontMetrics().lineSpacing() + 8)  # Moves no button.
        self.column.addWidget(self.hint)
        about = f"With {FEWEST_OUTLINES} outlines of a class or more, Learn teaches their shape."
        self.column.addWidget(small_print(about))
        self.complete = self.explained_button(
            "Fully labelled region",
            "Drag a box in which you have labelled all of the chosen class",
            lambda: draw_region(app.labelling.begin_fully_labelled_region()),
        )
        self.column.addStretch()
        app.pen.tool_changed.connect(self._refresh)
        self._refresh()

    def hideEvent(self, event: QHideEvent) -> None:
        if self.app.pen.tool != Tool.CLICK:
            self.app.pen.choose(Tool.CLICK)

    def _refresh(self) -> None:
        for tool, button in self.tools.items():
            button.setChecked(tool == self.app.pen.tool)
        self.hint.setText(_TIPS[self.app.pen.tool])
