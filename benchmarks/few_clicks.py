"""A new class from 20 clicks, with default settings: rare, common, and five in a row."""

from statistics import fmean

import numpy as np

from benchmarks import scoring
from benchmarks.datasets import BASE, CONSEP3, SimulatedUser, load
from benchmarks.workspace import record, trained
from napari_ending import load_model
from napari_ending.core.learning.suggestions.choices import questions

DRAWS = range(5)
FOLDS = [("monusac/fold_a", "monusac/fold_b"), ("monusac/fold_b", "monusac/fold_a")]

# Each class, its name in the data, and the bundled class that it is a subtype of.
SEQUENCE = [
    ("muscle", "muscle", "stromal"),
    ("healthy", "healthy epithelial", "epithelial"),
    ("debris", "miscellaneous", None),
    ("neutrophil", "neutrophil", "inflammatory"),
    ("endothelial", "endothelial", "stromal"),
]


def mean(rows):
    return {key: fmean(row[key] for row in rows) for key in rows[0]}


def rare(model, clicks=20, wrong=0, answers=0, choose=questions):
    """Neutrophils, taught on one fold of MoNuSAC and scored on the other, both ways."""
    rows = []
    for teach, test in FOLDS:
        for seed in DRAWS:
            user = SimulatedUser(load(teach), BASE, seed).click("neutrophil", clicks, wrong)
            taught = user.teach(model)
            for _ in range(answers // 20):
                taught = user.answer(taught, model, 20, choose).teach(taught)
            results = scoring.predictions(taught, load(test))
            counts = scoring.confusion(load(test), results, BASE)
            old = ("epithelial", "inflammatory")
            paired = sum(n for (true, called), n in counts.items() if true in old and called)
            rows.append(
                {
                    "neutrophil_f1": scoring.class_f1(counts)["neutrophil"],
                    "old_called_neutrophil": sum(counts[c, "neutrophil"] for c in old) / paired,
                }
            )
    return mean(rows)


def common(model, clicks=20, wrong=0, one_tile=False):
    """Spindle nuclei, taught on CoNSeP's training split and scored on its test split."""
    rows, test = [], load("consep/test")
    for seed in DRAWS:
        images = load("consep/train")
        if one_tile:
            rich = [i for i in images if (i.classes(CONSEP3) == "spindle").sum() >= 100]
            images = [rich[np.random.default_rng(seed).integers(len(rich))]]
        taught = SimulatedUser(images, CONSEP3, seed).click("spindle", clicks, wrong).teach(model)
        results = scoring.predictions(taught, test)
        dice = scoring.class_dice(test, results, CONSEP3)
        error = scoring.calibration_error(test, results, CONSEP3, only="spindle")
        rows.append({**dice, "mean_dice": fmean(dice.values()), "spindle_calibration_error": error})
    return mean(rows)


def five_in_a_row(start):
    """For each step, the largest fall in any other class's F1 from its best earlier value.

    A class starts afresh when one of its subtypes is taught, and when it is taught itself.
    """
    tests = {"consep": load("consep/test"), "monusac": load("monusac/fold_b")}
    curves = []
    for seed in DRAWS:
        everything = BASE | {truth: name for name, truth, _ in SEQUENCE}
        users = [
            SimulatedUser(load(n), everything, seed) for n in ("consep/train", "monusac/fold_a")
        ]
        model, rename = start, BASE | {"neutrophil": "inflammatory"}
        curve = [_f1_by_class(model, tests, rename)]
        for name, truth, _ in SEQUENCE * 2:
            model = users[name == "neutrophil"].click(name, 20).teach(model)
            rename = rename | {truth: name}
            curve.append(_f1_by_class(model, tests, rename))
        curves.append(curve)

    best, steps = {}, []
    for (name, _, parent), draws in zip(
        [("", "", ""), *SEQUENCE * 2], zip(*curves, strict=True), strict=True
    ):
        f1 = mean(draws)
        best = {c: value for c, value in best.items() if c not in (name, parent)}
        fall, worst = max(((best[c] - f1[c], c) for c in best), default=(0, ""))
        steps.append({"taught": name, "largest_fall": fall, "in": worst, "f1": f1})
        best = {c: max(value, best.get(c, 0)) for c, value in f1.items()}
    return steps


def _f1_by_class(model, tests, rename):
    f1 = {
        name: scoring.class_f1(
            scoring.confusion(images, scoring.predictions(model, images), rename)
        )
        for name, images in tests.items()
    }
    return {c: f1["monusac" if c == "neutrophil" else "consep"][c] for c in model.class_names}


if __name__ == "__main__":
    bundled, no_spindle = load_model(), trained("no-spindle")
    record(
        "few_clicks",
        {
            "rare": rare(bundled),
            "rare, 2 wrong clicks": rare(bundled, wrong=2),
            "rare, then 80 answers": rare(bundled, answers=80),
            "common": common(no_spindle),
            "common, 2 wrong clicks": common(no_spindle, wrong=2),
            "common, one tile": common(no_spindle, one_tile=True),
            "five in a row": five_in_a_row(bundled),
        },
    )
