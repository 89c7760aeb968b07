"""Quick, deep, quick on the sample tissue, with model-labelled outlines of whole cells."""

import time
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import shapely
import torch

import napari_ending as ending
from napari_ending.core.exchange.labelled_images import LabelledImage
from napari_ending.core.images.opening import open_slide
from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.inference.detector import detecting
from napari_ending.core.learning.deep import step
from napari_ending.core.learning.deep.harm import Declined
from napari_ending.core.learning.deep.method import Method
from napari_ending.core.learning.deep.patches import read_patches
from napari_ending.core.learning.deep.places import choose_places
from napari_ending.core.learning.deep.step import deep_step
from napari_ending.core.learning.deep.student import Student
from napari_ending.core.learning.deep.teacher import Teacher
from napari_ending.core.learning.quick.label_features import describe_labels
from napari_ending.core.model.class_edits import set_sensitivity
from napari_ending.core.model.file import BUNDLED_MODEL
from napari_ending.core.nuclei.channels import BACKGROUND
from napari_ending.core.nuclei.labels import Label, Source
from napari_ending.core.nuclei.matching import nucleus_at
from napari_ending.core.project.images import ImageEntry
from napari_ending.core.project.project import Project
from napari_ending.core.review.changes import Comparison, Kind
from napari_ending.core.review.held_out import hold_out
from napari_ending.core.review.transitions import count_transitions
from napari_ending.core.runtime.progress import silent
from tests.helpers import agreement, briefly_taught_outlines

CELL_RADIUS_PX = 30
"""30 µm across."""
TAUGHT, UNSEEN = (
    [(50, 50), (160, 60), (265, 50), (60, 190), (165, 200), (270, 170)],
    [(70, 180), (230, 170)],
)
SHORT = Method(updates=100, batch=4, most_harm=0.1)
"""So brief a step is rough, and would be pulled back before it had learnt anything."""


def with_cells(tissue, centres):
    """Pigmented cells around a patch of tissue, unlike anything the model has met."""
    y, x = np.indices(tissue.shape[:2]) + 0.5
    pixels = tissue.copy()
    for cx, cy in centres:
        inside = (np.hypot(x - cx, y - cy) < CELL_RADIUS_PX) & (np.hypot(x - cx, y - cy) > 7)
        pixels[inside] = 0.35 * pixels[inside] + (110, 90, 25)
    return pixels


@pytest.fixture(scope="module")
def labelled_image(patch):
    cells = [Label(*xy, "cell", outline=shapely.Point(xy).buffer(CELL_RADIUS_PX)) for xy in TAUGHT]
    return LabelledImage(CachedSlide(open_slide(with_cells(patch, TAUGHT), 0.5)), cells)


@pytest.fixture(scope="module")
def deep(taught, labelled_image):
    with detecting(taught.network, "cpu") as detector, briefly_taught_outlines():
        return deep_step(detector, taught, [labelled_image], method=SHORT)


def test_it_learns_whole_cells_in_other_tissue(taught, deep, nest):
    other = with_cells(nest[420:676, 420:740], UNSEEN)
    assert ending.predict(taught, other, mpp=0.5).areas_um2.max() < 300
    found = ending.predict(deep, other, mpp=0.5)
    cells = found[nucleus_at(np.array(UNSEEN, float), found)]
    # Six labels on one image are too few for the class to be sure of claiming every cell.
    assert set(cells.classes) - {"unclassified"} == {"cell"}
    assert cells.areas_um2 == pytest.approx(np.pi * 15**2, rel=0.35)


def test_quick_deep_quick_forgets_nothing(taught, deep, patch):
    before, after = (ending.predict(m, patch, mpp=0.5) for m in (taught, deep))
    assert deep.class_names == [*taught.class_names, "cell"]
    assert agreement(before, after, radius=4) > 0.8
    assert after.counts["lymphocyte"] == pytest.approx(before.counts["lymphocyte"], rel=0.2)

    # One more click refits the lymphocytes' head, from the memory that was carried over.
    x, y = after[after.classes == "lymphocyte"].xy[0]
    again = ending.learn(deep, patch, [(x, y, "lymphocyte")], mpp=0.5)
    assert len(again.memory.labelled) >= len(taught.memory.labelled) + len(TAUGHT)
    assert agreement(after, ending.predict(again, patch, mpp=0.5)) > 0.92
    assert [step.kind for step in again.lineage[-3:]] == ["quick step", "deep step", "quick step"]


