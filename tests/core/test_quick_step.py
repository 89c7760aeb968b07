import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import shapely
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

import napari_ending as ending
from napari_ending.core.exchange.labelled_images import LabelledImage
from napari_ending.core.images.opening import open_slide
from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.inference.detector import detecting
from napari_ending.core.learning.quick.label_features import describe_labels
from napari_ending.core.learning.quick.regression import fit_sigmoid, fit_softmax
from napari_ending.core.learning.quick.step import quick_step
from napari_ending.core.learning.quick.unlabelled import Unlabelled
from napari_ending.core.learning.suggestions import choices
from napari_ending.core.model.head_inputs import BIAS_INPUT
from napari_ending.core.model.memory import LABELS_PER_CLASS, Memory
from napari_ending.core.nuclei.candidates import Located
from napari_ending.core.nuclei.class_tree import is_kind_of
from napari_ending.core.nuclei.labels import Label, Source
from napari_ending.core.nuclei.regions import FULLY_LABELLED, Region
from napari_ending.core.review.held_out import disputed, hold_out
from napari_ending.core.runtime.devices import Device
from tests.helpers import agreement


def f1(truth, called):
    return 2 * (truth & called).sum() / (truth.sum() + called.sum())


@pytest.mark.parametrize(("wrong", "least"), [(0, 0.88), (2, 0.7)])
def test_twenty_clicks_teach_a_common_class(tissue, two_class_model, wrong, least):
    """Over several draws, since one draw's F1 moves by 0.05 with the CPU's precision."""
    scores = []
    for seed in range(4):
        right = tissue.some("inflammatory", 20 - wrong, seed)
        clicks = [*right, *tissue.some("epithelial", wrong, seed)]
        calls = tissue.calls(tissue.teach(two_class_model, {"lymphocyte": clicks}))
        scores.append(f1(tissue.names == "inflammatory", calls == "lymphocyte"))
    assert np.mean(scores) > least


def test_a_class_taught_from_a_few_crops_leaves_other_tissue_alone(model, tissue, nest):
    """The crops hold little but the class itself, so only the bank says what it is not."""
    small = np.flatnonzero(tissue.names == "inflammatory")
    inside = small[(np.abs(tissue.found.xy[small] - 375) < 340).all(1)]
    smallest = inside[tissue.found.radii[inside].sum(1).argsort()[:15]]
    images = [
        LabelledImage(
            CachedSlide(open_slide(nest[y - 24 : y + 24, x - 24 : x + 24], 0.5)),
            [Label(24, 24, "tiny")],
        )
        for x, y in tissue.found.xy[smallest].astype(int).tolist()
    ]
    with detecting(model.network, "cpu") as detector:
        features = describe_labels(detector, images)
    taught = quick_step(model, features)
    assert (taught.heads.classify(features.labelled).channel == taught.channel_of("tiny")).all()
    taken = tissue.calls(taught) == "tiny"
    assert taken[np.isin(tissue.names, ["epithelial", "stromal"])].mean() < 0.02


def test_nuclei_that_the_new_class_leaves_keep_their_class(tissue, two_class_model):
    taught = quick_step(
        two_class_model, tissue.features({"lymphocyte": tissue.some("inflammatory", 20)})
    )
    before, after = tissue.calls(two_class_model), tissue.calls(taught)
    assert np.all((after == before) | (after == "lymphocyte"))
    assert taught.network is two_class_model.network
    assert torch.equal(taught.heads.first, two_class_model.heads.first)


def test_outlines_do_not_change(taught, patch, patch_nuclei):
    after = ending.predict(taught, patch, mpp=0.5, device="cpu")
    _, old, new = np.intersect1d(patch_nuclei.xy @ (1, 1j), after.xy @ (1, 1j), return_indices=True)
    assert len(old) == len(patch_nuclei)
    assert np.array_equal(patch_nuclei.radii[old], after.radii[new])


def test_several_classes_at_once(tissue, two_class_model):
    start = ending.remove_class(two_class_model, "stromal")
    label_features = tissue.features(
        {"round": tissue.some("inflammatory", 20), "long": tissue.some("stromal", 20)}
    )
    calls = tissue.calls(quick_step(start, label_features))
    assert f1(tissue.names == "inflammatory", calls == "round") > 0.75
    assert f1(tissue.names == "stromal", calls == "long") > 0.6


@pytest.mark.parametrize("name", ["stromal", "not a nucleus"])
def test_corrections_generalise_without_adding_a_class(tissue, model, name):
    rows = tissue.some("epithelial", 120)
    corrected = tissue.teach(model, {name: rows[:60]})
    calls = tissue.calls(corrected)
    assert corrected.classes == model.classes
    assert (calls[rows[60:]] == name).mean() > 0.5
    assert (calls[tissue.names == "inflammatory"] == "inflammatory").mean() > 0.75


