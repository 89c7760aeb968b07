from napari_ending.core.review.crops import Spot
from napari_ending.plugin.state import labelling, undo_stack
from napari_ending.plugin.state.questions import Question, QuestionSet


def test_more_like_these_and_then_many_answers_undone_and_redone(
    user, tile, patch_nuclei, monkeypatch
):
    app, gallery, tally = user.app, user.app.gallery, user.project.labels.tally
    user.open(tile)
    user.menu(user.widget.images.tools, "Find nuclei")
    assert user.notice == "Done: all the nuclei in tile.png have been found."

    app.labelling.choose("stromal")
    user.click(*patch_nuclei.xy[0])
    user.press(user.widget.ask.alike)
    seen = len(gallery.rest)
    user.press(user.widget.gallery.rest)
    assert seen > 3 and tally() == {"stromal": 1 + seen}

    monkeypatch.setattr("napari_ending.plugin.state.gallery._STORED_AT_ONCE", 5)
    monkeypatch.setattr("napari_ending.plugin.state.gallery._LOOKED_UP_AT_ONCE", 5)
    monkeypatch.setattr("napari_ending.core.project.labels._WRITES_AT_A_TIME", 7)
    monkeypatch.setattr(undo_stack, "_LABELS_AT_ONCE", 5)
    monkeypatch.setattr(labelling, "_BATCH", 7)
    found = app.visible.nuclei_near((0, 0, 1000, 1000))
    found = found[found.after > 1]
    spots = [Spot(app.image_list.cached_slide, *p) for p in zip(found.xy, found.radii, strict=True)]
    gallery.ask(lambda _: QuestionSet("", [Question(1, spot) for spot in spots]))
    user.settle()
    user.widget.gallery.grid.selectAll()
    user.press(user.widget.gallery.answers.by_name["epithelial"], settle=False)
    assert app.opened.jobs.task.busy
    user.settle()
    answered = tally()
    assert answered["epithelial"] == len(spots) and answered["stromal"] < seen / 2
    assert {(q.answer, q.label) for q in gallery.questions} == {("epithelial", "epithelial")}

    user.press(user.widget.gallery.undo)
    assert tally() == {"stromal": 1 + seen}
    assert len(gallery.selected) == len(spots) and not any(q.answer for q in gallery.questions)
    app.undo_stack.redo()
    user.settle()
    assert tally() == answered and not app.undo_stack.can_redo
