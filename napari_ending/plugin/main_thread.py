"""The GUI thread: handing it work from other threads, and keeping it responsive beside them."""

import gc
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from qtpy import QtCore

_TURN_S = 0.02
_REPAINT_MS = 5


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


class Steps:
    """Runs a generator on the GUI thread, and lets the window repaint wherever it yields."""

    def __init__(self, done: Callable[[], None] = lambda: None) -> None:
        self._steps: Iterator[bool] | None = None
        self._done = done
        self._timer = QtCore.QTimer(singleShot=True, interval=_REPAINT_MS)
        self._timer.timeout.connect(self._advance)
        # Qt repaints in the next turn, and a timer that was due would fire in that same turn.
        self._next_turn = QtCore.QTimer(singleShot=True, interval=_REPAINT_MS)
        self._next_turn.timeout.connect(self._timer.start)

    @property
    def busy(self) -> bool:
        return self._steps is not None

    def start(self, steps: Iterator[bool]) -> None:
        """The first step is taken at once. What is left of earlier ones is dropped."""
        self.stop()
        self._steps = steps
        self._advance()

    def stop(self) -> None:
        self._next_turn.stop()
        self._timer.stop()
        self._steps = None

    def _advance(self) -> None:
        has_more = False
        try:
            has_more = self._steps is not None and next(self._steps, False)
        finally:
            if not has_more:
                self.stop()
        if has_more:
            self._next_turn.start()
        else:
            self._done()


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
