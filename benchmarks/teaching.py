"""The quick step with default settings: rare and common classes, theft, subtypes and corrections.

It reports on the test splits, so nothing is tuned on it. Run it again to resume.
"""

from functools import partial
from statistics import fmean

import numpy as np

from benchmarks import scoring
from benchmarks.datasets import BASE, CONSEP3, load, no_spindle
from benchmarks.simulated_user import SimulatedUser
from benchmarks.workspace import record, recorded
from napari_ending import load_model
from napari_ending.core.nuclei.classified import Nuclei

DRAWS = range(20)
FOLDS = [("monusac/fold_a", "monusac/fold_b"), ("monusac/fold_b", "monusac/fold_a")]
LYMPHOCYTE, NEUTROPHIL = "inflammatory: lymphocyte", "inflammatory: neutrophil"


def mean(rows):
    """Of each figure over the draws, with the worst draw of those that measure harm."""
    worst = {
        f"worst_{key}": max(row[key] for row in rows) for key in ("taken", "loss") if key in rows[0]
    }
    return {key: fmean(row[key] for row in rows) for key in rows[0]} | worst


def class_f1(model, data, rename):
    images = load(data)
    return scoring.class_f1(scoring.confusion(images, scoring.predictions(model, images), rename))


def totals(model, data):
    return Nuclei.joined(scoring.predictions(model, load(data))).totals


def share_called(model, name, data="brca/test"):
    found = Nuclei.joined(scoring.predictions(model, load(data)))
    return float((found.classes == name).mean())


def recall(model, name, data, rename):
    images, hits = load(data), []
    for image, found in zip(images, scoring.predictions(model, images), strict=True):
        calls = scoring.calls_of_true_nuclei(image, found)
        hits += (calls[image.classes(rename) == name] == name).tolist()
    return fmean(hits)


def rare(model, clicks=20, wrong=0, only_labelled=False, draws=DRAWS):
    """Neutrophils, taught on one fold of MoNuSAC and scored on the other, both ways."""
    rows = []
    for teach, test in FOLDS:
        for seed in draws:
            user = SimulatedUser(load(teach), BASE, seed).click("neutrophil", clicks, wrong)
            taught = user.teach(model, only_labelled)
            f1 = class_f1(taught, test, BASE)["neutrophil"]
            rows.append({"neutrophil_f1": f1, "taken": share_called(taught, "neutrophil")})
    return mean(rows)


def mitosis(model, crops=30, teach="mitosis/fold_a", test="mitosis/fold_b"):
    """From a few small crops, each with one figure at its centre, and no other tissue."""
    rows = []
    for seed in DRAWS:
        user = SimulatedUser(load(teach), {}, seed).click("mitosis", crops)
        taught = user.teach(model, only_labelled=True)
        rows.append(
            {
                "recall": recall(taught, "mitosis", test, {}),
                "taken": share_called(taught, "mitosis"),
            }
        )
    return mean(rows)


def common(model, clicks=20, wrong=0, one_tile=False, draws=DRAWS):
    """Spindle nuclei, taught on CoNSeP's training split and scored on its test split."""
    rows, test = [], load("consep/test")
    for seed in draws:
        user = SimulatedUser(load("consep/train"), CONSEP3, seed)
        taught = user.click("spindle", clicks, wrong, one_tile).teach(model, only_labelled=one_tile)
        results = scoring.predictions(taught, test)
        dice = scoring.class_dice(test, results, CONSEP3)
        error = scoring.calibration_error(test, results, CONSEP3, only="spindle")
        rows.append({**dice, "mean_dice": fmean(dice.values()), "spindle_calibration_error": error})
    return mean(rows)


def muscle_from_one_tile(model, name):
    """All the clicks on one tile, and no other tile given. It is scored on other patients."""
    rename, rows = BASE | {"muscle": name}, []
    for seed in DRAWS:
        user = SimulatedUser(load("consep/train"), rename, seed).click(name, 20, one_image=True)
        taught = user.teach(model, only_labelled=True)
        rows.append(
            {
                "f1": class_f1(taught, "consep/test", rename)[name],
                "taken": share_called(taught, name),
            }
        )
    return mean(rows)


