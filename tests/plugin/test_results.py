import json

import numpy as np
import pytest
from PIL import Image
from qtpy.QtCore import Qt, QUrl
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QInputDialog

from tests.helpers import read_csv


def test_from_a_case_sheet_through_a_check_to_a_figure(teacher, tile, nest, tmp_path):
    user, app, widget = teacher, teacher.app, teacher.widget
    Image.fromarray(nest[:256, :256]).save(tile.with_name("other.png"))
    user.open(tile.with_name("other.png"))
    widget.stages.open(widget.scores)
    user.settle()
    assert "Precision\n–\nnot measured" in widget.scores.page.toPlainText()

    widget.stages.open(widget.results)
    user.press(widget.results.by_case)
    page = widget.results.window_by_case.page
    (tmp_path / "sheet.csv").write_text("image;case;group\ntile;<i>Smith;A\nothr;Jones;B\n")
    page.tabs.setCurrentWidget(page.cases)
    user.will_pick(tmp_path / "sheet.csv")
    user.press(page.cases.sheet)
    assert 'no row for other.png (line 3 has "othr")' in user.notice
    page.cases.table.selectRow(1)
    page.cases.name.setText("Jones")
    user.press(page.cases.set_case)
    user.press(page.count)
    together, smith, jones = app.results.table.rows
    assert page.table.rows[1][0] == "<i>Smith" and jones.case.name == "Jones"
    assert together.total == smith.total + jones.total > 20

    page.tabs.setCurrentWidget(page.table)
    page.table.selectRow(1)
    QTest.keyClick(page.table, Qt.Key.Key_Return)
    user.settle()
    assert len(app.gallery.questions) == smith.total and not page.isVisible()

    user.press(widget.results.by_case)
    user.press(page.check.first)
    labels = user.project.labels.digest()
    for _ in range(40):
        app.gallery.answer("stromal")
    user.press(widget.results.by_case)
    assert "Finish or close the check" in user.notice
    folder = tmp_path / "project"
    app.opened.save_project_as(folder)
    user.settle()
    user.press(widget.results.by_case)
    assert page.check.first.text() == "Finish the check (60 left)"
    user.press(page.check.first)
    for _ in range(60):
        app.gallery.answer("stromal")
    user.settle()
    assert page.isVisible() and "most of its calls are wrong" in page.finding.text()
    assert app.results.table.rows[0].corrected.value == 12, "only the labelled ones are left"
    assert user.project.labels.digest() == labels
    assert "precision 0.00" in widget.history.list.item(0).text()

    user.will_pick(tmp_path / "out")
    user.press(page.save)
    rows = [row for row in read_csv(tmp_path / "out/cases.csv") if row["class"] == "lymphocyte"]
    assert (rows[0]["count"], rows[0]["corrected"]) == (str(smith.total), "12.0")
    for untick, is_told in [((), True), ((0, 1), False)]:
        user.accept_next_dialog(untick)
        user.press(page.report)
        text = "".join((tmp_path / f"out/report.{form}").read_text() for form in ("html", "json"))
        assert ("Smith" in text, "image/jpeg" in text) == (is_told, is_told)
        assert "12 lymphocyte" in text and "100 blind answers" in text and "0.5 µm/px" in text

    # A later version is scored on the same answers, until they are released.
    app.labelling.choose("stromal")
    app.labelling.click(128, 128)
    app.learning.learn()
    widget.results.window_by_case.hide()
    widget.stages.open(widget.scores)
    user.settle()
    assert "Score v3 on the check" in widget.scores.page.toPlainText()
    widget.scores.page.anchorClicked.emit(QUrl("#2"))
    user.settle()
    lymphocyte = app.scoring.assessment.scores.classes[2]
    assert lymphocyte.before.source == lymphocyte.after.source == "blind check"
    app.checking.actions("lymphocyte", user.project.cohort)[-1].run()
    user.settle()
    assert user.project.labels.tally()["stromal"] >= 100
    assert [action.title for action in app.checking.actions("lymphocyte", user.project.cohort)] == [
        "Check this class"
    ]
    assert "checks" in json.loads((tmp_path / "out/report.json").read_text())


def test_regions_and_the_density_map(user, patch, tmp_path, monkeypatch):
    pixels = np.full((2100, 2600, 3), 244, np.uint8)
    pixels[1700:1956, 2200:2520] = patch
    Image.fromarray(pixels).save(tmp_path / "slide.tif")
    user.open(tmp_path / "slide.tif")
    tab = user.widget.results
    user.widget.stages.open(tab)
    user.press(tab.hotspot)
    whole, spot = user.app.image_counts.tallies[0], user.app.density.density.hotspot
    assert (spot.nuclei, spot.area_mm2) == pytest.approx(
        (whole.counts["stromal"], whole.area_mm2), rel=0.02
    )
    assert user.viewer.layers["stromal per mm²"].colorbar.visible
    user.press(tab.map)
    assert "stromal per mm²" not in user.viewer.layers

    user.menu(tab.edit, "Draw a region")
    user.drag((2100, 1600), (2360, 2000))
    tab.place.setCurrentIndex(1)
    monkeypatch.setattr(QInputDialog, "getText", lambda *_, **__: ("fold", True))
    user.menu(tab.edit, "Rename")
    inside = user.app.image_counts.tallies[1]
    assert (inside.region, tab.table.rows[0][1]) == (
        "fold",
        str(inside.counts["epithelial"]),
    )
    user.menu(tab.edit, "Exclude it")
    (rest,) = user.app.image_counts.tallies
    assert rest.counts["epithelial"] + inside.counts["epithelial"] == whole.counts["epithelial"]
    assert rest.area_mm2 + inside.area_mm2 == pytest.approx(whole.area_mm2)
