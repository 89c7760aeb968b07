import json

import numpy as np
import pytest
import shapely

import napari_ending as ending
from napari_ending.core.nuclei.classes import NucleusClass
from napari_ending.core.nuclei.regions import FULLY_LABELLED, Region
from tests.cli.test_commands import run
from tests.helpers import read_csv

LARGE, SMALL = "inflammatory: large", "inflammatory: small"


@pytest.fixture(scope="module")
def by_size(tissue):
    """The inflammatory nuclei, smallest first."""
    rows = np.flatnonzero(tissue.names == "inflammatory")
    return rows[tissue.found.radii[rows].sum(1).argsort()]


@pytest.fixture(scope="module")
def divided(tissue, model, by_size):
    first = tissue.teach(model, {LARGE: by_size[-100::5]})
    return tissue.teach(first, {SMALL: by_size[:100:5]})


def test_subtypes_divide_their_parent_and_leave_its_total_alone(tissue, divided, by_size):
    calls = tissue.calls(divided)
    in_family = np.char.startswith(calls, "inflammatory")
    assert in_family.sum() == pytest.approx(len(by_size), rel=0.03)
    assert (calls[by_size[-100:]] == LARGE).mean() > 0.6 < (calls[by_size[:100]] == SMALL).mean()
    assert (calls[~in_family] == tissue.names[~in_family]).mean() > 0.99
    assert divided.heads.probabilities(tissue.found).sum(1).numpy() == pytest.approx(1, abs=1e-4)


def test_a_parents_label_is_no_evidence_against_a_subtype(tissue, divided, by_size):
    rows = by_size[-99::5]
    after = tissue.teach(divided, {"inflammatory": rows})
    kept = [(tissue.calls(model)[rows] == LARGE).sum() for model in (divided, after)]
    assert kept[1] >= kept[0] - 2 > 8


def test_a_subtype_can_have_subtypes(tissue, divided, by_size):
    name = f"{LARGE}: huge"
    calls = tissue.calls(tissue.teach(divided, {name: by_size[-12:]}))
    assert (calls[by_size[-12:]] == name).all()
    assert (calls == LARGE).any()


def test_a_name_whose_first_part_is_no_class_is_a_class_of_its_own(tissue, model):
    taught = tissue.teach(model, {"Tumor: Positive": tissue.some("epithelial", 20)})
    assert taught.class_names[3:] == ["Tumor: Positive"]
    assert (tissue.calls(taught) == "Tumor: Positive").sum() > 50


def test_a_refinement_is_not_forgetting(model, divided, nest, tissue, by_size, tmp_path):
    labels = [(*tissue.found.xy[row], "inflammatory") for row in by_size[1::10]]
    labels += [(*tissue.found.xy[row], "stromal") for row in tissue.some("stromal", 10)]
    ending.review(model, divided, nest, tmp_path, labels=labels, mpp=0.5)
    report = json.loads((tmp_path / "report.json").read_text())
    scores = {c["name"]: c for c in report["scores"]["classes"]}
    assert list(scores) == ["epithelial", "inflammatory", LARGE, SMALL, "stromal"]
    assert scores["inflammatory"]["forgotten"] == 0 and scores[LARGE]["after"]["f1"] is None
    assert report["changes"]["refined"] > 20 * report["changes"]["taken"]
    assert report["forgetting"]["warnings"] == []


def test_count_tables_give_the_parents_total(divided, tile, tmp_path):
    ending.save_model(divided, tmp_path / "m.ending")
    said = run("predict", tile, "--model", tmp_path / "m.ending", "--mpp", 0.5, "-o", tmp_path)
    rows = {row["class"]: row for row in read_csv(tmp_path / "cohort.csv")}
    family = [r["class"] for r in read_csv(tmp_path / "tile.nuclei.csv") if "inflam" in r["class"]]
    assert int(rows["inflammatory"]["total"]) == len(family)
    assert int(rows[LARGE]["count"]) == family.count(LARGE) > 0
    assert f"{len(family)} inflammatory (of which {family.count(LARGE)} large" in said


def test_subtypes_follow_a_rename_and_give_their_nuclei_back(tissue, divided):
    renamed = ending.restyle_class(divided, "inflammatory", new_name="immune")
    assert renamed.class_names[3:] == ["immune: large", "immune: small"]
    with pytest.raises(ending.EndingError, match="has subtypes"):
        ending.remove_class(divided, "inflammatory")
    calls = tissue.calls(divided)
    whole = ending.merge_classes(ending.remove_class(divided, SMALL), LARGE, "inflammatory")
    assert np.array_equal(tissue.calls(whole), [name.split(":")[0] for name in calls])


def test_a_parents_label_in_a_region_complete_for_the_subtype_rules_it_out(tissue, model, by_size):
    region = Region(FULLY_LABELLED, shapely.box(0, 0, 750, 750), frozenset([LARGE]))
    labels = {LARGE: by_size[-100:], "inflammatory": by_size[:-100]}
    assert (
        tissue.calls(tissue.teach(model, labels, [region]))[by_size[:-100]] == LARGE
    ).mean() < 0.02


def test_a_parent_without_labels_of_its_own_is_learnt_from_its_subtypes(tissue, two_class_model):
    labels = {" ROUND ：small": tissue.some("inflammatory", 20)}
    parent = NucleusClass(name="round", colour="#123456")
    taught = tissue.teach(two_class_model, labels, new_classes=[parent])
    assert taught.class_names[2:] == ["round", "round: small"]
    assert (tissue.calls(taught) == "round: small").sum() > 200
