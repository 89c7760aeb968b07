"""Timing a call, a command, or the plugin."""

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


def in_plugin(widget, action, shown=None):
    """Seconds until the plugin is idle (or `shown()`), and the longest hold on the GUI thread."""
    from qtpy.QtWidgets import QApplication

    began = time.perf_counter()
    action()
    longest, until_shown = time.perf_counter() - began, None
    while True:
        longest = max(longest, seconds(QApplication.processEvents))
        if shown and until_shown is None and shown():
            until_shown = time.perf_counter() - began
        if widget.app.opened.jobs.idle and widget.canvas.idle:
            return {"seconds": until_shown or time.perf_counter() - began, "stall": longest}
        time.sleep(0.002)


def open_plugin():
    import napari

    viewer = napari.Viewer()
    viewer.window.resize(1366, 740)
    _, widget = viewer.window.add_plugin_dock_widget("napari-ending", "Teach a nucleus class")
    in_plugin(widget, lambda: None)
    return viewer, widget


def medians(rows):
    return {key: statistics.median(row[key] for row in rows) for key in rows[0]}
