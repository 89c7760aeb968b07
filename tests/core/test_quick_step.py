import json
from dataclasses import replace

import numpy as np
import pytest
import torch

import napari_ending as ending
from napari_ending.core.exchange.labelled_images import LabelledImage
from napari_ending.core.images.opening import open_slide
from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.inference.detector import detecting
from napari_ending.core.learning.quick.label_features import describe_labels
from napari_ending.core.learning.quick.regression import fit_sigmoid
from napari_ending.core.learning.quick.step import quick_step
from napari_ending.core.learning.suggestions import choices
from napari_ending.core.model.memory import LABELS_PER_CLASS, Memory
from napari_ending.core.nuclei.labels import Label, Source
from napari_ending.core.review.held_out import disputed, hold_out
from tests.helpers import agreement


@pytest.fixture(scope="module")
def bench(model, nest):
    """The nest's candidates, the bundled model's class for each, and a way to label them."""
    cached_slide = CachedSlide(open_slide(nest, 0.5))
    with detecting(model.network, "cpu") as detector:
        ((_, found),) = detector.detect(cached_slide)

    class Bench:
        prototypes = found.prototypes
        names = np.array([c.name for c in model.channels])[model.heads.classify(prototypes).channel]

        def some(self, name, count, seed=0):
            return np.random.default_rng(seed).permutation(np.flatnonzero(self.names == name))[
                :count
            ]

        def label_features(self, **rows):
            labels = [Label(*found.xy[i], name, id=i + 1) for name in rows for i in rows[name]]
            return describe_labels(detector, [LabelledImage(cached_slide, labels)])

        def calls(self, taught):
            channel = taught.heads.classify(self.prototypes).channel
            return np.array([c.name for c in taught.channels])[channel]

    return Bench()


def f1(truth, called):
    return 2 * (truth & called).sum() / (truth.sum() + called.sum())


@pytest.mark.parametrize("wrong", [0, 2])
def test_twenty_clicks_teach_a_common_class(bench, two_class_model, wrong):
    clicks = [*bench.some("inflammatory", 20 - wrong), *bench.some("epithelial", wrong)]
    calls = bench.calls(quick_step(two_class_model, bench.label_features(lymphocyte=clicks)))
    assert f1(bench.names == "inflammatory", calls == "lymphocyte") > 0.75


def test_a_rare_class_takes_few_nuclei(bench, model):
    tumour, others = bench.some("epithelial", 60), np.isin(bench.names, ["inflammatory", "stromal"])
    tissue = Memory.of(bench.prototypes[[*tumour[:30], *np.flatnonzero(others)]], Source.TISSUE)
    label_features = replace(bench.label_features(rare=tumour[:20]), tissue=tissue)
    taken = (
        bench.calls(quick_step(ending.remove_class(model, "epithelial"), label_features)) == "rare"
    )
    assert taken[tumour[30:]].mean() > 0.4
    assert taken[others].mean() < 0.02


def test_nuclei_that_the_new_class_leaves_keep_their_class(bench, two_class_model):
    taught = quick_step(
        two_class_model, bench.label_features(lymphocyte=bench.some("inflammatory", 20))
    )
    before, after = bench.calls(two_class_model), bench.calls(taught)
    assert np.all((after == before) | (after == "lymphocyte"))
    assert taught.network is two_class_model.network
    assert torch.equal(taught.heads.first, two_class_model.heads.first)


def test_outlines_do_not_change(taught, patch, patch_nuclei):
    after = ending.predict(taught, patch, mpp=0.5, device="cpu")
    _, old, new = np.intersect1d(patch_nuclei.xy @ (1, 1j), after.xy @ (1, 1j), return_indices=True)
    assert len(old) == len(patch_nuclei)
    assert np.array_equal(patch_nuclei.radii[old], after.radii[new])


def test_several_classes_at_once(bench, two_class_model):
    start = ending.remove_class(two_class_model, "stromal")
    label_features = bench.label_features(
        round=bench.some("inflammatory", 20), long=bench.some("stromal", 20)
    )
    calls = bench.calls(quick_step(start, label_features))
    assert f1(bench.names == "inflammatory", calls == "round") > 0.75
    assert f1(bench.names == "stromal", calls == "long") > 0.6