def test_the_starting_model_is_untouched(taught, deep):
    from_disk = ending.load_model(BUNDLED_MODEL).network.state_dict()
    assert all(t.equal(from_disk[name]) for name, t in taught.network.state_dict().items())
    assert deep.network.fingerprint != taught.network.fingerprint


def test_a_saved_model_gives_the_same_and_knows_what_it_studied(
    deep, labelled_image, patch, tmp_path
):
    ending.save_model(deep, tmp_path / "deep.ending")
    loaded = ending.load_model(tmp_path / "deep.ending")
    assert loaded.id == deep.id
    extra = labelled_image._replace(labels=[*labelled_image.labels, Label(10.0, 120.0, "stromal")])
    with detecting(loaded.network) as detector:
        held = hold_out(loaded, describe_labels(detector, [extra]))
    assert held.measured.tolist() == [False] * len(TAUGHT) + [True]
    assert "deep step" in held.method


def test_the_review_follows_a_nucleus_into_its_cell(taught, deep, labelled_image):
    comparison = Comparison(taught, deep)
    with detecting(deep.network) as detector:
        ((_, changes),) = comparison.detect(detector, labelled_image.cached_slide, to_show=True)
        totals = count_transitions(detector, comparison, [labelled_image.cached_slide]).totals()
    cells = changes[changes.after == deep.channel_of("cell")]
    assert (cells.before != BACKGROUND).sum() >= 2
    followed = cells[cells.before != BACKGROUND]
    assert followed.rays(before=True).mean() < followed.rays(before=False).mean() / 2
    assert totals[Kind.SAME] > 3 * (totals[Kind.MOVED] + totals[Kind.GAINED])


def test_only_objects_that_are_not_found_call_for_a_deep_step(model, clicks, patch):
    def advice(pixels, labels):
        image = LabelledImage(CachedSlide(open_slide(pixels, 0.5)), labels)
        return describe_labels(detector, [image], warn=False).class_for_a_deep_step

    nuclei = [Label(*click) for click in clicks]
    with detecting(model.network) as detector:
        assert advice(np.full_like(patch, 200), nuclei) == "lymphocyte"
        assert advice(patch, nuclei) is None
        assert (
            advice(patch, [n._replace(outline=shapely.Point(n[:2]).buffer(20)) for n in nuclei])
            is None
        )


@pytest.mark.usefixtures("brief_training")
def test_it_can_be_cancelled_and_refuses_what_it_cannot_do(model, labelled_image):
    def cancel(activity, fraction):
        if activity.startswith("Training"):
            raise ending.Cancelled

    with detecting(model.network) as detector:
        with pytest.raises(ending.Cancelled):
            deep_step(detector, model, [labelled_image], progress=cancel)
        for minutes in (float("nan"), float("inf"), 0):
            with pytest.raises(ending.EndingError, match="more than 0 minutes"):
                deep_step(detector, model, [labelled_image], minutes=minutes)
        with pytest.raises(ending.EndingError, match="no labelled nuclei"):
            deep_step(detector, model, [labelled_image._replace(labels=[])])


@pytest.mark.usefixtures("brief_training")
def test_the_same_labels_give_the_same_model_however_slow_the_machine(model, patch, clicks):
    def learn(pause):
        def progress(activity, fraction):
            time.sleep(pause * activity.startswith("Training"))
            torch.rand(bool(pause) * 3)  # As another thread might.

        return ending.learn(
            model,
            patch,
            [(*clicks[0][:2], "inflammatory")],
            mpp=0.5,
            deep=True,
            minutes=0.02,
            device="cpu",
            progress=progress,
        )

    fast, slow = learn(0), learn(0.3)
    assert fast.id == slow.id
    assert "6 updates" in fast.lineage[-1].summary


def test_a_harmful_step_is_pulled_back_or_declined(model, patch, clicks, monkeypatch):
    def damage(student):
        finish(student)
        student._network.decoder.output.bias.data[0] -= 5  # Most centres are no longer seen.

    finish, brief = Student.finish, Method(updates=4, batch=1, learning_rate=1e-6)
    monkeypatch.setattr(Student, "finish", damage)
    images = [
        LabelledImage(CachedSlide(open_slide(patch, 0.5)), [Label(*clicks[0][:2], "inflammatory")])
    ]
    with detecting(model.network, "cpu") as detector:
        monkeypatch.setattr(step, "_SHARES", (1.0,))
        with pytest.raises(Declined, match=r'cost "\w+" 0\.\d+ of its F1 on the sample tissue'):
            deep_step(detector, model, images, method=brief)
        monkeypatch.setattr(step, "_SHARES", (1.0, 0.05))
        spared = deep_step(detector, model, images, method=brief)
    assert "pulled back to 5%" in spared.lineage[-1].summary
    assert agreement(*(ending.predict(m, patch, mpp=0.5) for m in (model, spared))) > 0.9