@settings(max_examples=6)
@given(st.integers(0, 1000))
def test_every_label_sticks_however_odd(tissue, model, seed):
    names = [*model.class_names, "not a nucleus", "unclassified", "new", "stromal: a", "stromal: b"]
    rows = np.random.default_rng(seed).permutation(len(tissue.found))[:160].reshape(len(names), -1)
    calls = tissue.calls(tissue.teach(model, dict(zip(names, rows, strict=True))))
    agreed = [
        is_kind_of(call, name) for name, own in zip(names, rows, strict=True) for call in calls[own]
    ]
    assert np.mean(agreed) >= 0.98


def test_the_order_of_labels_and_of_steps_changes_nothing(tissue, model):
    rows, wrong = tissue.some("inflammatory", 20), tissue.some("epithelial", 5)
    at_once = tissue.teach(model, {"small": rows, "stromal": wrong})
    first = tissue.teach(model, {"stromal": wrong[::-1], "small": rows[:9:-1]})
    assert tissue.teach(first, {"small": rows[:10]}).id == at_once.id


def test_withdrawn_labels_leave_no_trace(tissue, model):
    rows = tissue.some("inflammatory", 20)
    mistakes = tissue.some("epithelial", 10)
    muddled = quick_step(
        model, tissue.features({"small": [*rows, *mistakes[:5]], "stromal": mistakes[5:]})
    )
    mended = quick_step(muddled, tissue.features({"small": rows}), withdrawn=mistakes + 1)
    clean = quick_step(model, tissue.features({"small": rows}))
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
    calls = taught.heads.classify(label_features.labelled)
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


def test_over_the_limit_imported_labels_give_way_to_clicks(tissue):
    sources = [Source.CLICK] * 30 + [Source.IMPORT] * (len(tissue.found) - 30)
    kept = Memory.of(Located.on(1, tissue.found), sources, 2).within_limits()
    assert len(kept) == LABELS_PER_CLASS < len(tissue.found)
    assert (kept.source == Source.CLICK).sum() == 30


def test_a_correction_made_at_another_precision_replaces_the_wrong_label(
    model, patch, clicks, monkeypatch
):
    wrong = ending.learn(model, patch, clicks, mpp=0.5, device="cpu")
    nudged = replace(wrong.memory, prototypes=wrong.memory.prototypes * np.float16(1.002))
    monkeypatch.setattr(Device, "has_bfloat16", False)
    x, y, _ = clicks[0]
    right = ending.learn(replace(wrong, memory=nudged), patch, [(x + 1, y, "stromal")], mpp=0.5)
    names = Counter(right.channels[c].name for c in right.memory.labelled.channel)
    assert names == {"lymphocyte": 19, "stromal": 1}


@pytest.fixture
def problem():
    torch.manual_seed(0)
    inputs = F.pad(torch.randn(80, 10), (0, 1), value=BIAS_INPUT)
    return inputs, (inputs[:, 0] + torch.randn(80) > 0).float(), torch.ones(80)


def test_approximate_leave_one_out_matches_refitting(problem):
    inputs, truth, weight = problem
    rows = truth.nonzero()[:5, 0]
    left_out = fit_sigmoid(inputs, truth, weight, 2.0).left_out_of_positives(inputs[rows])
    for row, logit in zip(rows, left_out, strict=True):
        head = fit_sigmoid(inputs, truth, weight.index_fill(0, row, 0), 2.0).head
        assert logit == pytest.approx(float(inputs[row] @ head), abs=0.08)


def test_the_solvers_agree_with_l_bfgs(problem):
    inputs, truth, weight = problem
    head = torch.zeros(11, requires_grad=True)
    optimiser = torch.optim.LBFGS([head], max_iter=500, line_search_fn="strong_wolfe")

    def loss():
        optimiser.zero_grad()
        total = (
            F.binary_cross_entropy_with_logits(inputs @ head, truth, reduction="sum") + head @ head
        )
        total.backward()
        return total

    optimiser.step(loss)
    targets = torch.stack([1 - truth, truth], 1)
    by_softmax = fit_softmax(inputs, targets, weight, torch.zeros(80, 2), [1], 2.0)[1]
    for ours in (by_softmax, fit_sigmoid(inputs, truth, weight, 2.0).head):
        assert (inputs @ (ours - head)).abs().max() < 0.02


def test_merging_and_removing_move_exactly_the_named_nuclei(tissue, taught):
    calls = tissue.calls(taught)
    merged = tissue.calls(ending.merge_classes(taught, "lymphocyte", "stromal"))
    assert np.array_equal(merged, np.where(calls == "lymphocyte", "stromal", calls))
    removed = ending.remove_class(taught, "lymphocyte")
    assert not len(removed.memory.labelled)
    assert np.array_equal(
        tissue.calls(removed)[calls != "lymphocyte"], calls[calls != "lymphocyte"]
    )


def test_renaming_changes_only_the_name(taught, patch):
    renamed = ending.restyle_class(taught, "lymphocyte", new_name="T cell", colour="#123456")
    before, after = (ending.predict(m, patch, mpp=0.5) for m in (taught, renamed))
    assert agreement(replace(before, channels=after.channels), after) == 1
    with pytest.raises(ending.EndingError, match="already"):
        ending.restyle_class(taught, "lymphocyte", new_name="Stromal")


