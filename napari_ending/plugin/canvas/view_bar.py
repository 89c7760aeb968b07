"""The buttons on the canvas: magnification, and how nuclei are shown."""

from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QHBoxLayout, QMenu, QPushButton, QWidget

from napari_ending.plugin.canvas.image_view import ImageView
from napari_ending.plugin.state.display import Display

_POWERS = (2, 5, 10, 20, 40, 80)


class ViewBar(QWidget):
    """Each button does what a key or the mouse wheel does."""

    def __init__(self, image_view: ImageView, display: Display) -> None:
        super().__init__()
        self._image_view, self._display = image_view, display
        self._row = QHBoxLayout(self)
        self._row.setContentsMargins(2, 2, 2, 2)
        self._row.setSpacing(2)
        self.hide_all = self._button("Hide", "Hold it down to see the bare tissue (H).")
        self.hide_all.pressed.connect(partial(display.peek, True))
        self.hide_all.released.connect(partial(display.peek, False))
        self.fill = self._button("Fill", "Fill the outlines with their class's colour (O).")
        self.fill.setCheckable(True)
        self.fill.clicked.connect(lambda: display.toggle_fill())

        self.power = self._button("", "The magnification, where 40x is 0.25 µm to a screen pixel.")
        self.power.setStyleSheet("QPushButton::menu-indicator { width: 0 }")
        self.power.setMinimumWidth(self.fontMetrics().horizontalAdvance("0.00x ▾") + 10)
        menu = QMenu(self.power)
        menu.addAction("The whole image").triggered.connect(lambda: image_view.fit())
        for power in _POWERS:
            menu.addAction(f"{power}x").triggered.connect(lambda *_, p=power: image_view.magnify(p))
        menu.addSeparator()
        self._overview = menu.addAction("Show the overview")
        self._overview.setCheckable(True)
        self._overview.triggered.connect(lambda: display.toggle_overview())
        self.power.setMenu(menu)

    def refresh(self) -> None:
        power = self._image_view.magnification
        self.power.setText(f"{power:.0f}x ▾" if power >= 10 else f"{power:.2g}x ▾")
        self.fill.setChecked(self._display.is_filled)
        self._overview.setChecked(self._display.has_overview)

    def _button(self, text: str, tip: str) -> QPushButton:
        button = QPushButton(text)
        button.setToolTip(tip)
        button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._row.addWidget(button)
        return button
