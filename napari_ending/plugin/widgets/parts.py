"""The pieces that panels are made of."""

import html
from collections.abc import Callable
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtGui import QColor, QIcon, QPainter, QPixmap
from qtpy.QtWidgets import (
    QHBoxLayout,
    QLabel,
    QMainWindow,
    QMenu,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from napari_ending.plugin.state.app import App

ACCENT = "#1f6fd0"
SMALL_PRINT = "font-size: 8pt"
_PRIMARY = f"QPushButton:enabled {{ background: {ACCENT}; color: white; font-weight: bold }}"
_LONGEST_CHOICE = "Fully labelled region"


class Panel(QWidget):
    """A column of rows, whose actions report their failures in plain words."""

    def __init__(self, app: App) -> None:
        super().__init__()
        self.app = app
        self.column = QVBoxLayout(self)
        self.column.setContentsMargins(0, 0, 0, 0)
        self.column.setSpacing(4)

    def guarded(self, action: Callable[[], Any]) -> Callable[..., None]:
        """`action` as a slot, which ignores whatever its signal carries."""
        opened = self.app.opened

        def slot(*_: Any) -> None:
            with opened.notices.reporting():
                action()

        return slot

    def button(self, text: str, tip: str, action: Callable[[], Any] | None = None) -> QPushButton:
        button = QPushButton(text)
        button.setToolTip(tip)
        button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        if action:
            button.clicked.connect(self.guarded(action))
        return button

    def primary_button(self, text: str, tip: str, action: Callable[[], Any]) -> QPushButton:
        """It stands out while it can be pressed."""
        button = self.button(text, tip, action)
        button.setStyleSheet(_PRIMARY)
        return button

    def explained_button(self, text: str, about: str, action: Callable[[], Any]) -> QPushButton:
        """Adds a row: a button, and beside it what the button does."""
        button = self.button(text, "", action)
        button.setMinimumWidth(button.fontMetrics().horizontalAdvance(_LONGEST_CHOICE) + 24)
        self.row(button, small_print(about), stretch=1)
        return button

    def menu_button(self, text: str, tip: str, fill: Callable[[QMenu], None]) -> QPushButton:
        """A button whose menu is filled afresh each time that it opens."""
        button = self.button(text, tip)
        menu = QMenu(button)
        menu.aboutToShow.connect(menu.clear)
        menu.aboutToShow.connect(lambda: fill(menu))
        button.setMenu(menu)
        button.setStyleSheet("QPushButton::menu-indicator { width: 0 }")
        return button

    def entry(self, menu: QMenu, text: str, action: Callable[[], Any]) -> None:
        menu.addAction(text.replace("&", "&&")).triggered.connect(self.guarded(action))

    def row(self, *widgets: QWidget, stretch: int | None = None) -> QWidget:
        """`stretch` is the index of the one widget that takes spare width; by default, all do."""
        row = QWidget()
        layout = QHBoxLayout(row)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(4)
        for index, widget in enumerate(widgets):
            layout.addWidget(widget, stretch in (None, index))
        self.column.addWidget(row)
        return row


def main_window(widget: QWidget) -> QMainWindow:
    """napari's window, even while `widget` floats outside it."""
    parent = widget.parentWidget()
    assert parent, "The widget is not in a napari window."
    return parent if isinstance(parent, QMainWindow) else main_window(parent)


def plain_label(text: str = "") -> QLabel:
    """Shows any text as it is. Qt would otherwise render what looks like HTML."""
    label = QLabel(text)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    label.setMinimumWidth(1)
    return label


def plain_tip(text: str) -> str:
    return f"<p>{html.escape(text)}</p>"


def small_print(text: str = "") -> QLabel:
    label = plain_label(text)
    label.setStyleSheet(SMALL_PRINT)
    return label


def heading(text: str) -> QLabel:
    label = QLabel(text)
    label.setStyleSheet("font-weight: bold")
    label.setMinimumWidth(label.fontMetrics().horizontalAdvance("Classes__"))
    return label


def swatch(colour: str) -> QIcon:
    pixmap = QPixmap(14, 14)
    pixmap.fill(QColor(colour))
    painter = QPainter(pixmap)
    painter.setPen(QColor("#808080"))
    painter.drawRect(0, 0, 13, 13)
    painter.end()
    icon = QIcon(pixmap)
    icon.addPixmap(pixmap, QIcon.Mode.Selected)
    return icon
