"""The tasks on which the quick step's settings are chosen. They touch no test split.

Each teaches a class that step 1 had no label for, on one half of a training set, and scores it on
the other. All but the last two cross from one laboratory to another.
"""

from statistics import fmean

import numpy as np

from benchmarks import scoring
from benchmarks.datasets import BASE, CONSEP3, SimulatedUser, load
from benchmarks.workspace import record, trained

TASKS = [
    ("no-consep", "consep/train", "muscle", BASE | {"muscle": "muscle"}),
    ("no-spindle", "brca/train", "stromal", {}),
    ("no-spindle", "brca/train", "lymphocyte", {}),
    ("no-spindle", "consep/train", "spindle", CONSEP3),
    ("no-spindle", "consep/train", "debris", CONSEP3 | {"miscellaneous": "debris"}),
]


def halves(images, rename, name):
    order = np.argsort([-(image.classes(rename) == name).sum() for image in images])
    return [[images[i] for k, i in enumerate(order) if (k % 4 in (0, 3)) == a] for a in (0, 1)]


def run(model, data, name, rename, seed, clicks=20, wrong=0, answers=0):
    """The new class's F1, and the mean F1 of the others."""
    teach, test = halves(load(data), rename, name)[:: 1 if seed % 2 else -1]
    user = SimulatedUser(teach, rename, seed).click(name, clicks, wrong)
    taught = user.teach(model)
    for _ in range(answers // 20):
        taught = user.answer(taught, model, 20).teach(taught)
    f1 = scoring.class_f1(scoring.confusion(test, scoring.predictions(taught, test), rename))
    return f1[name], fmean(f1[old] for old in model.class_names if old in f1)


if __name__ == "__main__":
    results = {}
    for recipe, *task in TASKS:
        for setting in ({"clicks": 5}, {}, {"wrong": 2}, {"answers": 80}, {"clicks": 200}):
            draws = [run(trained(recipe), *task, seed, **setting) for seed in range(4)]
            results[f"{task[1]} in {task[0]} {setting}"] = np.mean(draws, 0).tolist()
    record("tuning", results)
