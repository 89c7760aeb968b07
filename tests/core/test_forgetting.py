from dataclasses import replace

import numpy as np

import napari_ending as ending
from napari_ending.core.learning.quick.label_features import LabelFeatures
from napari_ending.core.learning.quick.step import quick_step
from napari_ending.core.nuclei.candidates import Candidates, Located
from napari_ending.core.nuclei.labels import Label
from napari_ending.core.review.changes import Comparison
from napari_ending.core.review.forgetting import measure_forgetting
from tests.cli.test_commands import run


def taught_on_the_bank(model, name, base_class, first):
    """As if the user's tissue were the reference tissue, with 40 of one base class's labelled."""
    bank = model.reference.bank
    xy, radii = 20.0 * np.indices((len(bank), 2))[0], np.ones((len(bank), 32), np.float16)
    tissue = Located.on(1, Candidates(xy, radii, bank.prototypes, bank.context))
    labelled = tissue[bank.base_class == model.channel_of(base_class)][first : first + 40]
    labels = [Label(x, y, name) for x, y in labelled.xy]
    none = np.zeros(len(labels), int)
    return quick_step(
        model, LabelFeatures(labels, labelled, none > 0, none, [1], tissue, [], tissue[:0])
    )


def test_a_class_that_swallows_an_old_one_is_named_without_any_label_of_that_one(model):
    greedy = taught_on_the_bank(model, "lymphocyte", "inflammatory", 0)
    forgetting = measure_forgetting(Comparison(model, greedy))
    epithelial, inflammatory, _ = forgetting.losses
    assert epithelial.share < 0.03 and inflammatory.share > 0.5
    assert 'name it "inflammatory: lymphocyte"' in forgetting.warnings[0]

    subtype = taught_on_the_bank(model, "inflammatory: lymphocyte", "inflammatory", 0)
    assert measure_forgetting(Comparison(model, subtype)).warnings == []


def test_an_earlier_taught_class_is_an_old_class_too(model):
    first = taught_on_the_bank(model, "lymphocyte", "inflammatory", 0)
    second = taught_on_the_bank(first, "rival", "inflammatory", 40)
    loss = measure_forgetting(Comparison(first, second)).losses[-1]
    assert loss.name == "lymphocyte" and loss.taken_by["rival"] > 0.1 * loss.nuclei


def test_the_held_out_nuclei_take_no_part_in_a_fit(tissue, model):
    reference = model.reference
    scrambled = np.where(reference.held_out[:, None], -reference.prototypes, reference.prototypes)
    other = replace(model, reference=replace(reference, prototypes=scrambled))
    labels = {"new": tissue.some("stromal", 10), "stromal": tissue.some("epithelial", 3)}
    assert tissue.teach(other, labels).id == tissue.teach(model, labels).id


def test_learn_and_the_report_say_what_was_lost(tile, patch_nuclei, tmp_path):
    """Calling every inflammatory nucleus stromal must reach the reference tissue too."""
    rows = [
        f"{x},{y},stromal\n" for x, y in patch_nuclei.xy[patch_nuclei.classes == "inflammatory"]
    ]
    (tmp_path / "tile.csv").write_text("".join(["x,y,class\n", *rows]))
    new, common = tmp_path / "new.ending", (tile, "--mpp", 0.5)
    said = run("learn", *common, "--labels", tmp_path, "-o", new)
    forgetting = measure_forgetting(Comparison(ending.load_model(), ending.load_model(new)))
    run("review", *common, "--after", new, "-o", tmp_path)
    assert forgetting.summary in said and 'Warning: "stromal" takes' in said
    assert forgetting.summary in (tmp_path / "report.html").read_text("utf-8")
