"""Making room in napari's window, and leaving it as it was."""

from collections.abc import Callable
from typing import cast

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDockWidget, QMainWindow, QWidget

_LAYER_DOCKS = ("layer controls", "layer list")
_SIDE_DOCKS = {
    Qt.Corner.BottomLeftCorner: Qt.DockWidgetArea.LeftDockWidgetArea,
    Qt.Corner.BottomRightCorner: Qt.DockWidgetArea.RightDockWidgetArea,
}
_WIDE_ENOUGH_PX = 1000


def hide_layer_docks(window: QMainWindow) -> list[QDockWidget]:
    """Returns those that were showing. napari's Window menu brings them back."""
    docks = [
        dock
        for dock in window.findChildren(QDockWidget)
        if dock.objectName() in _LAYER_DOCKS and not (dock.isHidden() or dock.isFloating())
    ]
    for dock in docks:
        dock.hide()
    return docks


def make_room_below_canvas(window: QMainWindow) -> Callable[[], None]:
    """Returns the function that puts everything back."""
    is_narrow = cast(QWidget, window.centralWidget()).width() < _WIDE_ENOUGH_PX
    hidden = hide_layer_docks(window) if is_narrow else []
    widths, heights = [dock.width() for dock in hidden], [dock.height() for dock in hidden]
    # The side docks keep their full height. Stacked on another, they outgrow a small screen.
    corners = {corner: window.corner(corner) for corner in _SIDE_DOCKS}
    for corner, area in _SIDE_DOCKS.items():
        window.setCorner(corner, area)

    def put_back() -> None:
        for corner, area in corners.items():
            window.setCorner(corner, area)
        for dock in hidden:
            dock.show()
        window.resizeDocks(hidden, widths, Qt.Orientation.Horizontal)
        window.resizeDocks(hidden, heights, Qt.Orientation.Vertical)

    return put_back
