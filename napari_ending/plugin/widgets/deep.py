"""The Deep step tab: the step's length, and its loss."""

import numpy as np
from qtpy.QtCore import QPointF, Qt
from qtpy.QtGui import QColor, QPainter, QPaintEvent, QPen, QPolygonF
from qtpy.QtWidgets import QDoubleSpinBox, QSizePolicy, QWidget

from napari_ending.core.learning.deep import DEFAULT_MINUTES, MOST_MINUTES
from napari_ending.plugin.state.app import App
from napari_ending.plugin.widgets.parts import Panel, small_print

_ABOUT = "Learn only classifies what the network finds. A deep step teaches it to find more."
_PLOTTED_POINTS = 120


class DeepTab(Panel):
    """Starts a deep step, and shows how it goes."""

    def __init__(self, app: App) -> None:
        super().__init__(app)
        self.column.addWidget(small_print(_ABOUT))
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
        self.row(self.minutes, self.start)
        self.plot = LossPlot(app.learning.losses)
        self.column.addWidget(self.plot, 1)

        app.opened.jobs.task.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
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
            painter.drawText(frame, Qt.AlignmentFlag.AlignCenter, "Its loss will show here.")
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
