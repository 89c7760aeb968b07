"""Check this class, answered from the ground truth: do its intervals hold, and what does it gain?

`python -m benchmarks.checks` reports on held-out data. With `tuning`, it runs on the data that
the settings were chosen on.
"""

import sys

import numpy as np

from benchmarks import scoring
from benchmarks.datasets import BASE, load
from benchmarks.simulated_user import SimulatedUser
from benchmarks.workspace import record, recorded
from napari_ending import load_model
from napari_ending.core.counting.census import take_census
from napari_ending.core.counting.checks.evidence import Evidence
from napari_ending.core.counting.checks.opinion import form_opinion
from napari_ending.core.counting.checks.sample import QUESTIONS, draw_sample
from napari_ending.core.inference.detector import detecting
from napari_ending.core.inference.prediction import stream_nuclei
from napari_ending.core.nuclei.classified import Nuclei
from napari_ending.core.nuclei.matching import nucleus_at

DRAWS = 400
PATIENT_LETTERS = 12

TASKS = [
    *(("monusac", name) for name in ("neutrophil", "macrophage", "epithelial", "inflammatory")),
    *(("consep", name) for name in ("endothelial", "miscellaneous", "muscle")),
    *(("consep", name) for name in ("epithelial", "inflammatory", "stromal")),
    ("mitosis", "mitosis"),
]
SPLITS = {
    "report": {"monusac": ("fold_a", "fold_b"), "consep": ("train", "test")},
    "tuning": {"monusac": ("fold_b", "fold_a"), "consep": ("train", "train")},
}


class Cohort:
    """One model's calls on a data set, with the truth about each nucleus that it finds."""

    def __init__(self, model, data, name):
        images, self.name = load(data), name
        with detecting(model.network) as detector:
            streams = [stream_nuclei(detector, model, image.cached_slide) for image in images]
            self.censuses = [take_census(stream) for stream in streams]
            found = [Nuclei.joined(list(stream)) for stream in streams]
        self.is_member = [
            scoring.true_classes(image, nuclei, BASE | {name: name}) == name
            for image, nuclei in zip(images, found, strict=True)
        ]
        letters = PATIENT_LETTERS if data.startswith("monusac") else None
        self.cases = {i: image.cached_slide.slide.name[:letters] for i, image in enumerate(images)}

    def answers(self, sample):
        is_member = np.zeros(len(sample), bool)
        for image in np.unique(sample.image):
            own = sample.image == image
            is_member[own] = self.is_member[image][nucleus_at(sample.xy[own], self.censuses[image])]
        return np.where(is_member, self.name, "other").tolist()

    def evidence(self, sample, answers):
        opinion = form_opinion(self.censuses.__getitem__, list(self.cases), sample, self.name)
        return Evidence(self.name, sample, opinion, answers)

    def truth(self):
        is_member = np.concatenate(self.is_member)
        is_called = np.concatenate([census.is_called(self.name) for census in self.censuses])
        hits = (is_member & is_called).sum()
        return {
            "count": is_member.sum(),
            "precision": hits / max(is_called.sum(), 1),
            "recall": hits / is_member.sum(),
        }


def holds(estimate, truth):
    return estimate is None or estimate.low - 1e-9 <= truth <= estimate.high + 1e-9


def simulate(cohort, later, draws=DRAWS):
    """`later` is another model's cohort, which is scored on the same answers."""
    truth, later_truth = cohort.truth(), later.truth()
    by_case = {
        case: [i for i in cohort.cases if cohort.cases[i] == case] for case in cohort.cases.values()
    }
    results, later_results, case_holds, case_highs = [], [], [], []
    for seed in range(draws):
        sample = draw_sample(cohort.censuses.__getitem__, cohort.cases, cohort.name, seed=seed)
        sample = sample[:QUESTIONS]
        answers = cohort.answers(sample)
        evidence = cohort.evidence(sample, answers)
        results.append(evidence.result(cohort.cases))
        later_results.append(later.evidence(sample, answers).result(cohort.cases))
        for images in by_case.values():
            if count := evidence.count_on(images):
                case_highs.append(count.high)
                case_holds.append(holds(count, sum(cohort.is_member[i].sum() for i in images)))

    nuclei, count = sum(map(len, cohort.censuses)), truth["count"]
    error = np.sqrt(np.mean([(result.count.value - count) ** 2 for result in results]))
    # The standard error of a simple random sample, drawn without replacement.
    even = np.sqrt(count * (nuclei - count) / QUESTIONS * (nuclei - QUESTIONS) / (nuclei - 1))

    def coverage(results, truth):
        return {k: np.mean([holds(getattr(r, k), truth[k]) for r in results]) for k in truth}

    return {
        "nuclei": nuclei,
        "calls": results[0].calls,
        "truth": {key: float(value) for key, value in truth.items()},
        "coverage": coverage(results, truth),
        "error": error / count,
        "error beside an even sample's": error / even,
        "median interval": np.median([(r.count.low, r.count.high) for r in results], 0).tolist(),
        "median upper limit by case": np.median(case_highs) if case_highs else None,
        "coverage by case": np.mean(case_holds) if case_holds else None,
        "coverage for another model": coverage(later_results, later_truth),
    }


def cohorts(source, name, split):
    """A class that the bundled model lacks is taught from 20 clicks, and again from 60 others."""
    teach, test = (
        f"{source}/{part}" for part in SPLITS[split].get(source, SPLITS[split]["monusac"])
    )
    base, rename = load_model(), BASE | {name: name}
    user = SimulatedUser(load(teach), rename, 0)
    first = base if name in base.class_names else user.click(name, 20).teach(base)
    second = SimulatedUser(load(teach), rename, 1).click(name, 60).teach(base)
    return Cohort(first, test, name), Cohort(second, test, name)


if __name__ == "__main__":
    split = sys.argv[1] if sys.argv[1:] else "report"
    for source, name in TASKS:
        task, done = f"{source} {name}", recorded("checks")
        if split == "tuning":
            print(task, simulate(*cohorts(source, name, split), DRAWS // 4), flush=True)
        elif task not in done:
            record("checks", done | {task: simulate(*cohorts(source, name, split))}, show=task)
