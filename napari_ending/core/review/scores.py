"""What people's labels say of two models, and no more than they support.

Labels that were picked show what a model misses and forgets, but not how often it calls a class
wrongly. So precision and F1 come only from a blind check, or from fully labelled regions.
"""

from collections.abc import Mapping
from statistics import fmean
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from napari_ending.core.counting.checks.result import CheckResult
from napari_ending.core.counting.estimates import Estimate, proportion
from napari_ending.core.nuclei.channels import FIRST_CLASS
from napari_ending.core.review.changes import Comparison


class ClassScore(BaseModel):
    """None stands for a figure that the labels cannot give."""

    precision: Estimate | None = None
    recall: Estimate | None = None
    f1: Estimate | None = None
    source: Literal["picked labels", "fully labelled regions", "blind check"] = "picked labels"


class ClassReview(BaseModel):
    """One class's scores before and after a step."""

    name: str
    is_new: bool
    is_added: bool
    """Whether the earlier model lacks it."""
    labels: int
    before: ClassScore
    after: ClassScore
    forgotten: int
    """Labelled nuclei that the earlier model got right and the later one gets wrong."""


class Scores(BaseModel):
    """Every class's review, with a sentence on how labels were held out."""

    classes: list[ClassReview]
    method: str

    @property
    def has_figures(self) -> bool:
        return any(review.labels or review.after.f1 for review in self.classes)

    def means(self, side: str) -> dict[str, float | None]:
        """Mean F1 over the measured old classes, new classes, and all, as the papers report it."""
        f1 = [(c.is_new, getattr(c, side).f1) for c in self.classes]
        groups = {"Old": [False], "New": [True], "Mean": [False, True]}
        values = {
            g: [e.value for new, e in f1 if e and new in kinds] for g, kinds in groups.items()
        }
        return {group: fmean(found) if found else None for group, found in values.items()}


class Judged(NamedTuple):
    """One model's held-out calls: of the labels, and then of regions' unlabelled nuclei."""

    channel: NDArray[np.uint8]
    measured: NDArray[np.bool_]
    is_complete: Mapping[str, NDArray[np.bool_]]
    """By class name: whether each lies where every nucleus of that class has a label."""
    checks: Mapping[str, CheckResult]
    method: str


def complete_score(truth: NDArray[np.bool_], called: NDArray[np.bool_]) -> ClassScore:
    """Of every nucleus in some tissue."""
    hits = int((truth & called).sum())
    # F1 is 2J / (1 + J) of the Jaccard index J, a proportion, whose interval it inherits.
    f1 = jaccard = proportion(hits, int((truth | called).sum()))
    if jaccard:
        value, low, high = (2 * j / (1 + j) for j in (jaccard.value, jaccard.low, jaccard.high))
        f1 = Estimate(value=value, low=low, high=high, n=jaccard.n)
    return ClassScore(
        precision=proportion(hits, int(called.sum())),
        recall=proportion(hits, int(truth.sum())),
        f1=f1,
        source="fully labelled regions",
    )


def score(
    comparison: Comparison, truth: NDArray[np.integer], before: Judged, after: Judged
) -> Scores:
    """`truth` has each label's channel in `comparison`."""
    tree, labels, classes = comparison.tree, len(truth), []
    before = before._replace(channel=comparison.from_before[before.channel])
    for channel in comparison.after.tree.in_order()[FIRST_CLASS:]:
        name, is_added = comparison.name(channel), bool(comparison.is_added[channel])
        # A subtype's nuclei count for its parent.
        is_member = np.append(tree.kind_of[:, channel], False)  # The last is for UNKNOWN.
        own = is_member[truth] & before.measured[:labels] & after.measured[:labels]
        was_right, is_right = (is_member[side.channel[:labels]] for side in (before, after))
        earlier, later = (_class_score(name, is_member, truth, own, s) for s in (before, after))
        classes.append(
            ClassReview(
                name=name,
                is_new=bool(comparison.is_new[channel]),
                is_added=is_added,
                labels=int(own.sum()),
                before=ClassScore() if is_added else earlier,
                after=later,
                forgotten=int((own & was_right & ~is_right).sum()),
            )
        )
    method = after.method or before.method or "Neither model was trained on these labels."
    return Scores(classes=classes, method=method if labels else "There are no labels to score.")


def _class_score(
    name: str,
    is_member: NDArray[np.bool_],
    truth: NDArray[np.integer],
    own: NDArray[np.bool_],
    judged: Judged,
) -> ClassScore:
    """From the best evidence that there is. `own` marks the class's labels that can be scored."""
    if check := judged.checks.get(name):
        return ClassScore(
            precision=check.precision, recall=check.recall, f1=check.f1, source="blind check"
        )
    called = is_member[judged.channel]
    is_true = np.pad(is_member[truth], (0, len(called) - len(truth)))
    inside = judged.is_complete.get(name, np.zeros(len(called), bool))
    # Without some of its true nuclei, a region's false calls would count for too much.
    if inside.any() and judged.measured[inside & is_true].all():
        return complete_score(is_true[inside & judged.measured], called[inside & judged.measured])
    return ClassScore(recall=proportion(int(called[: len(own)][own].sum()), int(own.sum())))
