"""Making room in napari's window, and leaving it as it was."""

from collections.abc import Callable

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDockWidget, QMainWindow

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
    is_narrow = window.centralWidget().width() < _WIDE_ENOUGH_PX
    hidden = hide_layer_docks(window) if is_narrow else []
    # The side docks keep their full height. Stacked on another, they outgrow a small screen.
    corners = {corner: window.corner(corner) for corner in _SIDE_DOCKS}
    for corner, area in _SIDE_DOCKS.items():
        window.setCorner(corner, area)

    def put_back() -> None:
        for corner, area in corners.items():
            window.setCorner(corner, area)
        for dock in hidden:
            dock.show()

    return put_back
