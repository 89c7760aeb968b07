"""ENDING's ablation, and this project's additions. Every network has the same short training."""

import shutil
from dataclasses import replace
from functools import partial
from unittest.mock import patch

from benchmarks import scoring
from benchmarks.datasets import CONSEP3, load
from benchmarks.simulated_user import SimulatedUser
from benchmarks.teaching import common, mean, rare
from benchmarks.workspace import RUNS, record, trained
from napari_ending.core.learning.quick import step
from napari_ending.core.learning.quick.fitting import fit_heads
from napari_ending.core.learning.quick.settings import DEFAULTS
from napari_ending.core.network import projection

STEPS = 1200
FULL = "fusion-and-enhancement"
NETWORKS = {
    "top-level-only": {"fusion": "none", "semantic_enhancement": False},
    "naive-pyramid": {"fusion": "pyramid", "semantic_enhancement": False},
    "evolving-fusion": {"semantic_enhancement": False},
    FULL: {},
}
DRAWS = range(5)
STEP_VARIANTS = {
    "with measurements": {},
    "no bank": {"bank_weight": 1e-6, "scarce_bank_weight": 1e-6},
    "no context": {"context_weight": 0},
    "no whitening": {"whitening": 0},
    "every pseudo-label trusted": {"gap": -100, "scarce_gap": -100},
    "no pseudo-labels": {"tissue_weight": 1e-6},
}


def with_papers_prototype(network):
    shares = projection._VARIANCE_SHARE._replace(measurements=0.0, strength=0.0)
    with patch.object(projection, "_VARIANCE_SHARE", shares):
        return trained("no-spindle", network, STEPS, **NETWORKS[network])


def with_measurements():
    """The full network again, from its last checkpoint, with heads fitted to our prototype."""
    with_papers_prototype(FULL)
    shutil.copy(RUNS / f"{FULL}.ending.checkpoint", RUNS / "with-measurements.ending.checkpoint")
    return trained("no-spindle", "with-measurements", STEPS)


def elsewhere(start):
    """Lymphocytes taught in another laboratory, and the old epithelial class back at home."""
    rows = []
    for seed in DRAWS:
        taught = SimulatedUser(load("brca/val"), {}, seed).click("lymphocyte", 20).teach(start)
        f1 = {
            name: scoring.class_f1(
                scoring.confusion(load(name), scoring.predictions(taught, load(name)), CONSEP3)
            )
            for name in ("brca/test", "consep/test")
        }
        rows.append(
            {
                "lymphocyte_f1": f1["brca/test"]["lymphocyte"],
                "epithelial_f1_at_home": f1["consep/test"]["epithelial"],
            }
        )
    return mean(rows)


def measure(start):
    return {
        "mean_dice": common(start, draws=DRAWS)["mean_dice"],
        **elsewhere(start),
        **rare(start, draws=DRAWS),
    }


def run(name):
    if name in NETWORKS:
        return measure(with_papers_prototype(name))
    start, settings = with_measurements(), replace(DEFAULTS, **STEP_VARIANTS[name])
    with patch.object(step, "fit_heads", partial(fit_heads, settings=settings)):
        return measure(start)


if __name__ == "__main__":
    record("ablation", {name: run(name) for name in [*NETWORKS, *STEP_VARIANTS]})
