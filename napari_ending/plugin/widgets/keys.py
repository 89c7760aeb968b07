"""The keyboard. These keys work anywhere in the window, ahead of napari's own."""

from collections.abc import Callable
from functools import partial
from typing import Any

from napari.qt import get_qapp
from qtpy.QtCore import QEvent, QObject, Qt
from qtpy.QtGui import QKeyEvent, QKeySequence, QShortcut
from qtpy.QtWidgets import QMessageBox, QWidget

from napari_ending.plugin.state.app import App
from napari_ending.plugin.state.comparing import Mode
from napari_ending.plugin.widgets.parts import Panel

_HELP = {
    "Click": "Label a nucleus with the chosen class",
    "Right-click": "Remove a label",
    "1 to 9": "Choose a class, or answer the gallery",
    "0": "Not a nucleus",
    "Q": "Choose no class, so that clicks do nothing",
    "Ctrl+Z, Ctrl+Shift+Z": "Undo, redo",
    "L": "Learn",
    "F": "Flick between before and after",
    "C": "Show only the changed nuclei",
    "H, held down": "Hide everything but the tissue",
    "O": "Outlines, or filled",
    "I": "Show the chosen class alone, or all again",
    "B, A": "In the gallery: before was right, after is right",
    "S": "In the gallery: skip",
    "R": "In the gallery: all the rest are right",
    "Shift-click, Ctrl-click, drag": "In the gallery: select several, to answer them at once",
    "Page Up, Page Down": "Previous image, next image",
}


def bind_keys(panel: Panel) -> None:
    """The keys last as long as `panel` is on screen."""
    for key, action in _actions(panel.app).items():
        QShortcut(QKeySequence(key), panel).activated.connect(panel.guarded(action))
    _HeldKey(Qt.Key.Key_H, panel, panel.app.display.peek)


class _HeldKey(QObject):
    """Reports when a key goes down, and when it comes up. A shortcut knows only the first."""

    def __init__(self, key: Qt.Key, panel: Panel, report: Callable[[bool], None]) -> None:
        super().__init__(panel)
        self._key, self._report = key, report
        shortcut = QShortcut(QKeySequence(key), panel)
        shortcut.setAutoRepeat(False)
        shortcut.activated.connect(self._press)

    def _press(self) -> None:
        get_qapp().installEventFilter(self)  # Only while it is held: a filter slows every event.
        self._report(True)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        is_own = (
            isinstance(event, QKeyEvent) and event.key() == self._key and not event.isAutoRepeat()
        )
        is_released = is_own and event.type() == QEvent.Type.KeyRelease
        if is_released or event.type() == QEvent.Type.WindowDeactivate:
            get_qapp().removeEventFilter(self)
            self._report(False)
        return False


def show_keys(parent: QWidget) -> None:
    rows = "".join(f"<tr><td><b>{k}</b></td><td>{what}</td></tr>" for k, what in _HELP.items())
    QMessageBox.about(parent, "Keys", f'<table cellpadding="3">{rows}</table>')


def _actions(app: App) -> dict[str, Callable[[], Any]]:
    return {
        **{str(key): partial(app.press_number, key) for key in range(10)},
        "Q": partial(app.labelling.choose, None),
        "Ctrl+Z": app.undo,
        "Ctrl+Shift+Z": partial(_redo, app),
        "L": app.learning.learn,
        "F": partial(app.comparing.toggle, Mode.BEFORE),
        "C": partial(app.comparing.toggle, Mode.CHANGED_ONLY),
        "B": partial(app.gallery.side_with, "before"),
        "A": partial(app.gallery.side_with, "after"),
        "S": lambda: app.gallery.select(app.gallery.index + 1),
        "R": app.gallery.confirm_the_rest,
        "O": app.display.toggle_fill,
        "I": partial(_show_chosen_alone, app),
        "PgUp": partial(app.image_list.turn, -1),
        "PgDown": partial(app.image_list.turn, 1),
    }


def _show_chosen_alone(app: App) -> None:
    if app.labelling.active:
        app.display.show_alone(app.labelling.active)
    else:
        app.display.show_all()


def _redo(app: App) -> None:
    """Not during a blind check, when labels are hidden and would change unseen."""
    if not app.gallery.is_blind:
        app.undo_stack.redo()
