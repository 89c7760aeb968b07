"""The plugin on a 100,000 x 100,000 slide with a million nuclei."""

import os

import numpy as np
from qtpy.QtWidgets import QApplication

from benchmarks.mosaics import mosaic
from benchmarks.speed.clock import in_plugin, open_plugin, seconds
from benchmarks.speed.million import fill_cache
from napari_ending.plugin.state.comparing import Mode

SIDE, TISSUE_SIDE, CACHED_TILES = 100_000, 40_000, range(35, 63)


def pan(viewer):
    """Median seconds for each step of a drag across 3 mm, drawing included."""
    camera = viewer.scene.camera
    camera.zoom = 2

    def step():
        camera.center = np.add(camera.center, (0, 0, 30))
        QApplication.processEvents()

    return seconds(step, 100)


def measure():
    (viewer, widget), results = open_plugin(), {}
    app = widget.app
    in_plugin(widget, lambda: viewer.open(mosaic(SIDE, TISSUE_SIDE), plugin="napari-ending"))
    bare = widget.canvas.image_view.image
    results["first nuclei"] = in_plugin(widget, lambda: app.image_list.look_at.emit(32e3, 32e3))
    results["pan step"] = pan(viewer)

    project = app.opened.project
    project.add_labels(1, fill_cache(project.model, app.image_list.cached_slide, CACHED_TILES))
    in_plugin(widget, widget.canvas.image_view.fit)
    results["learn, recolour and count"] = in_plugin(widget, app.learning.learn)
    results["nuclei compared"] = int(app.reviewing.transitions.counts.sum())
    app.labelling.choose("stromal")
    results["label, and count again"] = in_plugin(widget, lambda: app.labelling.click(50e3, 50e3))
    for mode in (Mode.BEFORE, Mode.CHANGED_ONLY):
        results[mode.name.lower()] = in_plugin(widget, lambda m=mode: app.comparing.toggle(m))
    viewer.window.screenshot(os.environ.get("SCREENSHOT"))

    centre = viewer.scene.camera.center
    widget.shut_down()
    bare.visible, viewer.scene.camera.center = True, centre
    results["pan step, napari alone"] = pan(viewer)
    viewer.close()
    return results
