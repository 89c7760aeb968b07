"""Launch to the first overlay, beside napari with the same tile and `import torch`.

Opening the panel is timed here too, since it needs a process that has yet to import torch.
"""

import json
import subprocess
import sys

from benchmarks.speed.clock import command, medians, seconds
from napari_ending.core.images import samples

_OPEN = """
import os, sys, napari
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QApplication
viewer = napari.Viewer()
viewer.open(sys.argv[1], plugin="napari")
"""
_BARE = "import torch; QApplication.processEvents(); os._exit(0)"
_OURS = """
viewer.window.add_plugin_dock_widget("napari-ending", "Teach a nucleus class")
def leave_if_drawn():
    if "Old classes" in viewer.layers and viewer.layers["Old classes"].data.size > 4:
        QApplication.processEvents()
        os._exit(0)
# Qt's own loop, as users have it. Under processEvents alone, napari's busy spinner never stops.
timer = QTimer(interval=2)
timer.timeout.connect(leave_if_drawn)
timer.start()
napari.run()
"""
_PANEL = """
import json, os
from benchmarks.speed.clock import open_viewer, until
viewer, docked = open_viewer(), []
until(lambda: True, lambda: None)
def open_panel():
    docked.extend(viewer.window.add_plugin_dock_widget("napari-ending", "Teach a nucleus class"))
print(json.dumps(until(lambda: docked[1].panel, open_panel)), flush=True)
os._exit(0)
"""
_LAYERS = """
import json, os, numpy
from benchmarks.speed.clock import medians, open_viewer, until
viewer = open_viewer()
def add():
    viewer.add_image(numpy.zeros((1000, 1000, 3), "u1"))
print(json.dumps(medians([until(lambda: True, add) for _ in range(4)])), flush=True)
os._exit(0)
"""


def holds_in(script):
    run = [sys.executable, "-c", script]
    return json.loads(subprocess.check_output(run, timeout=120))


def measure():
    def launch(script):
        run = [sys.executable, "-c", _OPEN + script, samples.NEST]
        return seconds(lambda: subprocess.run(run, check=True, timeout=120), 5)

    results = {"napari and torch": launch(_BARE), "first overlay": launch(_OURS)}
    ratio = results["first overlay"] / results["napari and torch"]
    for name, script in {"open the panel": _PANEL, "napari alone adds a layer": _LAYERS}.items():
        results[name] = medians([holds_in(script) for _ in range(3)])
    return results | {"ratio": ratio, "help": command("--help")}
