"""The whole loop on smooth muscle: twenty clicks, and then rounds of twenty more labels.

Half of the nuclei of CoNSeP's training split are never labelled, and are scored. Its test split
stands for other patients. Run it again to resume.
"""

from functools import partial

from benchmarks import scoring
from benchmarks.datasets import BASE, load
from benchmarks.peers import Forest
from benchmarks.simulated_user import SimulatedUser
from benchmarks.teaching import DRAWS, mean
from benchmarks.workspace import HERE, record, recorded
from napari_ending import load_model

MUSCLE = BASE | {"muscle": "muscle"}
LABELS = range(20, 201, 20)
SCORED_AT = (20, 40, 100, 200)


def curve(first, more, predict):
    """`first` and `more` make labels. `predict` gives a model, and a function that runs it."""
    figures = {count: [] for count in SCORED_AT}
    for seed in DRAWS:
        user = SimulatedUser(load("consep/train"), MUSCLE, seed, hidden=0.5)
        first(user)
        for count in LABELS:
            taught, on = predict(user)
            results = on(user.images)
            if count in SCORED_AT:
                others = scoring.confusion(load("consep/test"), on(load("consep/test")), MUSCLE)
                figures[count].append(
                    {
                        "own_images": scoring.f1_on_hidden(user, results, MUSCLE, "muscle"),
                        "other_patients": scoring.class_f1(others)["muscle"],
                        "labels_obeyed": scoring.agreement_with(user, results),
                    }
                )
            if count < LABELS[-1]:
                more(user, taught, results)
    return {count: mean(rows) for count, rows in figures.items()}


def click_muscle(user):
    user.click("muscle", 20)


def click_every_class(user):
    """The forest starts with no class, so half of its clicks go to the others."""
    for name, count in {"muscle": 10, "stromal": 4, "epithelial": 3, "inflammatory": 3}.items():
        user.click(name, count)


def correct(user, taught, results):
    user.correct(results, 20, about="muscle")


def answer(user, taught, results):
    user.answer(taught, 20)


def ours(user):
    taught = user.teach(load_model())
    return taught, partial(scoring.predictions, taught)


def forest_curve():
    forest = Forest(load_model())
    return curve(click_every_class, correct, lambda user: (None, forest.fit(user).predictions))


def plot():
    from matplotlib.figure import Figure

    figure = Figure((9.5, 3.6), dpi=110, layout="constrained")
    titles = {
        "own_images": "The taught images' unlabelled half",
        "other_patients": "Other patients",
    }
    for axes, (key, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        for (name, line), marker in zip(recorded("click_curve").items(), "os^", strict=True):
            axes.plot(SCORED_AT, [point[key] for point in line.values()], marker=marker, label=name)
        axes.set(title=title, xlabel="Labels", ylabel="Muscle F1", xticks=SCORED_AT, ylim=(0, 1))
        axes.grid(alpha=0.25)
    figure.axes[0].legend(frameon=False, loc="lower right", fontsize="small")
    figure.savefig(HERE.parent / "docs" / "images" / "click-curve.png")


if __name__ == "__main__":
    for name, measure in {
        "Corrections at random": partial(curve, click_muscle, correct, ours),
        "The model's questions": partial(curve, click_muscle, answer, ours),
        "Random forest (QuPath imitation)": forest_curve,
    }.items():
        if name not in recorded("click_curve"):
            record("click_curve", recorded("click_curve") | {name: measure()}, show=name)
    plot()