def test_questions_are_doubtful_and_distinct(tissue, taught):
    rows = choices.questions(taught, tissue.found, 20)
    p = taught.heads.probabilities(tissue.found)[:, taught.channel_of("lymphocyte")].numpy()
    assert len(set(rows)) == 20
    assert np.median(np.abs(p[rows] - 0.5)) < np.percentile(np.abs(p - 0.5), 10)
    assert sorted(choices.questions(taught, tissue.found[rows[:3]], 20)) == [0, 1, 2]


def test_one_example_finds_more_like_it(tissue, model):
    sure = model.heads.probabilities(tissue.found)[:, model.channel_of("epithelial")].argmax()
    rows = choices.most_alike(tissue.found[[int(sure)]], tissue.found, 20)
    assert (tissue.names[rows] == "epithelial").mean() >= 0.9


def test_a_withheld_class_is_offered_as_a_new_type(tissue, two_class_model):
    groups = choices.unknown_groups(two_class_model, tissue.found)
    assert (tissue.names[groups[0][:8]] == "inflammatory").all()


def test_a_wrong_label_is_offered_for_a_second_look(tissue, model):
    wrong = int(model.heads.probabilities(tissue.found)[:, model.channel_of("stromal")].argmax())
    label_features = tissue.features({"inflammatory": [wrong, *tissue.some("inflammatory", 20)]})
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


def everywhere(*names):
    return Region(FULLY_LABELLED, shapely.box(0, 0, 750, 750), frozenset(names), id=-1)


def test_deleting_a_fully_labelled_region_undoes_it(tissue, two_class_model):
    labels = {"lymphocyte": tissue.some("inflammatory", 20)}
    plain = tissue.teach(two_class_model, labels)
    strict = tissue.teach(two_class_model, labels, [everywhere("lymphocyte")])
    assert (tissue.calls(strict) == "lymphocyte").sum() < (
        tissue.calls(plain) == "lymphocyte"
    ).sum() / 4
    assert tissue.teach(strict, labels, withdrawn=[-1]).id == plain.id


def test_a_region_says_nothing_of_a_later_class(tissue, two_class_model):
    first = tissue.teach(
        two_class_model, {"odd": tissue.some("epithelial", 5)}, [everywhere("odd")]
    )
    later = tissue.teach(first, {"lymphocyte": tissue.some("inflammatory", 20)})
    assert f1(tissue.names == "inflammatory", tissue.calls(later) == "lymphocyte") > 0.75
    assert (tissue.calls(later) == "odd").sum() < 15, "the region is remembered"


def test_scores_honour_a_fully_labelled_region(tissue, two_class_model):
    def held_out_recall(regions):
        features = tissue.features({"lymphocyte": tissue.some("inflammatory", 20)}, regions)
        taught = quick_step(two_class_model, features)
        return (hold_out(taught, features).channel == taught.channel_of("lymphocyte")).mean()

    assert held_out_recall([everywhere("lymphocyte")]) < 0.3 < 0.7 < held_out_recall([])


def test_labels_over_the_limit_do_not_count_against_their_class(
    tissue, two_class_model, monkeypatch
):
    monkeypatch.setattr("napari_ending.core.model.memory.LABELS_PER_CLASS", 300)
    rows = tissue.some("inflammatory", 2000)
    taught = tissue.teach(two_class_model, {"lymphocyte": rows}, [everywhere("lymphocyte")])
    later = tissue.teach(taught, {"stromal": tissue.some("epithelial", 1)})
    other = tissue.teach(taught, {"odd": tissue.some("epithelial", 20)}, [everywhere("odd")])
    # A correction leaves fewer than the limit, though as many as ever have been forgotten.
    corrected = tissue.teach(taught, {"stromal": rows[:20]})
    again = tissue.teach(corrected, {"stromal": tissue.some("epithelial", 1)})
    assert len(corrected.memory.labelled) < 320
    for model in (taught, later, other, again):
        assert (tissue.calls(model)[rows] == "lymphocyte").mean() > 0.9


def test_a_few_corrections_do_not_make_a_base_class_fully_labelled(
    model, patch, patch_nuclei, clicks
):
    tumour = patch_nuclei.xy[patch_nuclei.classes == "epithelial"]
    labels = [*((x, y, "large") for x, y in tumour), (*clicks[0][:2], "inflammatory")]
    taught = ending.learn(model, patch, labels, mpp=0.5, fully_labelled=True)
    after = ending.predict(taught, patch, mpp=0.5).counts["inflammatory"]
    assert after == pytest.approx(patch_nuclei.counts["inflammatory"], rel=0.05)


def test_other_classes_images_do_not_dilute_a_classs_tissue(tissue, model):
    inputs, image = model.heads.inputs(tissue.found[:1000]), torch.arange(1000) % 10
    sample = Unlabelled(
        inputs, torch.zeros(1000, 5, dtype=torch.bool), inputs, image, labelled_images=3
    )
    assert (sample.as_if_alone(torch.tensor([0, 0])).image == 0).sum() == pytest.approx(300, abs=20)
    assert sample.as_if_alone(torch.tensor([0, 1, 2])) is sample
