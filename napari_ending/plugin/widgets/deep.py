"""The deep step's page: the pen, fully labelled regions, the length and the loss."""

from collections.abc import Callable
from functools import partial

import numpy as np
from qtpy.QtCore import QPointF, Qt
from qtpy.QtGui import QColor, QHideEvent, QPainter, QPaintEvent, QPen, QPolygonF
from qtpy.QtWidgets import QDoubleSpinBox, QSizePolicy, QWidget

from napari_ending.core.learning.deep import DEFAULT_MINUTES, MOST_MINUTES
from napari_ending.core.learning.outlines.step import FEWEST_OUTLINES
from napari_ending.plugin.state.app import App
from napari_ending.plugin.state.pen import Tool
from napari_ending.plugin.widgets.parts import Panel, plain_label

_TIPS = {
    Tool.CLICK: "Click to label, and drag to move the view.",
    Tool.OUTLINE: "Drag round a nucleus or a whole cell. It gets the chosen class.",
    Tool.SPLIT: "Drag across one outline that holds two nuclei.",
    Tool.MERGE: "Drag from one piece of a nucleus into the other.",
    Tool.DELETE: "Click an outline that is no nucleus, or one that you drew.",
}
_ABOUT = (
    f"With {FEWEST_OUTLINES} outlines of a class or more, Learn teaches them in seconds.\n\n"
    "Start a deep step for objects that are not found at all. Its loss will show here."
)
_PLOTTED_POINTS = 120


class DeepPage(Panel):
    """Takes the place of the tabs while a deep step is being prepared."""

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

        self.complete = self.button(
            "Fully labelled region",
            "Drag a box in which every nucleus of the chosen class has a label.\n"
            "It says nothing of other classes, or of nuclei outside it.",
            lambda: draw_region(app.labelling.begin_fully_labelled_region()),
        )
        self.minutes = QDoubleSpinBox()
        self.minutes.setRange(0.1, MOST_MINUTES)
        self.minutes.setDecimals(1)
        self.minutes.setValue(DEFAULT_MINUTES)
        self.minutes.setPrefix("≈ ")
        self.minutes.setSuffix(" min")
        self.minutes.setStyleSheet("min-width: 80px")
        self.minutes.setToolTip(
            "An estimate. It chooses the number of updates, which is the same on any computer."
        )
        self.minutes.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.start = self.button(
            "Start",
            "Train the whole network on all your labels, to find what it misses.",
            lambda: app.learning.learn_deeply(self.minutes.value()),
        )
        self.start.setStyleSheet("font-weight: bold")
        self.row(self.complete, self.minutes, self.start, stretch=2)
        self.plot = LossPlot(app.learning.losses)
        self.column.addWidget(self.plot, 1)

        for signal in (app.pen.tool_changed, app.opened.jobs.task.changed):
            signal.connect(self._refresh)
        self._refresh()

    def hideEvent(self, event: QHideEvent) -> None:
        if self.app.pen.tool != Tool.CLICK:
            self.app.pen.choose(Tool.CLICK)

    def _refresh(self) -> None:
        for tool, button in self.tools.items():
            button.setChecked(tool == self.app.pen.tool)
        self.hint.setText(_TIPS[self.app.pen.tool])
        self.start.setEnabled(not self.app.opened.jobs.task.busy)
        self.plot.update()


class LossPlot(QWidget):
    """A deep step's loss, drawn as it runs."""

    def __init__(self, losses: list[tuple[float, float]]) -> None:
        """`losses` holds the fraction done and the loss, and grows as the step runs."""
        super().__init__()
        self._losses = losses
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setMinimumHeight(60)

    def paintEvent(self, event: QPaintEvent) -> None:
        losses, frame = np.array(self._losses[:]), self.rect().adjusted(0, 0, -1, -1)
        painter = QPainter(self)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.fillRect(frame, QColor(128, 128, 128, 40))
        if len(losses) < 2:
            painter.drawText(frame, Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap, _ABOUT)
        else:
            groups = np.array_split(losses, max(min(len(losses) // 5, _PLOTTED_POINTS), 2))
            done, loss = np.transpose([group.mean(0) for group in groups])
            height = 0.95 - 0.9 * (loss - loss.min()) / max(np.ptp(loss), 1e-6)
            corner = Qt.AlignmentFlag.AlignTop | Qt.AlignmentFlag.AlignRight
            painter.drawText(frame, corner, f"Loss {loss[0]:.2f} → {loss[-1]:.2f} ")
            painter.setPen(QPen(QColor("#1f8fff"), 2))
            points = map(QPointF, done * frame.width(), height * frame.height(), strict=True)
            painter.drawPolyline(QPolygonF(list(points)))
        painter.end()