def subtypes(model):
    """Lymphocytes and then neutrophils as kinds of inflammatory cell, from fold to fold."""
    rename, rows = BASE | {"lymphocyte": LYMPHOCYTE, "neutrophil": NEUTROPHIL}, []
    for teach, test in FOLDS:
        before = totals(model, test)["inflammatory"]
        for seed in DRAWS:
            user = SimulatedUser(load(teach), rename, seed)
            taught = user.click(LYMPHOCYTE, 20).teach(model)
            taught = user.click(NEUTROPHIL, 20).teach(taught)
            rows.append(
                {
                    "parent_moved": abs(totals(taught, test)["inflammatory"] / before - 1),
                    "lymphocyte_recall": recall(taught, LYMPHOCYTE, test, rename),
                    "parent_recall_before": recall(model, "inflammatory", test, BASE),
                    "neutrophil_f1": class_f1(taught, test, rename)[NEUTROPHIL],
                }
            )
    return mean(rows)


def five_corrections(model):
    """True corrections on one tile, and the largest fall in a class's F1 on the test splits."""
    tests = ("consep/test", "brca/test")
    before = {data: class_f1(model, data, BASE) for data in tests}
    rows = []
    for data in ("consep/train", "brca/val", "monusac/fold_a"):
        rename = BASE | {"neutrophil": "inflammatory", "macrophage": "inflammatory"}
        for seed in DRAWS:
            tile = [load(data)[np.random.default_rng(seed).integers(len(load(data)))]]
            user = SimulatedUser(tile, rename, seed).correct(scoring.predictions(model, tile), 5)
            if len(user.labels[0]) == 5:
                taught = user.teach(model)
                after = {test: class_f1(taught, test, BASE) for test in tests}
                rows.append(
                    {"loss": max(f1 - after[t][c] for t in tests for c, f1 in before[t].items())}
                )
    return mean(rows) | {"draws": len(rows)}


def five_in_a_row(start):
    """The largest fall in an earlier class's F1, as five classes are added and then taught again.

    A class is followed from when it, or a class that it is a part of, was last taught.
    """
    sequence = [
        ("muscle", "muscle", "stromal"),
        ("healthy", "healthy epithelial", "epithelial"),
        ("debris", "miscellaneous", None),
        ("neutrophil", "neutrophil", "inflammatory"),
        ("endothelial", "endothelial", "stromal"),
    ] * 2
    everything = BASE | {truth: name for name, truth, _ in sequence}
    curves = []
    for seed in DRAWS[:5]:
        users = [
            SimulatedUser(load(n), everything, seed) for n in ("consep/train", "monusac/fold_a")
        ]
        model, rename = start, BASE | {"neutrophil": "inflammatory"}
        curves.append([_f1_by_class(model, rename)])
        for name, truth, _ in sequence:
            model = users[name == "neutrophil"].click(name, 20).teach(model)
            rename = rename | {truth: name}
            curves[-1].append(_f1_by_class(model, rename))

    best, *later = (mean(draws) for draws in zip(*curves, strict=True))
    falls = []
    for (name, _, whole), f1 in zip(sequence, later, strict=True):
        best = {c: value for c, value in best.items() if c not in (name, whole)}
        falls += [(best[c] - f1[c], c, name) for c in best]
        best = {c: max(value, best.get(c, 0)) for c, value in f1.items()}
    return dict(zip(("largest_fall", "in", "on_teaching"), max(falls), strict=True)) | {
        "f1": later[-1]
    }


def _f1_by_class(model, rename):
    colon, others = (class_f1(model, data, rename) for data in ("consep/test", "monusac/fold_b"))
    return {c: (others if c == "neutrophil" else colon)[c] for c in model.class_names}


if __name__ == "__main__":
    bundled = load_model()
    for name, measure in {
        "rare": partial(rare, bundled),
        "rare, only the clicked tiles": partial(rare, bundled, only_labelled=True),
        "mitosis": partial(mitosis, bundled),
        "subtypes": partial(subtypes, bundled),
        "common": partial(common, no_spindle()),
        "five corrections": partial(five_corrections, bundled),
        "rare, 2 wrong clicks": partial(rare, bundled, wrong=2),
        "rare, 5 clicks": partial(rare, bundled, clicks=5),
        "common, 2 wrong clicks": partial(common, no_spindle(), wrong=2),
        "common, one tile": partial(common, no_spindle(), one_tile=True),
        "muscle, one tile": partial(muscle_from_one_tile, bundled, "muscle"),
        "muscle as a subtype, one tile": partial(muscle_from_one_tile, bundled, "stromal: muscle"),
        "five in a row": partial(five_in_a_row, bundled),
    }.items():
        if name not in recorded("teaching"):
            record("teaching", recorded("teaching") | {name: measure()}, show=name)
