import json

import pytest
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QInputDialog

import napari_ending as ending
from napari_ending.core.nuclei.channels import UNSEEN
from napari_ending.plugin.state.comparing import Mode
from tests.helpers import read_csv


def test_from_a_cell_of_the_table_to_a_label(teacher):
    user, table, gallery = teacher, teacher.widget.changes.table, teacher.widget.gallery
    taken = (UNSEEN, user.project.model.channel_of("lymphocyte"))
    assert user.widget.changes.cells[0] == taken
    assert [table.item(0, column).text() for column in (0, 1)] == ["unclassified", "lymphocyte"]
    cell = table.item(0, 2)
    user.click_item(table, table.visualItemRect(cell))
    questions, grid = user.app.gallery.questions, gallery.grid
    assert gallery.isVisible() and len(questions) == int(cell.text()) > 20
    assert 0 < sum(question.label == "lymphocyte" for question in questions) <= 12

    rows = [row for row, question in enumerate(questions) if not question.label][1:4]
    user.click_item(grid, grid.visualRect(grid.model().index(rows[0], 0)))
    camera = user.viewer.scene.camera
    assert camera.center[:0:-1] == pytest.approx(questions[rows[0]].spot.xy * 0.5, abs=0.5)
    assert 1 / camera.zoom == pytest.approx(0.25), "40x"
    for key in (Qt.Key.Key_B, Qt.Key.Key_A, Qt.Key.Key_1):
        user.key(key)
    answers = [user.app.labelling.labels_on(1, questions[row].spot)[0].name for row in rows]
    assert answers == ["unclassified", "lymphocyte", "epithelial"]
    user.key(Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
    assert (questions[rows[2]].answer, user.app.gallery.index) == (None, rows[2])
    user.key(Qt.Key.Key_L)
    assert user.project.versions.current.number == 3
    assert not gallery.isVisible()

    assert user.inked("New classes") > 0, "a second step leaves the class new"
    user.trigger(user.widget.classes.menu_for(user.project.classes[2]), "Count it as an old")
    assert user.inked("New classes") == 0


def test_changes_only_the_heat_map_and_side_by_side(teacher):
    user, camera = teacher, teacher.viewer.scene.camera
    user.key(Qt.Key.Key_C)
    assert user.inked("New classes") > 0 == user.inked("Old classes")
    zoom, camera.zoom = camera.zoom, 0.2
    user.settle()
    assert (user.viewer.layers["New classes"].data[..., 0] == 255).all()
    legend = user.widget.canvas.corners.legend
    per_mm2 = user.app.reviewing.transitions.counts[UNSEEN].sum() / (0.16 * 0.128)
    assert legend.isVisible() and per_mm2 / 3 < legend.greatest < per_mm2 * 3
    camera.zoom = zoom
    user.key(Qt.Key.Key_C)

    user.press(user.widget.changes.views[Mode.SIDE_BY_SIDE])
    second = user.widget.canvas.second
    other = second.image_view.viewer.scene.camera
    assert [bool(layer.data[..., 3].any()) for layer in second.image_view.viewer.layers[1:]] == [
        True,
        False,
    ]
    camera.center = (0, 50, 60)
    other.zoom = 9
    assert (other.center, camera.zoom) == (pytest.approx((0, 50, 60)), pytest.approx(9))
    user.press(user.widget.changes.views[Mode.SIDE_BY_SIDE])
    assert user.widget.canvas.second is None


def test_each_way_of_asking(teacher, patch_nuclei):
    user, ask, gallery = teacher, teacher.widget.ask, teacher.app.gallery
    user.press(ask.questions)
    asked = gallery.question_set
    user.key(Qt.Key.Key_2)
    user.key(Qt.Key.Key_S)
    assert [question.answer for question in asked.questions[:3]] == [
        "stromal",
        None,
        None,
    ] and gallery.index == 2
    user.key(Qt.Key.Key_L)
    assert gallery.question_set is not asked and len(gallery.question_set.questions) == 20
    assert not any(
        user.app.labelling.labels_on(1, question.spot)
        for question in gallery.question_set.questions
    )

    user.press(ask.alike)
    assert "Are these lymphocyte too?" in user.widget.gallery.title.text()
    tumour = patch_nuclei[patch_nuclei.classes == "epithelial"]
    mistake = tumour.xy[tumour.confidence.argmax()]
    user.click(*mistake)
    user.press(ask.second_look)
    first = gallery.question_set.questions[0]
    assert first.caption == "You: lymphocyte\nModel: epithelial"
    assert first.spot.xy == pytest.approx(mistake)
    user.app.history.go_to(1)
    user.press(ask.new_types)
    assert gallery.question_set.questions[0].caption.startswith("Group A")
    user.click(*gallery.question_set.questions[0].spot.xy)
    user.key(Qt.Key.Key_1)
    assert user.app.labelling.active == "epithelial", "after a click on tissue, keys choose a class"


def test_history_class_edits_and_exports(teacher, tmp_path, monkeypatch):
    user, widget = teacher, teacher.widget
    learnt, drawn = user.project.model.id, user.inked("New classes")
    user.press(widget.decision.discard)
    assert user.inked("New classes") == 0
    widget.history.list.setCurrentRow(0)
    assert "built on v1" in widget.history.list.item(0).text()
    user.press(widget.history.go)
    assert (user.project.model.id, user.inked("New classes")) == (learnt, drawn)

    monkeypatch.setattr(QInputDialog, "getText", lambda *_, **__: ("T cell", True))
    user.trigger(widget.classes.menu_for(user.project.classes[2]), "Rename")
    user.will_pick(tmp_path / "mine")
    user.press(widget.export.model)
    assert ending.load_model(tmp_path / "mine.ending").class_names[-1] == "T cell"
    user.will_pick(tmp_path / "out")
    user.accept_next_dialog()
    user.press(widget.export.report)
    user.press(widget.export.this_image)
    user.press(widget.export.labels)
    assert "12 label(s)" in user.notice and (tmp_path / "out/labels/tile.geojson").exists()
    rows = read_csv(tmp_path / "out" / "tile.nuclei.csv")
    assert [row["class"] for row in rows if row["source"] == "label"] == ["T cell"] * 12
    assert json.loads((tmp_path / "out" / "report.json").read_text())["changes"]["taken"] > 20

    widget.canvas.image_view.image.save(str(tmp_path / "plain.tif"))
    assert (tmp_path / "plain.tif").exists()
    user.viewer.layers["Old classes"].save(str(tmp_path / "a.geojson"))
    user.settle()
    assert len(json.loads((tmp_path / "a.geojson").read_text())["features"]) == len(rows)
    user.trigger(widget.classes.menu_for(user.project.classes[2]), "Remove")
    assert user.project.model.class_names == ["epithelial", "stromal"]
