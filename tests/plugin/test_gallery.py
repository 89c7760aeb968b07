import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QDockWidget

from napari_ending.core.review.crops import Spot
from napari_ending.plugin.state.gallery import Question, QuestionSet
from napari_ending.plugin.widgets.nucleus_picture import words_under


def questions_about(user, nuclei, **fields):
    image = user.app.image_list.cached_slide
    spots = (Spot(image, xy, radii) for xy, radii in zip(nuclei.xy, nuclei.radii, strict=True))
    return [Question(1, spot, **fields) for spot in spots]


def ask(user, question_set):
    user.app.gallery.ask(lambda _: question_set)
    user.settle()


def pick(user, row, modifiers=Qt.KeyboardModifier.NoModifier):
    grid = user.widget.gallery.grid
    centre = grid.visualRect(grid.model().index(row, 0)).center()
    QTest.mouseClick(grid.viewport(), Qt.MouseButton.LeftButton, modifiers, centre)
    user.settle()


def showing(user):
    docks = user.window.findChildren(QDockWidget)
    return {dock.objectName(): dock.geometry() for dock in docks if dock.isVisible()}


def test_many_answers_at_once_with_live_learning_and_then_a_blind_check(user, tile, patch_nuclei):
    dock, gallery = user.widget.gallery, user.app.gallery
    user.open(tile)
    docks, size = showing(user), user.window.size()
    lymphocytes = patch_nuclei[patch_nuclei.classes == "inflammatory"]
    many = lymphocytes[np.arange(20_000) % len(lymphocytes)]
    ask(user, QuestionSet("Right?", questions_about(user, many, call="inflammatory")))
    cut = [q for q in gallery.questions if gallery.thumbnails.get(q) is not None]
    assert 10 < len(cut) < 100 and gallery.thumbnails.get(cut[0]).shape == (48, 48, 3)
    assert user.window.size() == size and dock.grid.width() > 600

    user.press(user.widget.learning.live)
    pick(user, 1)
    pick(user, 3, Qt.KeyboardModifier.ShiftModifier)
    user.press(dock.answers.by_name["stromal"])
    assert user.project.labels.tally() == {"stromal": 3} and gallery.index == 4
    seen = len(gallery.rest)
    user.press(dock.rest)
    assert user.project.labels.tally() == {"stromal": 3, "inflammatory": seen} and seen < 30
    user.press(dock.undo)
    assert user.project.labels.tally() == {"stromal": 3}
    assert len(user.project.versions.all()) == 2 and not user.project.has_unlearnt_labels

    heard = []
    questions = questions_about(user, lymphocytes[:4], call="inflammatory", confidence=0.9)
    questions[0].answer = "epithelial"
    record = lambda asked: heard.append([q.answer for q in asked])  # noqa: E731
    ask(user, QuestionSet("What are these?", questions, on_answer=record, is_blind=True))
    assert gallery.index == 1 and words_under(questions[1], is_blind=True) == []
    assert not (dock.rest.isVisible() or dock.order.isVisible() or user.inked("Old classes"))
    marks = user.viewer.layers["Your labels"].data
    assert marks[..., 3].any() and not np.ptp(marks[..., :3], axis=2).any(), "no class's colour"
    user.click(*questions[1].spot.xy, Qt.MouseButton.RightButton)
    user.key(Qt.Key.Key_R)
    user.press(dock.answers.by_name["inflammatory"])
    user.key(Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
    assert heard == [["epithelial", "inflammatory", None, None], ["epithelial", None, None, None]]
    assert user.project.labels.tally() == {"stromal": 3}

    version = user.project.versions.current
    user.app.labelling.answer([(1, questions[0].spot, "epithelial")])
    user.settle()
    assert user.project.versions.current == version, "live learning waits for the check"
    user.key(Qt.Key.Key_L)
    assert user.project.versions.current != version and gallery.is_blind
    user.press(dock.done)
    assert showing(user) == docks and user.inked("Old classes")