@pytest.mark.parametrize("name", ["stromal", "not a nucleus"])
def test_corrections_generalise_without_adding_a_class(bench, model, name):
    rows = bench.some("epithelial", 120)
    corrected = quick_step(model, bench.label_features(**{name: rows[:60]}))
    calls = bench.calls(corrected)
    assert corrected.classes == model.classes
    assert (calls[rows[60:]] == name).mean() > 0.5
    assert (calls[bench.names == "inflammatory"] == "inflammatory").mean() > 0.75


def test_withdrawn_labels_leave_no_trace(bench, model):
    rows = bench.some("inflammatory", 20)
    mistakes = bench.some("epithelial", 10)
    muddled = quick_step(
        model, bench.label_features(small=[*rows, *mistakes[:5]], stromal=mistakes[5:])
    )
    mended = quick_step(muddled, bench.label_features(small=rows), withdrawn=mistakes + 1)
    clean = quick_step(model, bench.label_features(small=rows))
    assert not np.isin(mended.memory.label_id, mistakes + 1).any()
    assert mended.id == clean.id


def test_teaching_the_same_labels_again_changes_nothing(taught, patch, clicks):
    again = ending.learn(taught, patch, clicks, mpp=0.5, device="cpu")
    assert again.id == taught.id
    assert len(again.memory) == len(taught.memory)


def test_a_colleague_extends_a_model_without_its_slides(taught, patch, nest, tmp_path):
    ending.save_model(taught, tmp_path / "shared.ending")
    theirs = ending.load_model(tmp_path / "shared.ending")
    elsewhere = nest[100:356, 520:]
    found = ending.predict(theirs, elsewhere, mpp=0.5)
    clicks = [(x, y, "fibroblast") for x, y in found.xy[found.classes == "stromal"][::4]]
    extended = ending.learn(theirs, elsewhere, clicks, mpp=0.5)
    before, after = (ending.predict(m, patch, mpp=0.5).counts for m in (taught, extended))
    assert extended.class_names == ["epithelial", "stromal", "lymphocyte", "fibroblast"]
    assert after["lymphocyte"] >= 0.93 * before["lymphocyte"]


def test_clicks_where_nothing_was_found_are_learnt(model, patch):
    image = patch.copy()
    image[:, :80] = 240
    cached_slide = CachedSlide(open_slide(image, 0.5))
    with detecting(model.network, "cpu") as detector:
        label_features = describe_labels(
            detector, [LabelledImage(cached_slide, [Label(30, y, "ghost") for y in (50, 100, 150)])]
        )
    taught = quick_step(model, label_features)
    assert label_features.missed.tolist() == [True] * 3
    calls = taught.heads.classify(label_features.labelled.prototypes)
    assert set(calls.channel) == {taught.channel_of("ghost")}


def test_names_that_differ_in_case_or_spaces_are_one_class(model, patch, clicks):
    spelt = [
        (x, y, name)
        for (x, y, _), name in zip(clicks, ["Tumor", "tumor ", " STROMAL"], strict=False)
    ]
    assert ending.learn(model, patch, spelt, mpp=0.5).class_names == [*model.class_names, "Tumor"]


@pytest.mark.parametrize(
    ("labels", "message"),
    [([], "no labelled"), ([(9000, 5, "a")], "outside"), ([(5, 5, "none")], "another class name")],
)
def test_unusable_labels_are_refused(model, patch, labels, message):
    with pytest.raises(ending.EndingError, match=message):
        ending.learn(model, patch, labels, mpp=0.5)


def test_over_the_limit_imported_labels_give_way_to_clicks(model):
    prototypes = np.random.default_rng(0).normal(size=(1500, 128)).astype(np.float16)
    sources = [Source.CLICK] * 30 + [Source.IMPORT] * 1470
    kept = model.memory.updated(Memory.of(prototypes, sources, 2), model.memory[:0]).labelled
    assert len(kept) == LABELS_PER_CLASS
    assert (kept.source == Source.CLICK).sum() == 30


