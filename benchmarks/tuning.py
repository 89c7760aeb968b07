"""The tasks on which the quick step's settings are chosen, with each halved and doubled in turn.

They touch neither MoNuSAC nor a test split. Run it again to resume.
"""

from dataclasses import asdict, replace
from functools import cache
from statistics import fmean

from benchmarks import scoring
from benchmarks.datasets import BASE, CONSEP3, load, no_spindle
from benchmarks.simulated_user import SimulatedUser
from benchmarks.workspace import record, recorded
from napari_ending import load_model
from napari_ending.core.learning.quick.fitting import fit_heads
from napari_ending.core.learning.quick.settings import DEFAULTS
from napari_ending.core.nuclei.classified import Nuclei

DRAWS = range(6)
FIBROBLAST, MUSCLE, ROUND = "stromal: fibroblast", "stromal: muscle", "inflammatory: round"
# For each task: the class, the data's names, and which tiles the model is given.
COLON_TASKS = {
    "muscle": ("muscle", BASE | {"muscle": "muscle"}, "all"),
    "healthy": ("healthy", BASE | {"healthy epithelial": "healthy"}, "clicked"),
    "debris": ("debris", BASE | {"miscellaneous": "debris"}, "clicked"),
    "spindle": ("spindle", CONSEP3, "all"),
    "spindle, one tile": ("spindle", CONSEP3, "one"),
    "rare subtype": (MUSCLE, BASE | {"muscle": MUSCLE}, "all"),
    "rare subtype, one tile": (MUSCLE, BASE | {"muscle": MUSCLE}, "one"),
    "subtype that is all of its parent": (ROUND, BASE | {"inflammatory": ROUND}, "all"),
    "common subtype": (FIBROBLAST, BASE | {"fibroblast": FIBROBLAST}, "all"),
}


@cache
def taught_in_colon(task, seed):
    name, rename, tiles = COLON_TASKS[task]
    user = SimulatedUser(load("consep/train"), rename, seed, hidden=0.5)
    user.click(name, 20, one_image=tiles == "one")
    return user, user.teach(no_spindle() if name == "spindle" else load_model(), tiles != "all")


@cache
def taught_mitosis(seed):
    user = SimulatedUser(load("mitosis/fold_a")[::2], {}, seed).click("mitosis", 30)
    return user.teach(load_model(), only_labelled=True)


def one_draw(settings, seed):
    def refitted(model):
        return replace(model, heads=fit_heads(model, settings=settings))

    def share_called(model, images):
        return (Nuclei.joined(scoring.predictions(model, images)).classes == "mitosis").mean()

    figures = {}
    for task, (name, rename, _) in COLON_TASKS.items():
        user, taught = taught_in_colon(task, seed)
        results = scoring.predictions(refitted(taught), user.images)
        figures[f"{task} F1"] = scoring.f1_on_hidden(user, results, rename, name)
    taught, crops = refitted(taught_mitosis(seed)), load("mitosis/fold_a")[1::2]
    calls = map(
        scoring.calls_of_true_nuclei, crops, scoring.predictions(taught, crops), strict=True
    )
    figures["mitosis recall"] = fmean(call[0] == "mitosis" for call in calls)
    figures["taken by mitosis"] = share_called(taught, load("brca/val"))
    return figures


def measure(settings):
    rows = [one_draw(settings, seed) for seed in DRAWS]
    return {key: fmean(row[key] for row in rows) for key in rows[0]}


if __name__ == "__main__":
    variants = {"defaults": DEFAULTS}
    for name, value in asdict(DEFAULTS).items():
        for other in (type(value)(value / 2), value * 2):
            variants[f"{name} = {other:g}"] = replace(DEFAULTS, **{name: other})
    for name, settings in variants.items():
        if name not in recorded("tuning"):
            record("tuning", recorded("tuning") | {name: measure(settings)}, show=name)
