import threading
import time

import numpy as np
import pytest
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QInputDialog

from napari_ending.core.project.snapshot import Snapshot
from napari_ending.plugin.demo import start_demo

CTRL, SHIFT = Qt.KeyboardModifier.ControlModifier, Qt.KeyboardModifier.ShiftModifier


def test_the_demo_from_example_clicks_to_flicking(user):
    invitation = start_demo(user.widget)
    user.settle()
    assert user.project.model.class_names == ["epithelial", "stromal"]
    assert "an estimate" in user.widget.images.scale.text()
    old = user.inked("Old classes")
    assert old > 0 == user.inked("New classes")

    user.press(invitation.fill)
    assert user.widget.banner.next_step.text() == "Next: Press Learn."
    user.press(user.widget.learning.learn)
    assert user.inked("New classes") > 0 and user.inked("Old classes") < old
    user.key(Qt.Key.Key_F)
    assert (user.inked("Old classes"), user.inked("New classes")) == (old, 0)
    user.key(Qt.Key.Key_F)
    assert user.inked("New classes") > 0
    assert user.widget.verticalScrollBar().maximum() == 0
    assert user.widget.body.minimumSizeHint().width() <= user.widget.viewport().width()


def test_clicks_keys_undo_and_the_tally(user, tile, patch_nuclei):
    user.open(tile)
    first, second = patch_nuclei.xy[np.argsort(-patch_nuclei.areas_um2)[:2]]
    user.click(*first)
    assert not user.project.labels.tally(), "no class is chosen yet"

    user.key(Qt.Key.Key_3)
    user.click(*(first + 2))
    user.click(*first)
    (label,) = user.project.labels.on(1)
    assert (label.x, label.y, label.name) == (*map(pytest.approx, first), "stromal")
    marks = user.viewer.layers["Your labels"]
    dot = marks.data_to_world(np.argwhere(marks.data[..., 3]).mean(0))
    assert user.widget.canvas.image_view.to_image(dot) == pytest.approx(first, abs=1)
    assert user.widget.classes.list.topLevelItem(2).text(2) == "1"

    user.key(Qt.Key.Key_0)
    user.click(*first)
    user.click(*second)
    assert user.project.labels.tally() == {"not a nucleus": 2}
    user.click(*second, Qt.MouseButton.RightButton)
    for expected in ({"not a nucleus": 2}, {"not a nucleus": 1}, {"stromal": 1}):
        user.key(Qt.Key.Key_Z, CTRL)
        assert user.project.labels.tally() == expected
    user.key(Qt.Key.Key_Z, CTRL | SHIFT)
    assert user.project.labels.tally() == {"not a nucleus": 1}

    centre = user.viewer.scene.camera.center
    user.drag(second, second + 40)
    assert user.viewer.scene.camera.center != centre
    assert user.project.labels.tally().total() == 1


def test_outlines_are_drawn_on_their_nuclei(user, tile, patch_nuclei):
    user.open(tile)
    nucleus = patch_nuclei[np.hypot(*(patch_nuclei.xy - (160, 128)).T).argsort()[:1]]
    user.app.image_list.look_at.emit(*nucleus.xy[0].tolist())
    user.settle()
    overlay, image = user.viewer.layers["Old classes"], user.widget.canvas.image_view.image
    for x, y in nucleus.outlines[0]:
        row, column = np.round(overlay.world_to_data(image.data_to_world((y - 0.5, x - 0.5))))
        assert overlay.data[int(row), int(column), 3] > 0


