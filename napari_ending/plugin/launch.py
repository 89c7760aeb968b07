"""Opening napari with the plugin, from the command line."""

import os
import sys
from collections.abc import Callable

from napari_ending.core.runtime.errors import EndingError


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

    from napari_ending.plugin.demo import start_demo
    from napari_ending.plugin.widgets.window_layout import hide_layer_docks

    viewer = napari.Viewer(title="napari-ending demo")
    _, widget = viewer.window.add_plugin_dock_widget("napari-ending", "Teach a nucleus class")
    hide_layer_docks(widget.window())
    widget.window().showMaximized()
    start_demo(widget)
    return napari.run
