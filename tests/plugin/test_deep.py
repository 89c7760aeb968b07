import subprocess
import sys
import tarfile

import numpy as np
import pytest
import shapely
from qtpy.QtCore import Qt

from napari_ending import load_model
from napari_ending.plugin.state.pen import Tool
from tests.core.test_released_formats import FORMAT_1
from tests.helpers import read_csv

CTRL = Qt.KeyboardModifier.ControlModifier


@pytest.fixture
def artist(user, tile):
    user.open(tile)
    user.add_class("cell")
    user.widget.stages.open(user.widget.draw)
    return user


def draw(user, tool, *points):
    user.press(user.widget.draw.tools[tool])
    user.drag(*points)
    return user.project.labels.on(1)


def circle(x, y, radius=16):
    return shapely.get_coordinates(shapely.Point(x, y).buffer(radius, quad_segs=3))


def test_outline_split_merge_delete_and_undo(artist, tmp_path):
    view = artist.viewer.scene.camera.center
    (whole,) = draw(artist, Tool.OUTLINE, *circle(100, 100))
    assert artist.viewer.scene.camera.center == view, "the pen does not pan"
    assert whole.outline.area == pytest.approx(np.pi * 16**2, rel=0.1)
    assert artist.inked("Your labels") > 0

    halves = draw(artist, Tool.SPLIT, (100, 82), (100, 118))
    assert sum(whole.outline.contains(shapely.Point(h.x, h.y)) for h in halves) == 2
    artist.key(Qt.Key.Key_Z, CTRL)
    assert artist.project.labels.on(1) == [whole]
    artist.key(Qt.Key.Key_Z, CTRL | Qt.KeyboardModifier.ShiftModifier)
    merged = [n for n in draw(artist, Tool.MERGE, (94, 100), (106, 100)) if n.outline.area > 600]
    assert len(merged) == 1

    artist.press(artist.widget.draw.tools[Tool.CLICK])
    artist.key(Qt.Key.Key_3)
    artist.click(108, 104)
    relabelled = artist.project.labels.on(1)[-1]
    assert (relabelled.name, relabelled.outline) == ("stromal", merged[0].outline)

    artist.app.exporting.one_file(tmp_path / "out.csv")
    artist.settle()
    rows = read_csv(tmp_path / "out.csv")
    (inside,) = [r for r in rows if np.hypot(float(r["x"]) - 100, float(r["y"]) - 100) < 14]
    assert float(inside["area_um2"]) == pytest.approx(relabelled.outline.area / 4, rel=0.05)
    assert relabelled not in draw(artist, Tool.DELETE, (100, 100), (101, 101))


def test_the_model_s_outlines_can_be_split_and_deleted(artist, patch_nuclei):
    (x, y), other = patch_nuclei.xy[np.argsort(-patch_nuclei.areas_um2)[:2]]
    assert not draw(artist, Tool.SPLIT, (x, y), (x + 1, y + 1))
    assert "right across" in artist.notice
    pieces = draw(artist, Tool.SPLIT, (x - 18, y), (x + 18, y))
    assert len(pieces) >= 2 and {piece.name for piece in pieces} == {"cell"}
    assert draw(artist, Tool.DELETE, other, other + 1)[-1].name == "not a nucleus"
    artist.widget.stages.open(artist.widget.ask)
    assert artist.app.pen.tool == Tool.CLICK


@pytest.mark.usefixtures("brief_training")
def test_outlines_are_learnt_and_a_deep_step_is_cancelled_taken_and_discarded(
    artist, qtbot, tmp_path, monkeypatch
):
    monkeypatch.setattr("napari_ending.core.learning.deep.step.UPDATES_PER_MINUTE", 60)
    page, learning, start = artist.widget.deep, artist.widget.learning, artist.project.model
    for x in range(40, 290, 50):
        labels = draw(artist, Tool.OUTLINE, *circle(x, 120))
    artist.press(artist.widget.draw.complete)
    artist.drag((10, 90), (300, 150))
    assert [region.classes for region in artist.app.image_list.regions] == [{"cell"}]
    artist.press(learning.learn)
    quick = artist.project.model
    (shown,) = artist.app.visible.tiles.values()
    is_cell = shown.after == quick.channel_of("cell")
    assert np.median(shown.radii[is_cell]) > 12 > np.median(shown.earlier_radii[is_cell])

    artist.widget.stages.open(page)
    artist.press(page.start, settle=False)
    qtbot.waitUntil(lambda: len(artist.app.learning.losses) > 2, timeout=60_000)
    assert not page.plot.grab().isNull()
    artist.will_pick(tmp_path / "named")
    for entry in ("Save as", "New"):
        artist.menu(artist.widget.project.menu, entry, settle=False)
        assert "Wait for the work" in artist.notice and artist.app.opened.jobs.task.busy
    artist.press(learning.cancel)
    assert artist.project.model.id == quick.id

    page.minutes.setValue(0.1)
    artist.press(page.start)
    assert artist.project.model.network.fingerprint != start.network.fingerprint
    assert artist.project.labels.on(1) == labels
    assert artist.widget.changes.isVisible() and artist.widget.changes.table.rowCount() > 1
    assert artist.inked("Old classes") > 0
    artist.press(artist.widget.decision.discard)
    assert artist.project.model.id == quick.id


def test_an_older_model_moves_to_the_new_network_in_one_click(user, tile, clicks, model, tmp_path):
    with tarfile.open(FORMAT_1 / "bundled-network.tar.xz") as archive:
        archive.extract("taught.ending", tmp_path, filter="data")
    history = user.widget.history
    assert history.move_on.isHidden()
    user.app.opened.new_project(old := load_model(tmp_path / "taught.ending"))
    user.open(tile)
    user.click(*clicks[0][:2])
    user.press(history.move_on)
    assert user.project.model.network.fingerprint == model.network.fingerprint
    assert history.move_on.isHidden() and user.widget.changes.table.rowCount() > 1
    user.press(user.widget.decision.discard)
    assert user.project.model.id == old.id and not history.move_on.isHidden()


def test_what_a_deep_step_imports_can_load_in_a_window_that_is_already_drawing():
    script = (
        "import os, sys, napari, napari_ending.plugin.widgets.loader; viewer = napari.Viewer();"
        "assert 'torch' not in sys.modules, 'the dock must appear without waiting for torch';"
        "viewer.window.add_plugin_dock_widget('napari-ending', 'Teach a nucleus class')[1].wait();"
        "import torch; torch.optim.AdamW([torch.zeros(1)]); os._exit(0)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
