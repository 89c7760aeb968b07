import json
from dataclasses import replace

import numpy as np
import pytest
import torch

import napari_ending as ending
from napari_ending.core.counting.estimates import proportion
from napari_ending.core.exchange.labelled_images import LabelledImage
from napari_ending.core.images.opening import open_slide
from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.inference.detector import detecting
from napari_ending.core.inference.device_choice import choose_device
from napari_ending.core.learning.quick.label_features import describe_labels
from napari_ending.core.learning.quick.step import quick_step
from napari_ending.core.model.schema import assemble_network, network_tensors
from napari_ending.core.nuclei.labels import Label
from napari_ending.core.nuclei.places import Places
from napari_ending.core.review.assessment import assess
from napari_ending.core.review.changes import Comparison
from napari_ending.core.review.held_out import hold_out
from napari_ending.core.runtime.devices import Device


@pytest.fixture
def report(tile, tmp_path):
    def report(before, after, labels=None):
        page = ending.review(before, after, tile, tmp_path / "out", labels=labels, mpp=0.5)
        return page.read_text(encoding="utf-8"), json.loads(page.with_suffix(".json").read_text())

    return report


def test_transitions_add_up_to_each_models_own_counts(report, two_class_model, taught, patch):
    _, figures = report(two_class_model, taught)
    table = figures["transitions"]
    before, after = (ending.predict(m, patch, mpp=0.5).counts for m in (two_class_model, taught))
    assert {name: sum(table.get(name, {}).values()) for name in before} == before
    assert {name: sum(row.get(name, 0) for row in table.values()) for name in after} == after
    assert figures["changes"]["moved"] == figures["changes"]["lost"] == 0
    assert figures["changes"]["taken"] + figures["changes"]["gained"] == after["lymphocyte"]


def test_without_labels_nothing_is_measured(report, two_class_model, taught):
    page, figures = report(two_class_model, taught)
    assert figures["mean_f1"]["after"] == {"Old": None, "New": None, "Mean": None}
    assert "not measured" in page
    assert "accuracy" not in page.lower()


def test_labels_show_forgetting(report, model, patch, patch_nuclei, clicks):
    tumour = patch_nuclei.xy[patch_nuclei.classes == "epithelial"]
    greedy = ending.learn(model, patch, [(x, y, "greedy") for x, y in tumour[::2]], mpp=0.5)
    truth = [(x, y, "epithelial") for x, y in tumour[1::2]]
    truth += [(x, y, "inflammatory") for x, y, _ in clicks]
    _, figures = report(model, greedy, truth)
    epithelial, inflammatory, stromal, _ = figures["scores"]["classes"]
    assert epithelial["before"]["recall"]["value"] == 1
    assert epithelial["forgotten"] > epithelial["labels"] / 2
    assert inflammatory["forgotten"] <= 2
    assert stromal["after"]["recall"] is None
    # Picked labels cannot show a false call, however many classes have some.
    sides = [c[side] for c in figures["scores"]["classes"] for side in ("before", "after")]
    assert {side["precision"] for side in sides} == {side["f1"] for side in sides} == {None}


