"""A check's answers beside one model's opinion: its result, and the corrected count of any case."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from napari_ending.core.counting.checks.members import Answers, Members, estimate_members
from napari_ending.core.counting.checks.opinion import IS_CALL, NO_BAND, Opinion
from napari_ending.core.counting.checks.result import CaseErrors, CheckResult
from napari_ending.core.counting.checks.sample import Sample
from napari_ending.core.counting.estimates import Estimate
from napari_ending.core.nuclei.class_tree import is_kind_of

FEWEST_ANSWERS = 8
"""For a case to have a corrected count of its own."""

_FEWEST_ERRORS = 3
_CASES_NAMED = 3

Numbers = NDArray[np.float64]


class Evidence:
    """`answers` has a class name for each of the first nuclei of `sample`."""

    def __init__(self, name: str, sample: Sample, opinion: Opinion, answers: Sequence[str]) -> None:
        self.name, self._opinion = name, opinion
        asked, band = sample[: len(answers)], opinion.band[: len(answers)]
        is_member = np.array([is_kind_of(answer, name) for answer in answers], bool)
        is_usable = band != NO_BAND
        self._image = asked.image[is_usable]
        self._answers = Answers(band[is_usable], asked.chances()[is_usable], is_member[is_usable])
        self._sizes = opinion.sizes.sum(0)
        self._members = estimate_members(self._sizes, opinion.expected.sum(0), self._answers)

    def result(self, cases: Mapping[int, str]) -> CheckResult:
        """Precision and recall are those of the nuclei that nobody has labelled."""
        calls, labelled = int(self._sizes[IS_CALL].sum()), int(self._opinion.labelled.sum())
        members, n = self._members, len(self._image)

        def figure(formula: Callable[[Numbers, Numbers], Numbers]) -> Estimate:
            """Of the hits and the misses. It must rise with the one, and fall with the other."""
            value, low, high = (
                formula(hits[IS_CALL].sum(0), misses[~IS_CALL].sum(0))
                for hits, misses in (
                    (members.value, members.value),
                    (members.low, members.high),
                    (members.high, members.low),
                )
            )
            return _estimate(value, low, high, n)

        recall = figure(lambda hits, misses: hits / (hits + misses).clip(min=1e-9))
        f1 = figure(lambda hits, misses: 2 * hits / (calls + hits + misses).clip(min=1e-9))
        has_members = members.value.sum() > 0
        return CheckResult(
            name=self.name,
            answers=n,
            calls=calls + labelled,
            count=_count(members, labelled, n),
            precision=figure(lambda hits, _: hits / calls) if calls else None,
            recall=recall if has_members else None,
            f1=f1 if calls or has_members else None,
            least_trusted=self._least_trusted(cases),
        )

    def answers_on(self, images: Collection[int]) -> int:
        return int(np.isin(self._image, list(images)).sum())

    def count_on(self, images: Collection[int]) -> Estimate | None:
        """From those images' own answers. None if they have too few."""
        opinion, n = self._opinion, self.answers_on(images)
        rows, own = np.isin(opinion.image, list(images)), np.isin(self._image, list(images))
        sizes, expected = opinion.sizes[rows].sum(0), opinion.expected[rows].sum(0)
        if n < min(FEWEST_ANSWERS, sizes.sum()):
            return None
        answers = Answers._make(column[own] for column in self._answers)
        members = estimate_members(sizes, expected, answers, n / max(len(own), 1))
        return _count(members, int(opinion.labelled[rows].sum()), n)

    def _least_trusted(self, cases: Mapping[int, str]) -> list[CaseErrors]:
        """Those with the most errors beyond what the other cases would lead one to expect."""
        is_called, is_member = IS_CALL[self._answers.band], self._answers.is_member
        matters = is_called | is_member
        images, is_wrong = self._image[matters], (is_called != is_member)[matters]
        answers = Counter(cases[image] for image in images.tolist())
        errors = Counter(cases[image] for image in images[is_wrong].tolist())
        excess = {case: errors[case] - answers[case] * is_wrong.mean() for case in errors}
        return [
            CaseErrors(case=case, wrong=errors[case], answers=answers[case])
            for case in sorted(excess, key=excess.__getitem__, reverse=True)
            if errors[case] >= _FEWEST_ERRORS and excess[case] >= 1
        ][:_CASES_NAMED]


def _count(members: Members, labelled: int, n: int) -> Estimate:
    value, low, high = (part.sum(0) + labelled for part in members)
    return _estimate(value, low, high, n)


def _estimate(value: Numbers, low: Numbers, high: Numbers, n: int) -> Estimate:
    best = value.item()
    limits = np.quantile(low, 0.025, method="lower"), np.quantile(high, 0.975, method="higher")
    return Estimate(value=best, low=min(limits[0], best), high=max(limits[1], best), n=n)
