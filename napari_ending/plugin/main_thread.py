"""The GUI thread: handing it work from other threads, and keeping it responsive beside them."""

import gc
import sys
from collections.abc import Callable
from typing import Any

from qtpy import QtCore


class Mailbox(QtCore.QObject):
    """Runs functions, posted from any thread, on the thread that made it."""

    posted = QtCore.Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.posted.connect(self._run, QtCore.Qt.ConnectionType.QueuedConnection)

    def post(self, function: Callable[[], Any]) -> None:
        self.posted.emit(function)

    def _run(self, function: Callable[[], None]) -> None:
        function()


def favour_the_window() -> Callable[[], None]:
    """Tune the interpreter for a window beside busy threads. Returns what undoes that."""
    # A full collection of napari's and torch's objects would hold the window for 0.2 s.
    gc.freeze()
    # A repaint gives up the GIL dozens of times, and by default may wait 5 ms to get it back.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(0.001)

    def undo() -> None:
        gc.unfreeze()
        sys.setswitchinterval(interval)

    return undo
