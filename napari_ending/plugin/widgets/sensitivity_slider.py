"""The slider in a class's row that trades misses against false calls."""

from qtpy.QtCore import QSize, Qt, Signal
from qtpy.QtGui import QWheelEvent
from qtpy.QtWidgets import QHBoxLayout, QSlider, QWidget

from napari_ending.core.model.heads import MOST_SENSITIVITY

SLIDER_STYLE = (
    "SensitivitySlider, QSlider { background: transparent }"
    "QSlider::groove:horizontal { height: 4px; border-radius: 2px; background: #707884 }"
    "QSlider::handle:horizontal { width: 10px; margin: -3px 0; border-radius: 5px }"
    "QSlider::handle:horizontal { background: #4aa3ff }"
)
"""For the list to set once. A style sheet for each slider would make rows slow to add."""

_STEP = 0.5


class SensitivitySlider(QWidget):
    """Empty for a class that the model lacks."""

    moved = Signal()
    """The user has let go of it at another value."""

    def __init__(self) -> None:
        super().__init__()
        self.handle = _Slider(Qt.Orientation.Horizontal)
        steps = round(MOST_SENSITIVITY / _STEP)
        self.handle.setRange(-steps, steps)
        self.handle.setPageStep(1)
        self.handle.setTracking(False)
        self.handle.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.handle.valueChanged.connect(self.moved)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(6, 0, 0, 0)
        layout.addWidget(self.handle)

    @property
    def sensitivity(self) -> float:
        return self.handle.value() * _STEP

    def show_value(self, sensitivity: float | None) -> None:
        self.handle.setVisible(sensitivity is not None)
        if sensitivity is not None and not self.handle.isSliderDown():
            self.handle.blockSignals(True)
            self.handle.setValue(round(sensitivity / _STEP))
            self.handle.blockSignals(False)
            self.handle.setToolTip(
                f"Sensitivity {sensitivity:+g}. Left for fewer false calls, and right for fewer "
                "misses.\nIt is saved in the model, so exports agree with the screen."
            )

    def sizeHint(self) -> QSize:
        """No taller than the row's text."""
        return QSize(0, self.fontMetrics().height())


class _Slider(QSlider):
    def wheelEvent(self, event: QWheelEvent) -> None:
        """Scrolling past it must not change the model."""
        event.ignore()
