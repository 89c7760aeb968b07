"""What the gallery asks, and the labels that its nuclei already have."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from napari_ending.core.nuclei.agreement import agree
from napari_ending.core.nuclei.labels import by_people
from napari_ending.core.nuclei.matching import Outlines, label_of_each
from napari_ending.core.project.labels import LabelTable
from napari_ending.core.review.crops import Spot


@dataclass(eq=False)
class Question:
    """One nucleus in the gallery, and the answer that it was given."""

    image: int
    spot: Spot
    caption: str = ""
    before: str | None = None
    after: str | None = None
    """The class under each model, where the question is which of the two is right."""
    answer: str | None = None
    call: str | None = None
    """The class that "All the rest are right" confirms. By default it is `after`."""
    confidence: float | None = None
    case: str = ""
    label: str | None = None
    """The class that the nucleus is labelled as. The gallery looks up this and the case."""

    def __post_init__(self) -> None:
        self.call = self.call or self.after


@dataclass
class QuestionSet:
    """The questions that fill the gallery at one time."""

    title: str
    questions: list[Question]
    if_empty: str = "There are no such nuclei."
    on_answer: Callable[[Sequence[Question]], None] = lambda questions: None
    """Called with all the questions, after any answer is given or taken back."""
    is_blind: bool = False
    """For a check. Answers go only to `on_answer`, and nothing hints at the model's call."""
    refresh: Callable[[], None] | None = None
    """Asks again after a learning step. Without it, the gallery closes then."""
    on_close: Callable[[], None] = lambda: None
    """Called when the gallery closes, or another set takes this one's place."""


class Order(StrEnum):
    """A way of sorting the gallery."""

    AS_CHOSEN = "Unsorted"
    LEAST_SURE = "Least sure first"
    SUREST = "Surest first"
    CASE = "By case"


def orders_for(question_set: QuestionSet) -> list[Order]:
    """Those that make a difference. A check stays shuffled, so that any part of it is fair."""
    questions, orders = question_set.questions, [Order.AS_CHOSEN]
    if question_set.is_blind:
        return orders
    if all(question.confidence is not None for question in questions):
        orders += [Order.LEAST_SURE, Order.SUREST]
    if len({question.case for question in questions}) > 1:
        orders.append(Order.CASE)
    return orders


def in_order(questions: Sequence[Question], order: Order) -> list[Question]:
    if order == Order.AS_CHOSEN:
        return list(questions)
    if order == Order.CASE:
        return sorted(questions, key=lambda question: (question.case, question.image))
    return sorted(questions, key=lambda q: q.confidence or 0, reverse=order == Order.SUREST)


def present_labels(table: LabelTable, questions: Sequence[Question]) -> dict[Question, str]:
    """The class of each nucleus that people agree on. Any thread may call this."""
    by_image, names = defaultdict(list), {}
    for question in questions:
        by_image[question.image].append(question)
    for image, own in by_image.items():
        nuclei = Outlines(np.array([q.spot.xy for q in own]), np.array([q.spot.radii for q in own]))
        reach = float(nuclei.radii.max())
        bounds = [*(nuclei.xy.min(0) - reach).tolist(), *(nuclei.xy.max(0) + reach).tolist()]
        mpp = own[0].spot.cached_slide.slide.mpp
        labels = agree(by_people(table.within(image, bounds)), nuclei, mpp).labels
        for question, row in zip(own, label_of_each(labels, nuclei).tolist(), strict=True):
            if row >= 0:
                names[question] = labels[row].name
    return names
