"""The plugin on a 100,000 x 100,000 slide with a million nuclei. It needs a screen, or Xvfb.

The slide's tissue repeats every two tiles, so the cache is filled by running four and copying them.
"""

import os
import tempfile
import time
from dataclasses import replace

import napari
import numpy as np
from qtpy.QtWidgets import QApplication

from benchmarks.mosaics import mosaic
from benchmarks.workspace import record
from napari_ending.core.images.tiling import TILE_PX, Tile
from napari_ending.core.labels import Label
from napari_ending.core.scanner import scanning

SIDE, TISSUE_SIDE, CACHED_TILES = 100_000, 40_000, range(35, 62)


def wait(widget):
    """Seconds until the plugin is idle, and the longest that the GUI thread was held meanwhile."""
    began, longest = time.perf_counter(), 0.0
    while not (widget.app.bench.idle and widget.canvas.idle):
        turn = time.perf_counter()
        QApplication.processEvents()
        longest = max(longest, time.perf_counter() - turn)
        time.sleep(0.002)
    return {"seconds": time.perf_counter() - began, "longest_stall": longest}


def pan(viewer, widget):
    """Median seconds for each step of a drag across 3 mm, drawing included."""
    camera, steps = viewer.scene.camera, []
    for _ in range(100):
        began = time.perf_counter()
        camera.center = np.add(camera.center, (0, 0, 30))
        QApplication.processEvents()
        steps.append(time.perf_counter() - began)
    wait(widget)
    return float(np.median(steps))


def fill_cache(app):
    specimen = app.browser.specimen
    with scanning(app.bench.project.model.network) as scanner:
        sources = dict(scanner.scan(specimen, [Tile(r, c) for r in (48, 49) for c in (48, 49)]))
        for row in CACHED_TILES:
            for column in CACHED_TILES:
                source = Tile(48 + row % 2, 48 + column % 2)
                xy = sources[source].xy + np.subtract((column, row), source[::-1]) * TILE_PX
                specimen.cache[scanner._key(row, column)] = replace(sources[source], xy=xy)
    return sources[48, 48]


def main():
    viewer, results = napari.Viewer(), {}
    viewer.window.resize(1366, 740)
    (bare,) = viewer.open(mosaic(SIDE, TISSUE_SIDE), plugin="napari-ending")
    _, widget = viewer.window.add_plugin_dock_widget("napari-ending", "Teach a nucleus class")
    app = widget.app
    wait(widget)
    app.browser.look_at.emit(32_000.0, 32_000.0)
    results["first nuclei"] = wait(widget)
    viewer.scene.camera.zoom = 2
    results["pan step"] = pan(viewer, widget)

    found = fill_cache(app)
    vectors = found.prototypes.astype(np.float32)
    alike = np.argsort(-vectors @ vectors[0])[:40:2]
    app.bench.project.add_labels(1, [Label(*xy, "new") for xy in found.xy[alike].tolist()])
    widget.canvas.stage.fit()
    app.history.learn()
    results["learn, recolour and count"] = wait(widget)
    results["nuclei compared"] = int(app.reviewing.transitions.counts.sum())
    for setting in ("showing_before", "changed_only"):
        app.survey.toggle(setting)
        results[setting] = wait(widget)
    viewer.window.screenshot(os.environ.get("SCREENSHOT"))

    centre = viewer.scene.camera.center
    widget.shut_down()
    bare.visible = True
    viewer.scene.camera.center, viewer.scene.camera.zoom = centre, 2
    results["pan step, napari alone"] = pan(viewer, widget)
    viewer.close()
    record("viewer", results)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["NAPARI_ENDING_HOME"] = home
        main()