def test_a_cancelled_or_failed_step_changes_nothing(user, tile, clicks, monkeypatch):
    user.open(tile)
    user.add_class("lymphocyte")
    user.click(*clicks[0][:2])
    release, learn = threading.Event(), Snapshot.learn
    monkeypatch.setattr(Snapshot, "learn", lambda *given: (learn(*given), release.wait(30))[0])
    user.press(user.widget.learning.learn, settle=False)
    assert user.widget.learning.cancel.isVisible()
    user.click(*clicks[1][:2])
    user.press(user.widget.learning.cancel)
    release.set()

    moved = tile.rename(tile.with_name("moved.png"))
    user.press(user.widget.learning.learn)
    assert "tile.png is no longer at" in user.notice
    assert len(user.project.versions.all()) == 1
    assert user.project.labels.tally() == {"lymphocyte": 2}

    user.key(Qt.Key.Key_PageDown)
    user.will_pick(moved)
    user.press(user.widget.images.relink)
    user.press(user.widget.learning.learn)
    assert "lymphocyte" in user.project.model.class_names


def test_the_pixel_size_is_asked_once_for_a_folder(user, tile, patch):
    from PIL import Image

    Image.fromarray(patch[::-1]).save(tile.with_name("z.png"), dpi=(72, 72))
    Image.fromarray(patch[..., 0]).save(tile.with_name("grey.png"))
    user.open(tile.parent, mpp=None)
    assert "grey.png" in user.notice and "H&E" in user.notice
    assert "pixel size" in user.widget.banner.next_step.text()
    user.widget.images.mpp.value = 0.4567
    user.press(user.widget.images.set_mpp)
    user.key(Qt.Key.Key_PageDown)
    assert (user.app.image_list.entry.name, user.app.image_list.cached_slide.slide.mpp) == (
        "z.png",
        0.4567,
    )
    assert user.inked("Old classes") > 0


def test_class_names_stay_text(user, tile):
    user.open(tile)
    user.add_class("<b>a&b</b>")
    assert "<b>a&b</b>" in user.widget.banner.next_step.text()
    assert user.widget.banner.next_step.textFormat() == Qt.TextFormat.PlainText
    user.add_class("None")
    assert "Choose another class name" in user.notice


def test_an_import_cancelled_too_late_is_shown_and_can_be_undone(user, qtbot, tile, label_folder):
    user.open(tile)
    user.app.importing.import_folder(label_folder)
    deadline = time.monotonic() + 30
    while not user.project.labels.tally() and time.monotonic() < deadline:
        time.sleep(0.01)  # No events are handled, so the window has yet to hear of it.
    user.app.opened.jobs.task._thread.submit(int).result()
    user.press(user.widget.learning.cancel)
    qtbot.waitUntil(lambda: user.notice.startswith("Imported 20"))
    assert user.dots() > 15
    user.app.undo()
    assert not user.project.labels.tally()


def test_a_class_clicked_on_an_old_one_is_offered_and_learnt_as_its_subtype(
    user, tile, clicks, monkeypatch
):
    panel, offer = user.widget.classes, user.widget.subtype_offer.accept
    user.open(tile)
    user.add_class("lymphocyte")
    assert not offer.isVisible()
    for x, y, _ in clicks[:12]:
        user.click(x, y)
    user.settle()
    assert offer.text() == "Add lymphocyte as a subtype of inflammatory"
    user.press(user.widget.learning.learn)
    assert user.widget.changes.forgetting.text().startswith("Lost on reference tissue: epithelial")

    user.press(offer)
    assert (
        user.project.model.class_names[-1]
        == "inflammatory: lymphocyte"
        == user.app.labelling.active
    )
    assert not user.project.has_unlearnt_labels and not offer.isVisible()
    user.key(Qt.Key.Key_2)
    user.click(*clicks[0][:2])
    assert 'such as "inflammatory: other"' in user.notice
    monkeypatch.setattr(QInputDialog, "getText", lambda *_, **__: ("fibroblast", True))
    user.trigger(panel.menu_for(user.project.classes[2]), "Add a subtype")
    rows = [panel.list.topLevelItem(row) for row in range(1, 5)]
    assert [(row.text(0).strip(), row.text(1), row.text(4)) for row in rows] == [
        ("inflammatory", "2", ""),
        ("└ lymphocyte", "4", ""),
        ("stromal", "3", ""),
        ("└ fibroblast", "5", "to learn"),
    ]
    user.trigger(panel.menu_for(user.project.classes[1]), "Remove")
    assert "has subtypes" in user.notice
