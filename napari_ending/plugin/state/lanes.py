"""Slow work off the GUI thread.

A lane runs one job at a time. Starting another cancels the last, and whatever a cancelled job
still delivers is dropped, so a stale answer never reaches the screen.
"""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from psygnal import Signal

from napari_ending.core.runtime.progress import Cancelled, Progress

logger = logging.getLogger(__name__)

Post = Callable[[Callable[[], Any]], None]
"""Has a function run on the GUI thread. Any thread may call it."""

_REPORT_EVERY_S = 0.1
_GIVE_WAY_S = 0.05


class Lane:
    """One background thread, and the progress of the job on it."""

    changed = Signal()

    def __init__(
        self, post: Post, on_error: Callable[[Exception], None], gives_way: bool = False
    ) -> None:
        """If it `gives_way`, each job first lets the window repaint without a rival for the GIL."""
        self._pause_s = _GIVE_WAY_S if gives_way else 0
        self.busy, self.activity, self.fraction = False, "", 0.0
        self._on_error = on_error
        self._generation = 0
        self._history: deque[tuple[float, float]] = deque(maxlen=40)
        self._post = post
        self._thread = ThreadPoolExecutor(1, "napari-ending")

    @property
    def seconds_left(self) -> float | None:
        """At the pace of the last few reports, once there are enough of them to tell."""
        if len(self._history) < 5:
            return None
        (then, before), (now, after) = self._history[0], self._history[-1]
        return (1 - after) * (now - then) / (after - before) if after > before else None

    def run[T](self, work: Callable[[Progress], T], done: Callable[[T], Any]) -> None:
        self.stream(lambda progress: [work(progress)], done)

    def stream[T](
        self,
        work: Callable[[Progress], Iterable[T]],
        each: Callable[[T], Any],
        done: Callable[[], Any] = lambda: None,
    ) -> None:
        """`work` runs on the lane's thread; `each` of its results, then `done`, on the GUI's."""
        self._restart(busy=True)
        generation, reported = self._generation, [0.0]

        def post(function: Callable[..., Any], *arguments: Any) -> None:
            self._post(lambda: self._deliver(generation, function, arguments))

        def check() -> None:
            if generation != self._generation:
                raise Cancelled

        def progress(activity: str, fraction: float) -> None:
            check()
            if (now := time.monotonic()) - reported[0] > _REPORT_EVERY_S:
                reported[0] = now
                post(self._advance, activity, fraction, now)

        def job() -> None:
            try:
                check()
                time.sleep(self._pause_s)
                check()
                for result in work(progress):
                    post(each, result)
            except Cancelled:
                return
            except Exception as error:
                post(self._on_error, error)
            else:
                post(done)
            post(self._restart, False)

        self._thread.submit(job)

    def cancel(self) -> None:
        self._restart(busy=False)

    def close(self) -> None:
        """Waits for the job in hand to reach its next check."""
        self._generation += 1
        self._thread.shutdown(cancel_futures=True)

    def _restart(self, busy: bool) -> None:
        self._generation += 1
        self.busy, self.activity, self.fraction = busy, "", 0.0
        self._history.clear()
        self.changed.emit()

    def _advance(self, activity: str, fraction: float, when: float) -> None:
        if fraction < self.fraction:
            self._history.clear()
        self.activity, self.fraction = activity, fraction
        self._history.append((when, fraction))
        self.changed.emit()

    def _deliver(self, generation: int, function: Callable[..., Any], arguments: Any) -> None:
        if generation == self._generation:
            try:
                function(*arguments)
            except Exception as error:
                self.cancel()
                self._on_error(error)