def test_trained_labels_are_scored_only_when_held_out(model, patch, patch_nuclei):
    """A class of nuclei picked at random can be memorised, but not predicted."""
    chosen = np.random.default_rng(0).permutation(patch_nuclei.xy)[:60]
    labels = [Label(x, y, "ab"[i % 2]) for i, (x, y) in enumerate(chosen)]
    with detecting(model.network) as detector:
        label_features = describe_labels(
            detector, [LabelledImage(CachedSlide(open_slide(patch, 0.5)), labels)]
        )
    taught = quick_step(model, label_features)
    truth = np.array([taught.channel_of(label.name) for label in labels])
    fitted = taught.heads.classify(label_features.labelled).channel
    held = hold_out(taught, label_features)
    assert (held.channel == truth).mean() < (fitted == truth).mean() - 0.1
    assert "one image" in held.method

    several = replace(label_features, image=np.arange(60) // 20)
    assert hold_out(taught, several).method == "Labels were held out by image."
    by_case = hold_out(taught, several, cases=["a", "b", "a"]).method
    assert by_case.startswith("Labels were held out by case. Those of a, b lie mostly on one case")
    lopsided = replace(label_features, image=(np.arange(60) > 52).astype(int))
    assert "a, b lie mostly on one image" in hold_out(taught, lopsided).method
    lone = replace(label_features, labels=[labels[0]._replace(name="lone"), *labels[1:]])
    assert not hold_out(quick_step(model, lone), lone).measured[0]


@pytest.mark.skipif(not choose_device("cpu").has_bfloat16, reason="This CPU has no bfloat16.")
def test_labels_trained_on_at_another_precision_are_still_held_out(
    model, patch, patch_nuclei, monkeypatch
):
    def label_features():
        labels = [Label(x, y, f"only {x}") for x, y in patch_nuclei.xy[:20]]
        with detecting(model.network, "cpu") as detector:
            return describe_labels(
                detector, [LabelledImage(CachedSlide(open_slide(patch, 0.5)), labels)]
            )

    taught = quick_step(model, label_features())
    monkeypatch.setattr(Device, "has_bfloat16", False)
    # A class of one label cannot be measured, unless that label is mistaken for a fresh one.
    assert not hold_out(taught, label_features()).measured.any()


def test_a_rename_or_a_merge_is_no_change(report, taught):
    edited = ending.merge_classes(taught, "lymphocyte", "stromal")
    edited = ending.restyle_class(edited, "stromal", new_name="other")
    changes = report(taught, edited)[1]["changes"]
    assert changes["same"] == sum(changes.values()) > 100


def test_models_with_different_networks_are_matched_by_position(report, model):
    tensors = network_tensors(model.network)
    tensors["network.decoder.output.bias"] -= torch.tensor([1.0, 1.5, 0, 0]).half()
    timid = replace(model, network=assemble_network(model.network.config, tensors))
    figures = report(model, timid)[1]
    assert figures["changes"]["same"] > 100
    assert (
        sum(row["none"] for row in figures["transitions"].values())
        == figures["changes"]["lost"]
        > 0
    )


def test_the_report_is_self_contained_escaped_and_anonymous(report, two_class_model, taught, tile):
    hostile = ending.restyle_class(taught, "lymphocyte", new_name="<script>x</script>")
    page, figures = report(two_class_model, hostile)
    assert "<script" not in page and "&lt;script&gt;" in page
    assert page.count("<img") == page.count('src="data:image/jpeg') > 0
    assert tile.name not in page + json.dumps(figures)
    assert str(tile.parent.parent) not in page + json.dumps(figures)


def test_intervals_are_wilsons():
    """Worked out from the formula, with z = 1.96."""
    estimate = proportion(81, 263)
    assert (estimate.low, estimate.high) == pytest.approx((0.2553, 0.3662), abs=1e-4)


def test_a_deep_step_on_one_image_leaves_the_same_place_on_another_measured(model, patch, clicks):
    labels = [Label(round(x), round(y), "inflammatory") for x, y, _ in clicks]
    images = [LabelledImage(CachedSlide(open_slide(p, 0.5)), labels) for p in (patch, patch - 1)]
    with detecting(model.network) as detector:
        features = describe_labels(detector, images, with_tissue=False)
    first = features.labelled[:20]
    deep = replace(model, deep_trained=Places(first.image, first.xy))
    assert hold_out(deep, features).measured.tolist() == [False] * 20 + [True] * 20


@pytest.mark.parametrize("was_trained", [False, True])
def test_a_fully_labelled_region_shows_false_calls(
    was_trained, two_class_model, taught, patch, clicks
):
    """The twenty clicks are said to be all the lymphocytes, and the model calls many more."""
    cached_slide = CachedSlide(open_slide(patch, 0.5))
    image = LabelledImage(cached_slide, [Label(*click) for click in clicks])
    image = image.completed(["lymphocyte"])
    with detecting(taught.network) as detector:
        if was_trained:
            taught = quick_step(two_class_model, describe_labels(detector, [image]))
        scores = assess(detector, Comparison(two_class_model, taught), [image]).scores
    epithelial, _, lymphocyte = (review.after for review in scores.classes)
    assert epithelial.precision is None
    assert lymphocyte.source == "fully labelled regions"
    assert lymphocyte.f1.value < 0.55, "the fitted model would score near 1 on its own region"
    if not was_trained:
        unlabelled_calls = ending.predict(taught, patch, mpp=0.5).counts["lymphocyte"] - len(clicks)
        assert lymphocyte.precision.n * (1 - lymphocyte.precision.value) == pytest.approx(
            unlabelled_calls
        )


def test_a_subtypes_labels_score_its_parent_in_a_model_that_lacks_it(report, model, clicks):
    labels = [(x, y, "inflammatory: lymphocyte") for x, y, _ in clicks]
    _, inflammatory, _ = report(model, model, labels)[1]["scores"]["classes"]
    assert inflammatory["labels"] == 20 and inflammatory["after"]["recall"]["value"] == 1
