from collections import Counter

import numpy as np
import pytest
from PIL import Image
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication, QPushButton

from napari_ending.core.model.heads import Calls
from napari_ending.core.nuclei.channels import FIRST_CLASS
from napari_ending.core.nuclei.matching import Outlines
from napari_ending.core.nuclei.outlines import RAYS
from napari_ending.core.review.changes import Changes, Comparison
from napari_ending.plugin.canvas.overlays import Style, paint_nuclei
from napari_ending.plugin.canvas.painting import Frame
from napari_ending.plugin.widgets import dialogs
from napari_ending.plugin.widgets.class_list import EYE, FOUND
from tests.helpers import read_csv

LEFT = Qt.MouseButton.LeftButton


def colours_drawn(user):
    pictures = [user.viewer.layers[name].data for name in ("Old classes", "New classes")]
    drawn = {tuple(rgb) for p in pictures for rgb in np.unique(p[p[..., 3] > 0][:, :3], axis=0)}
    return {c.name for c in user.project.classes if c.rgb in drawn}


def test_eyes_hover_sliders_and_the_overview(teacher, clicks, tmp_path):
    user, classes, corners = teacher, teacher.widget.classes.list, teacher.widget.canvas.corners
    eyes = [classes.visualRect(classes.model().index(row, EYE)) for row in range(3)]
    user.click_item(classes, eyes[0])
    assert colours_drawn(user) == {"stromal", "lymphocyte"}
    assert user.app.labelling.active == "lymphocyte"
    user.key(Qt.Key.Key_I)
    assert colours_drawn(user) == {"lymphocyte"}
    outlines = user.inked("New classes")
    user.press(corners.bar.fill)
    assert user.inked("New classes") > 2 * outlines
    assert user.project.labels.tally().total() == 12, "the button's click is not the canvas's"
    QTest.keyPress(user.surface, Qt.Key.Key_H)
    assert [layer.name for layer in user.viewer.layers if layer.visible] == ["tile.png"]
    QTest.keyRelease(user.surface, Qt.Key.Key_H)
    assert all(layer.visible for layer in user.viewer.layers)

    user.click(*clicks[0][:2])
    call, label = corners.hover.text().splitlines()
    assert call.startswith("Model v2: lymphocyte, ") and label == "Your label: lymphocyte"

    counts = [int(classes.topLevelItem(2).text(FOUND))]
    for steps in (-4, -8):
        classes.slider(2).handle.setValue(steps)
        user.settle()
        counts.append(int(classes.topLevelItem(2).text(FOUND)))
    assert counts[0] > counts[1] > counts[2] >= 12
    assert len(user.project.versions.all()) == 3, "the second move replaces the first"
    user.will_pick(tmp_path / "out")
    user.press(user.widget.export.this_image)
    exported = Counter(row["class"] for row in read_csv(tmp_path / "out" / "tile.nuclei.csv"))
    assert exported["lymphocyte"] == counts[2]
    assert user.project.model.id in user.widget.learning.status.text()
    assert user.project.model.id in (tmp_path / "out" / "cohort.csv").read_text(encoding="utf-8")

    assert not corners.overview.isVisible(), "all of the image is in view"
    user.trigger(corners.bar.power.menu(), "80x")
    assert 1 / user.viewer.scene.camera.zoom == pytest.approx(0.125)
    assert corners.bar.power.text() == "80x ▾" and corners.overview.isVisible()
    spot = QPoint(corners.overview.width() // 4, corners.overview.height() // 2)
    QTest.mouseClick(corners.overview, LEFT, pos=spot)
    user.settle()
    assert user.viewer.scene.camera.center[1:] == pytest.approx((64, 40), abs=2)
    assert corners.overview.box.contains(spot) and user.project.labels.tally().total() == 12


def test_two_images_and_what_closing_the_panel_leaves(user, tile, patch, clicks, monkeypatch):
    viewer, pressed = user.viewer, []
    viewer.bind_key("L", lambda _: pressed.append("L"))
    viewer.canvas.overlays.text.update({"text": "mine", "visible": True})
    Image.fromarray(patch[:128]).save(tile.with_name("upper.png"))
    user.open(tile.parent)
    user.teach(clicks[:3])
    user.key(Qt.Key.Key_L)
    assert viewer.canvas.overlays.text.text == "After (v2)" and not pressed

    chooser = user.widget.images.choice
    chooser.showPopup()
    user.settle()
    assert chooser.lines(0) == ["1/2  tile.png", "3 labels", "Quality: ok"]
    previews = [user.app.previews.get(entry).shape for entry in user.project.images.all()]
    assert previews == [(153, 192, 3), (76, 192, 3)]
    chooser.hidePopup()

    in_both = user.app.reviewing.transitions.counts.sum()
    user.widget.changes.this_image.click()
    user.settle()
    in_this = user.app.reviewing.transitions.counts[:, FIRST_CLASS:].sum()
    found = user.app.image_counts.tallies[0].counts
    assert in_both > in_this == sum(found.values()) - found["unclassified"]

    asked = []
    monkeypatch.setattr(dialogs, "confirm", lambda _, question, then: asked.append(question))
    user.add_class("epithelal")
    assert 'looks like "epithelial"' in asked[0] and len(user.project.classes) == 4

    user.dock.destroyOnClose()
    user.window.activateWindow()
    QApplication.processEvents()
    QTest.keyClick(user.surface, Qt.Key.Key_L)
    assert pressed == ["L"] and viewer.canvas.overlays.text.text == "mine"
    assert not viewer.canvas.overlays.scale_bar.visible
    assert not any(button.isVisible() for button in user.surface.findChildren(QPushButton))


def test_one_rare_nucleus_in_a_crowd_is_drawn_large_at_low_power(model):
    count, rare = 200_000, FIRST_CLASS + 1
    xy = np.random.default_rng(0).uniform(0, 40_000, (count, 2)).astype(np.float32)
    nuclei = Outlines(xy, np.broadcast_to(np.float16(8), (count, RAYS)))
    calls = Calls(np.full(count, FIRST_CLASS, np.uint8), np.ones(count, np.float32))
    xy[1], calls.channel[1] = 20_000, rare
    found, frame = Changes.between(nuclei, calls, nuclei, calls), Frame(0, 0, 50, 800, 800, 0.5)
    style = Style(
        before=False, changed_only=False, hidden=(), is_filled=False, chosen="inflammatory"
    )
    picture, _ = paint_nuclei(frame, [found], Comparison(model, model), style)
    own = np.argwhere((picture[..., :3] == model.channels[rare].rgb).all(2))
    assert len(own) > 60 and own.mean(0) == pytest.approx((400, 400), abs=1)
