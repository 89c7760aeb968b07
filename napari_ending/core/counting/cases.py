"""Counts by case. A case is one patient or specimen, and may have many images."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from napari_ending.core.counting.checks.evidence import Evidence
from napari_ending.core.counting.estimates import Estimate
from napari_ending.core.images.verdict import Verdict
from napari_ending.core.nuclei.class_tree import is_kind_of
from napari_ending.core.nuclei.tallies import Tally
from napari_ending.core.runtime.plurals import counted

TITLES = (
    *("Case", "Group", "Count", "% of all nuclei", "Tissue, mm²", "Per mm²"),
    *("Corrected (95%)", "Corrected per mm²", "Note"),
)
"""Of `CaseCount.cells`."""


class Case(NamedTuple):
    """Whose tissue an image shows."""

    name: str
    group: str = ""


class CaseImage(NamedTuple):
    """One image of a cohort."""

    id: int
    case: Case
    tally: Tally | None = None
    """None if it is unusable, or has not been counted."""
    verdict: Verdict | None = None


class Correction(NamedTuple):
    """A check of one class, and the images that are still as they were when it was drawn."""

    evidence: Evidence
    images: Collection[int]


@dataclass(frozen=True)
class CaseCount:
    """One class in one case. Counts and areas are summed over its images, and then divided."""

    case: Case
    images: list[int]
    """Those that were counted."""
    count: int
    total: int
    """With the class's subtypes. The figures below are all of this."""
    nuclei: int
    """Of every class, unclassified ones included: the denominator of `percent`."""
    area_mm2: float
    corrected: Estimate | None
    note: str
    """Images that were left out or are doubtful, and why there is no corrected count."""

    @property
    def percent(self) -> float | None:
        return 100 * self.total / self.nuclei if self.nuclei else None

    @property
    def per_mm2(self) -> float | None:
        return self.total / self.area_mm2 if self.area_mm2 else None

    @property
    def corrected_per_mm2(self) -> Estimate | None:
        return (
            self.corrected.scaled(1 / self.area_mm2) if self.corrected and self.area_mm2 else None
        )

    def cells(self) -> list[str]:
        """For a table that people read. A case without a counted image has blanks, not zeros."""
        figures = [
            (self.total, ","),
            (self.percent, ".1f"),
            (self.area_mm2, ",.3f"),
            (self.per_mm2, ",.0f" if (self.per_mm2 or 0) >= 100 else ".1f"),
            (self.corrected, ",.0f"),
            (self.corrected_per_mm2, ",.0f" if self.area_mm2 < 1 else ",.1f"),
        ]
        texts = [f"{x:{form}}" if self.images and x is not None else "" for x, form in figures]
        return [*self.case, *texts, self.note]


def printable(name: str) -> str:
    """On one line, with single spaces and no control characters, which a figure cannot hold."""
    return " ".join(re.sub(r"[\x00-\x1f\x7f\u200b\ufeff]", " ", name).split())


def folded(name: str) -> str:
    """Names that share this are one case, or one group."""
    return printable(unicodedata.normalize("NFKC", name).casefold())


def count_by_case(
    images: Sequence[CaseImage], name: str, correction: Correction | None = None
) -> list[CaseCount]:
    """In order of group, and then as the cases first appear."""
    by_case = defaultdict(list)
    for image in sorted(images, key=lambda image: (not image.case.group, image.case.group)):
        by_case[image.case].append(image)
    return [count_together(case, own, name, correction) for case, own in by_case.items()]


def count_together(
    case: Case, images: Sequence[CaseImage], name: str, correction: Correction | None = None
) -> CaseCount:
    tallies = {image.id: image.tally for image in images if image.tally}
    counts = sum((Counter(tally.counts) for tally in tallies.values()), Counter())
    corrected, why_not = _corrected(list(tallies), correction)
    return CaseCount(
        case=case,
        images=list(tallies),
        count=counts[name],
        total=sum(count for one, count in counts.items() if is_kind_of(one, name)),
        nuclei=counts.total(),
        area_mm2=sum(tally.area_mm2 or 0 for tally in tallies.values()),
        corrected=corrected,
        note="; ".join(filter(None, [why_not, *_troubles(images)])),
    )


def _corrected(images: list[int], correction: Correction | None) -> tuple[Estimate | None, str]:
    """The figure, or else why a check gives none."""
    if correction is None or not images:
        return None, ""
    if not all(image in correction.images for image in images):
        return None, "changed since the check"
    if corrected := correction.evidence.count_on(images):
        return corrected, ""
    return None, f"too few answers ({correction.evidence.answers_on(images)})"


def _troubles(images: Sequence[CaseImage]) -> list[str]:
    troubles = Counter[str]()
    for image in images:
        reason = image.verdict and image.verdict.reason
        if image.tally is None:
            troubles[f"left out: {reason}" if reason else "not counted"] += 1
        elif reason:
            troubles[f"in doubt: {reason}"] += 1
    return [f"{counted(count, 'image')} {trouble}" for trouble, count in troubles.items()]
