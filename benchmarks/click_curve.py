"""F1 against clicks, beside two peers, and the model's questions against random nuclei."""

import json
from statistics import fmean

import numpy as np

from benchmarks import scoring
from benchmarks.datasets import CONSEP3, SimulatedUser, load
from benchmarks.few_clicks import DRAWS, rare
from benchmarks.peers import Convpaint, Forest
from benchmarks.workspace import HERE, record, trained
from napari_ending import load_model

CLICKS = (5, 10, 20, 50, 200)
FOREST_CLICKS = (*CLICKS, 500, 2000)
ANSWERS = (0, 20, 40, 80)
CLASSES = ("spindle", "epithelial", "other")
CONVPAINT_FEATURES = "gaussian_features"
CONVPAINT_DRAWS = range(2)


def curves():
    model, teach, test = trained("no-spindle"), load("consep/train"), load("consep/test")

    def ours(user, clicks):
        return scoring.predictions(user.click("spindle", clicks).teach(model), test)

    def with_peer(peer):
        def run(user, clicks):
            for name, share in zip(CLASSES, np.array_split(range(clicks), 3), strict=True):
                user.click(name, len(share))
            return peer.predictions(user)

        return run

    def f1(run, clicks, seed):
        results = run(SimulatedUser(teach, CONSEP3, seed), clicks)
        return scoring.class_f1(scoring.confusion(test, results, CONSEP3))["spindle"]

    convpaint = Convpaint(model, teach, test, features=CONVPAINT_FEATURES)
    methods = {
        "napari-ending": (ours, CLICKS, DRAWS),
        "Random forest (QuPath imitation)": (
            with_peer(Forest(model, teach, test)),
            FOREST_CLICKS,
            DRAWS,
        ),
        "napari-convpaint (Gaussian features)": (with_peer(convpaint), CLICKS, CONVPAINT_DRAWS),
    }
    return {
        name: {clicks: fmean(f1(run, clicks, seed) for seed in draws) for clicks in counts}
        for name, (run, counts, draws) in methods.items()
    }


def asked_against_random():
    random = np.random.default_rng(0)

    def at_random(model, prototypes, image, count):
        return random.choice(len(prototypes), count, replace=False)

    return {
        name: {n: rare(load_model(), answers=n, **options)["neutrophil_f1"] for n in ANSWERS}
        for name, options in {
            "The model's questions": {},
            "Random nuclei": {"choose": at_random},
        }.items()
    }


def plot():
    from matplotlib.figure import Figure

    results = json.loads((HERE / "results" / "click_curve.json").read_text())
    figure = Figure((9.5, 3.6), dpi=110, layout="constrained")
    left, right = figure.subplots(1, 2)
    for axes, lines in ((left, results["spindle"]), (right, results["neutrophil"])):
        for (name, line), marker in zip(lines.items(), "os^", strict=False):
            axes.plot(list(map(int, line)), list(line.values()), marker=marker, label=name)
        axes.legend(frameon=False, loc="lower right", fontsize="small")
        axes.grid(alpha=0.25)
    left.set(title="Spindle nuclei, CoNSeP", xlabel="Clicks in all", ylabel="F1", xscale="log")
    left.set(xticks=FOREST_CLICKS, xticklabels=FOREST_CLICKS, ylim=(0, 0.8))
    right.set(
        title="Neutrophils, MoNuSAC",
        xlabel="Answers after 20 clicks",
        xticks=ANSWERS,
        ylim=(0, 0.8),
    )
    figure.savefig(HERE.parent / "docs" / "images" / "click-curve.png")


if __name__ == "__main__":
    record("click_curve", {"spindle": curves(), "neutrophil": asked_against_random()})
    plot()
