"""The tasks on which the quick step's settings are chosen. They touch no test split.

Each teaches a class that step 1 had no label for, on one half of a training set, and scores it on
the other. Five of them cross from one laboratory to another.
"""

from dataclasses import replace
from statistics import fmean

import numpy as np
from scipy.spatial import KDTree

from benchmarks import scoring
from benchmarks.datasets import BASE, CONSEP3, MATCH_UM, load
from benchmarks.simulated_user import SimulatedUser
from benchmarks.workspace import record, trained
from napari_ending.core.inference.detector import detecting

MUSCLE, DEBRIS = BASE | {"muscle": "muscle"}, CONSEP3 | {"miscellaneous": "debris"}
# The model, the data, the class, its names there, and the share of its nuclei that is kept.
TASKS = [
    ("no-consep", "consep/train", "muscle", MUSCLE, 1),
    ("no-spindle", "brca/train", "stromal", {}, 1),
    ("no-spindle", "brca/train", "lymphocyte", {}, 1),
    ("no-spindle", "consep/train", "spindle", CONSEP3, 1),
    ("no-spindle", "consep/train", "debris", DEBRIS, 1),
    ("no-spindle", "consep/train", "debris", DEBRIS, 0.35),
    ("no-spindle", "consep/train", "muscle", CONSEP3 | {"muscle": "muscle"}, 0.15),
    ("no-spindle", "brca/train", "lymphocyte", {}, 0.05),
    ("no-consep", "consep/train", "lymphocyte", BASE | {"inflammatory": "lymphocyte"}, 0.04),
]


def thinned(model, images, rename, name, share):
    """The images as if only `share` of a class's nuclei were there, to make it rare."""
    random, result = np.random.default_rng(0), []
    with detecting(model.network) as detector:
        for image in images:
            keep = (image.classes(rename) != name) | (random.random(len(image.xy)) < share)
            cache = {}
            for tile, found in detector.detect(image.cached_slide):
                distance, nearest = KDTree(image.xy).query(found.xy)
                near = distance * image.cached_slide.slide.mpp < 2 * MATCH_UM
                cache[detector._key(*tile)] = found[keep[nearest] | ~near]
            truth = {column: getattr(image, column)[keep] for column in ("xy", "names", "ids")}
            result.append(
                replace(image, cached_slide=replace(image.cached_slide, cache=cache), **truth)
            )
    return result


def halves(images, rename, name):
    order = np.argsort([-(image.classes(rename) == name).sum() for image in images])
    return [[images[i] for k, i in enumerate(order) if (k % 4 in (0, 3)) == a] for a in (0, 1)]


def run(model, data, name, rename, share, seed, clicks=20, wrong=0, answers=0):
    """The new class's F1, and the mean F1 of the others."""
    images = thinned(model, load(data), rename, name, share)
    teach, test = halves(images, rename, name)[:: 1 if seed % 2 else -1]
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
            results[f"{task[3]:.0%} of {task[1]} in {task[0]} {setting}"] = np.mean(
                draws, 0
            ).tolist()
    record("tuning", results)