@pytest.mark.usefixtures("brief_training")
def test_it_keeps_sensitivities_and_learns_no_class_from_a_conflict(model, patch, clicks):
    labels = [Label(*clicks[0][:2], "inflammatory")]
    labels += [Label(*clicks[1][:2], name, Source.IMPORT) for name in ("plasma cell", "mast cell")]
    images = [LabelledImage(CachedSlide(open_slide(patch, 0.5)), labels)]
    keen = set_sensitivity(model, {"stromal": 3})
    brief = Method(updates=4, batch=1, learning_rate=1e-6)
    with detecting(model.network, "cpu") as detector:
        deep = deep_step(detector, keen, images, method=brief)
    assert deep.class_names == model.class_names
    assert deep.heads.sensitivity.equal(keen.heads.sensitivity)
    assert agreement(*(ending.predict(m, patch, mpp=0.5) for m in (keen, deep))) > 0.9


def test_held_out_tissue_is_in_no_patch(model, nest, clicks):
    labels = [Label(x + 100, y + 420, name) for x, y, name in clicks[:3]]
    images = [LabelledImage(CachedSlide(open_slide(nest, 0.5)), labels)]
    with detecting(model.network, "cpu") as detector:
        features = describe_labels(detector, images)
        places, held_out = choose_places(detector, images, 1, silent)
        teacher = Teacher(model, features)
        patches = read_patches(detector, teacher, images, features, places, held_out, silent)
    overlapped = 0
    for patch in patches:
        xy = np.indices(patch.ids.shape)[::-1].reshape(2, -1).T + 0.5 + patch.bounds[:2]
        is_held_out = held_out.holds(images[0].slide.key, xy).reshape(patch.ids.shape)
        assert (patch.rgb[is_held_out] == 255).all() and not patch.ids[is_held_out].any()
        overlapped += is_held_out.any()
    assert overlapped and not held_out.holds(images[0].slide.key, features.labelled.xy).any()


@pytest.mark.usefixtures("brief_training")
def test_in_a_project_labels_stay_and_a_deleted_one_leaves_the_memory(
    two_class_model, tile, clicks, tmp_path, monkeypatch
):
    # On one small tile the check for harm is near its limit, and has tests of its own.
    monkeypatch.setattr("napari_ending.core.learning.deep.step.measure_harm", lambda *_: [])

    def step(learn):
        snapshot = project.snapshot()
        with detecting(snapshot.model.network) as detector:
            project.add_step(snapshot, learn(snapshot, detector))

    with closing(Project(tmp_path / "project", two_class_model)) as project:
        (entry,) = project.images.add([replace(ImageEntry.of_file(tile), mpp=0.5)])
        drawn = Label(40.0, 40.0, "cell", outline=shapely.box(30, 30, 50, 50))
        edit = project.add_labels(entry.id, [*(Label(*click) for click in clicks), drawn])
        labels = project.labels.on(entry.id)
        step(lambda snapshot, detector: snapshot.learn(detector))
        quick = project.model
        step(lambda s, detector: s.learn_deeply(detector, 0.01, lambda *_: None, lambda *_: None))
        assert sorted(project.model.memory.labelled.label_id) == sorted(edit.added)
        project.add_labels(entry.id, [], replacing=edit.added[:1])
        step(lambda snapshot, detector: snapshot.learn(detector))
        assert sorted(project.model.memory.labelled.label_id) == sorted(edit.added[1:])
        assert not np.array_equal(project.model.reference.prototypes, quick.reference.prototypes)
        latest = project.model.id

    with closing(Project(tmp_path / "project")) as project:
        assert project.labels.on(entry.id) == labels[1:]
        assert (project.model.id, len(project.model.deep_trained)) == (latest, len(labels))
        project.versions.keep(2)
        assert project.model.id == quick.id


@pytest.mark.real_gpu
def test_it_learns_on_a_gpu(model, labelled_image, real_gpu):
    with detecting(model.network, real_gpu) as detector:
        deep, again = (deep_step(detector, model, [labelled_image], method=SHORT) for _ in range(2))
    assert deep.id == again.id
    assert detector.device.is_gpu, detector.device.note
    assert next(deep.network.parameters()).device.type == "cpu"
    assert ending.predict(deep, labelled_image.slide, device=real_gpu).counts["cell"] >= 2
