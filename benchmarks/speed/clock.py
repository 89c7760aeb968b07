"""Timing a call, a command, or the plugin."""

import functools
import statistics
import subprocess
import sys
import time


def seconds(work, repeats=1):
    """The median."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def command(*arguments):
    run = [sys.executable, "-m", "napari_ending", *map(str, arguments)]
    return seconds(lambda: subprocess.run(run, check=True, capture_output=True))


class Holds:
    """The longest that the GUI thread goes without returning to its event loop, in seconds.

    "stall" is by the clock, so it includes waits for the disk, the GIL and a busy machine.
    "stall cpu" is the thread's own work, and "stall cpu, less drawing" leaves out napari's painting
    of its canvas, which without a graphics card is done in software.
    """

    drawing_s = 0.0
    """CPU time that napari's canvases have taken so far."""

    def __init__(self):
        self.longest = dict.fromkeys(["stall", "stall cpu", "stall cpu, less drawing"], 0.0)

    def during(self, work):
        before = self._clocks()
        work()
        for key, then, now in zip(self.longest, before, self._clocks(), strict=True):
            self.longest[key] = max(self.longest[key], now - then)

    def _clocks(self):
        return time.perf_counter(), time.thread_time(), time.thread_time() - Holds.drawing_s


@functools.cache
def _time_the_drawing():
    from qtpy import API_NAME
    from vispy.app import use_app

    surface = use_app(API_NAME).backend_module.CanvasBackend
    paint = surface.paintGL

    def timed_paint(self):
        began = time.thread_time()
        paint(self)
        Holds.drawing_s += time.thread_time() - began

    surface.paintGL = timed_paint


def until(is_done, action, shown=None):
    """Seconds from `action` until `is_done()` (or `shown()`), and the longest holds on the way."""
    from qtpy.QtWidgets import QApplication

    began, holds, until_shown = time.perf_counter(), Holds(), None
    holds.during(action)
    while True:
        holds.during(QApplication.processEvents)
        if shown and until_shown is None and shown():
            until_shown = time.perf_counter() - began
        if is_done():
            return {"seconds": until_shown or time.perf_counter() - began} | holds.longest
        holds.during(lambda: time.sleep(0.002))  # Another thread may keep the GIL for longer.


def in_plugin(widget, action, shown=None):
    return until(lambda: widget.idle, action, shown)


def open_viewer():
    import napari

    _time_the_drawing()
    viewer = napari.Viewer()
    viewer.window.resize(1366, 740)
    return viewer


def open_plugin():
    viewer = open_viewer()
    _, loader = viewer.window.add_plugin_dock_widget("napari-ending", "Teach a nucleus class")
    widget = loader.wait()
    in_plugin(widget, lambda: None)
    return viewer, widget


def medians(rows):
    return {key: statistics.median(row[key] for row in rows) for key in rows[0]}