def test_approximate_leave_one_out_matches_refitting():
    torch.manual_seed(0)
    inputs = torch.randn(80, 10)
    truth, weight = (inputs[:, 0] + torch.randn(80) > 0).float(), torch.ones(80)
    _, left_out = fit_sigmoid(inputs, truth, weight, 2.0)
    for row in range(5):
        head, _ = fit_sigmoid(inputs, truth, weight.index_fill(0, torch.tensor(row), 0), 2.0)
        assert left_out[row] == pytest.approx(float(inputs[row] @ head), abs=0.08)


def test_merging_and_removing_move_exactly_the_named_nuclei(bench, taught):
    calls = bench.calls(taught)
    merged = bench.calls(ending.merge_classes(taught, "lymphocyte", "stromal"))
    assert np.array_equal(merged, np.where(calls == "lymphocyte", "stromal", calls))
    removed = ending.remove_class(taught, "lymphocyte")
    assert not len(removed.memory.labelled)
    assert np.array_equal(bench.calls(removed)[calls != "lymphocyte"], calls[calls != "lymphocyte"])


def test_renaming_changes_only_the_name(taught, patch):
    renamed = ending.restyle_class(taught, "lymphocyte", new_name="T cell", colour="#123456")
    before, after = (ending.predict(m, patch, mpp=0.5) for m in (taught, renamed))
    assert agreement(replace(before, channels=after.channels), after) == 1
    with pytest.raises(ending.EndingError, match="already"):
        ending.restyle_class(taught, "lymphocyte", new_name="Stromal")


def test_questions_are_doubtful_distinct_and_spread_over_images(bench, taught):
    image = np.arange(len(bench.prototypes)) % 5
    rows = choices.questions(taught, bench.prototypes, image, 20)
    p = taught.heads.probabilities(bench.prototypes)[:, taught.channel_of("lymphocyte")].numpy()
    assert len(set(rows)) == 20
    assert set(image[rows]) == set(range(5))
    assert np.median(np.abs(p[rows] - 0.5)) < np.percentile(np.abs(p - 0.5), 10)


def test_one_example_finds_more_like_it(bench, model):
    sure = model.heads.probabilities(bench.prototypes)[:, model.channel_of("epithelial")].argmax()
    rows = choices.most_alike(bench.prototypes[[int(sure)]], bench.prototypes, 20)
    assert (bench.names[rows] == "epithelial").mean() >= 0.9


def test_a_withheld_class_is_offered_as_a_new_type(bench, two_class_model):
    groups = choices.unknown_groups(two_class_model, bench.prototypes)
    assert (bench.names[groups[0][:8]] == "inflammatory").all()


def test_a_wrong_label_is_offered_for_a_second_look(bench, model):
    wrong = int(
        model.heads.probabilities(bench.prototypes)[:, model.channel_of("stromal")].argmax()
    )
    label_features = bench.label_features(inflammatory=[wrong, *bench.some("inflammatory", 20)])
    taught = quick_step(model, label_features)
    assert disputed(taught, label_features, hold_out(taught, label_features))[0] == 0


def test_only_where_it_is_fully_labelled_is_an_unlabelled_nucleus_a_negative(
    two_class_model, patch, clicks, taught, tile, label_folder
):
    def lymphocytes(model):
        return ending.predict(model, patch, mpp=0.5).counts["lymphocyte"]

    strict = ending.learn(two_class_model, patch, clicks, mpp=0.5, fully_labelled=True)
    assert lymphocytes(strict) < 30 < 60 < lymphocytes(taught)
    box = {"type": "Polygon", "coordinates": [[[0, 0], [320, 0], [320, 256], [0, 256], [0, 0]]]}
    marked = {"classification": {"name": "Fully labelled"}}
    region = {"type": "Feature", "geometry": box, "properties": marked}
    (label_folder / "tile.geojson").write_text(json.dumps(region))
    assert lymphocytes(ending.learn(two_class_model, tile, label_folder, mpp=0.5)) == lymphocytes(
        strict
    )
