"""Precision, recall and F1 on people's labels, before and after a step."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from napari_ending.core.nuclei.channels import FIRST_CLASS
from napari_ending.core.nuclei.labels import Label
from napari_ending.core.review.changes import Comparison
from napari_ending.core.review.held_out import HeldOut, true_channels


class Estimate(BaseModel):
    """A proportion with its 95% Wilson interval."""

    value: float
    low: float
    high: float
    n: int


class ClassScore(BaseModel):
    """None stands for a figure that the labels cannot give."""

    precision: Estimate | None = None
    recall: Estimate | None = None
    f1: Estimate | None = None


class ClassReview(BaseModel):
    """One class's scores before and after a step."""

    name: str
    is_new: bool
    labels: int
    before: ClassScore
    after: ClassScore
    forgotten: int
    """Labelled nuclei that the earlier model got right and the later one gets wrong."""


class Scores(BaseModel):
    """Every class's review, with a sentence on how labels were held out."""

    classes: list[ClassReview]
    method: str

    def means(self, side: str) -> dict[str, float | None]:
        """Mean F1 over the measured old classes, new classes, and all, as the papers report it."""
        f1 = [(c.is_new, getattr(c, side).f1) for c in self.classes]
        groups = {"Old": [False], "New": [True], "Mean": [False, True]}
        values = {
            g: [e.value for new, e in f1 if e and new in kinds] for g, kinds in groups.items()
        }
        return {group: fmean(found) if found else None for group, found in values.items()}


def proportion(hits: int, n: int) -> Estimate | None:
    from scipy.stats import binomtest  # Here, since it takes half a second to import.

    if not n:
        return None
    low, high = binomtest(hits, n).proportion_ci(method="wilson")
    return Estimate(value=hits / n, low=low, high=high, n=n)


def class_score(truth: NDArray[np.bool_], called: NDArray[np.bool_]) -> ClassScore:
    hits = int((truth & called).sum())
    recall = proportion(hits, int(truth.sum()))
    # With no label of any other class, no call could be seen to be wrong.
    if truth.all() or not truth.any():
        return ClassScore(recall=recall)
    # F1 is 2J / (1 + J) of the Jaccard index J, a proportion, whose interval it inherits.
    jaccard = proportion(hits, int((truth | called).sum()))
    assert jaccard
    value, low, high = (2 * j / (1 + j) for j in (jaccard.value, jaccard.low, jaccard.high))
    f1 = Estimate(value=value, low=low, high=high, n=jaccard.n)
    return ClassScore(precision=proportion(hits, int(called.sum())), recall=recall, f1=f1)


def score(
    comparison: Comparison, labels: Sequence[Label], before: HeldOut, after: HeldOut
) -> Scores:
    use = before.measured & after.measured
    truth = true_channels(comparison.channels[FIRST_CLASS:], labels)[use]
    was, now = comparison.from_before[before.channel][use], after.channel[use]
    tree, classes = comparison.tree, []
    for channel in comparison.after.tree.in_order()[FIRST_CLASS:]:
        # A subtype's nuclei count for its parent. A parent's label cannot judge a subtype.
        is_member = np.append(tree.kind_of[:, channel], False)  # The last is for UNKNOWN.
        judges = ~np.isin(truth, tree.lineage(channel)[:-1])
        own, called_before, called_now = (is_member[c[judges]] for c in (truth, was, now))
        is_new = bool(comparison.is_new[channel])
        classes.append(
            ClassReview(
                name=comparison.name(channel),
                is_new=is_new,
                labels=int(own.sum()),
                before=ClassScore() if is_new else class_score(own, called_before),
                after=class_score(own, called_now),
                forgotten=int((own & called_before & ~called_now).sum()),
            )
        )
    method = after.method or before.method or "Neither model was trained on these labels."
    return Scores(classes=classes, method=method if labels else "There are no labels to score.")
