from dataclasses import replace

import numpy as np

import napari_ending as ending
from napari_ending.core.review.changes import Comparison
from napari_ending.core.review.forgetting import measure_forgetting
from tests.cli.test_commands import run


def test_a_class_that_swallows_an_old_one_is_named_without_any_label_of_that_one(tissue, model):
    greedy = tissue.teach(model, {"lymphocyte": tissue.some("inflammatory", 30)})
    forgetting = measure_forgetting(Comparison(model, greedy))
    epithelial, inflammatory, _ = forgetting.losses
    assert epithelial.share < 0.02 < 0.2 < inflammatory.share
    (warning,) = forgetting.warnings
    assert 'name it "inflammatory: lymphocyte"' in warning


def test_an_earlier_taught_class_is_an_old_class_too(tissue, two_class_model):
    rows = tissue.some("inflammatory", 60)
    first = tissue.teach(two_class_model, {"lymphocyte": rows[:20]})
    second = tissue.teach(first, {"rival": rows[20:]})
    loss = measure_forgetting(Comparison(first, second)).losses[-1]
    assert loss.name == "lymphocyte" and loss.taken_by["rival"] > 0.2 * loss.nuclei


def test_the_held_out_nuclei_take_no_part_in_a_fit(tissue, model):
    reference = model.reference
    scrambled = np.where(reference.held_out[:, None], -reference.prototypes, reference.prototypes)
    other = replace(model, reference=replace(reference, prototypes=scrambled))
    labels = {"new": tissue.some("stromal", 10), "stromal": tissue.some("epithelial", 3)}
    assert tissue.teach(other, labels).id == tissue.teach(model, labels).id


def test_learn_and_the_report_say_what_was_lost(tile, label_folder, tmp_path):
    new, common = tmp_path / "new.ending", (tile, "--mpp", 0.5)
    said = run("learn", *common, "--labels", label_folder, "-o", new)
    forgetting = measure_forgetting(Comparison(ending.load_model(), ending.load_model(new)))
    run("review", *common, "--after", new, "-o", tmp_path)
    assert forgetting.summary in said and forgetting.warnings[0] in said
    assert forgetting.summary in (tmp_path / "report.html").read_text("utf-8")
