"""Opening napari with the plugin, from the command line."""

import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from napari_ending.core.runtime.errors import EndingError

if TYPE_CHECKING:
    from napari_ending.plugin.widgets.main import EndingWidget


def open_demo() -> Callable[[], None]:
    """Open the window, and return the function that runs it until it is closed."""
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ):
        raise EndingError("The demo needs a screen, and DISPLAY is not set.")
    try:
        import qtpy  # noqa: F401
    except ImportError as error:
        raise EndingError(
            "The demo needs Qt. Install it: pip install PySide6-Essentials"
        ) from error
    import napari

    from napari_ending.plugin.widgets.window_layout import hide_layer_docks

    viewer = napari.Viewer(title="napari-ending demo")
    _, loader = viewer.window.add_plugin_dock_widget("napari-ending", "Teach a nucleus class")
    loader.loaded.connect(_start_demo)
    hide_layer_docks(loader.window())
    loader.window().showMaximized()
    return napari.run


def _start_demo(panel: EndingWidget) -> None:
    from napari_ending.plugin.demo import start_demo

    start_demo(panel)
