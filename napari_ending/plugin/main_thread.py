"""The GUI thread: handing it work from other threads, and keeping it responsive beside them."""

import gc
import sys
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from qtpy import QtCore

_TURN_S = 0.02


class Mailbox(QtCore.QObject):
    """Runs functions, posted from any thread, in order on the thread that made it."""

    _posted = QtCore.Signal()

    def __init__(self) -> None:
        super().__init__()
        self._waiting: deque[Callable[[], Any]] = deque()
        self._timer = QtCore.QTimer(self, singleShot=True, interval=0)
        self._timer.timeout.connect(self._take_a_turn)
        self._posted.connect(self._timer.start, QtCore.Qt.ConnectionType.QueuedConnection)

    def post(self, function: Callable[[], Any]) -> None:
        self._waiting.append(function)
        self._posted.emit()

    def _take_a_turn(self) -> None:
        """Results may come faster than they can be shown, so the window gets a turn in between."""
        deadline = time.perf_counter() + _TURN_S
        try:
            while self._waiting and time.perf_counter() < deadline:
                self._waiting.popleft()()
        finally:
            if self._waiting:
                self._timer.start()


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
