"""A project's images as cases, at one moment: counting them, checking them, and their table."""

import random
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from napari_ending.core.counting.case_files import counted_classes, write_case_files
from napari_ending.core.counting.cases import (
    Case,
    CaseCount,
    CaseImage,
    Correction,
    count_by_case,
    count_together,
)
from napari_ending.core.counting.census import Census
from napari_ending.core.counting.checks.opinion import Opinion, form_opinion
from napari_ending.core.counting.checks.sample import Sample, draw_sample
from napari_ending.core.inference.detector import Detector
from napari_ending.core.project.checks import CheckTable, StoredCheck
from napari_ending.core.project.counts import Counts
from napari_ending.core.project.images import ImageEntry
from napari_ending.core.project.snapshot import Snapshot
from napari_ending.core.review.report import CohortFindings
from napari_ending.core.runtime.errors import EndingError, as_skipped
from napari_ending.core.runtime.progress import Progress, part


class Drawn(NamedTuple):
    """A check that is ready to be stored."""

    sample: Sample
    scopes: dict[int, str]
    opinion: Opinion


@dataclass(frozen=True)
class Cohort:
    """For slow work on another thread. It changes nothing but the cache."""

    snapshot: Snapshot
    counts: Counts
    cases: Mapping[int, Case]
    checks: CheckTable

    @cached_property
    def entries(self) -> dict[int, ImageEntry]:
        return {entry.id: entry for entry in self.snapshot.regions}

    def census(self, image: int) -> Census:
        return self.counts.census(self.entries[image])

    def images(self) -> list[CaseImage]:
        """From stored counts."""
        images = []
        for number, entry in self.entries.items():
            image = CaseImage(number, self.cases[number])
            if count := self.counts.stored(entry):
                tally = count.tallies[0] if count.tallies else None
                image = image._replace(tally=tally, verdict=count.verdict)
            images.append(image)
        return images

    def count_all(self, detector: Detector, progress: Progress) -> list[EndingError]:
        """Those that are counted already are passed over. Returns why any image was skipped."""
        failures = []
        for index, entry in enumerate(self.entries.values()):
            try:
                self.counts.count(detector, entry, part(progress, index, len(self.entries)))
            except (EndingError, OSError) as error:
                failures.append(as_skipped(error))
        return failures

    def draw_check(self, name: str, progress: Progress) -> Drawn:
        """From all the images that have been counted."""
        cases = {image.id: image.case.name for image in self.images() if image.tally}
        sample = draw_sample(self.census, cases, name, progress=progress)
        scopes = {image: self.counts.scope(self.entries[image]) for image in cases}
        return Drawn(sample, scopes, form_opinion(self.census, list(cases), sample, name, progress))

    def new_opinions(self, progress: Progress) -> dict[int, Opinion]:
        """By check, for those that can score this version and have yet to."""
        counted = {image.id for image in self.images() if image.tally}
        return {
            check.id: form_opinion(self.census, images, check.sample, check.name, progress)
            for check in self.checks.all()
            if self.can_score(check) and set(images := self._unchanged(check)) <= counted
        }

    def can_score(self, check: StoredCheck) -> bool:
        """Whether its answers could yet measure this version."""
        is_scored = self.snapshot.version.number in check.scored_versions
        is_known = check.name in self.snapshot.model.class_names
        return is_known and not (is_scored or check.is_released) and bool(self._unchanged(check))

    def can_extend(self, check: StoredCheck) -> bool:
        """Whether more answers would say more of this version, on the tissue as it is now."""
        is_scored = self.snapshot.version.number in check.scored_versions
        has_more = len(check.answers) < len(check.sample)
        return is_scored and has_more and len(self._unchanged(check)) == len(check.scopes)

    def correction(self, name: str) -> Correction | None:
        """The true count is the same under any version, so the one that drew the check serves."""
        for check in reversed(self.checks.all()):
            if check.name == name and (evidence := self.checks.evidence(check, check.version)):
                return Correction(evidence, set(self._unchanged(check)))
        return None

    def table(self, name: str) -> list[CaseCount]:
        """All the cases together, and then each."""
        images, correction = self.images(), self.correction(name)
        together = count_together(Case("All cases"), images, name, correction)
        return [together, *count_by_case(images, name, correction)]

    def findings(self) -> CohortFindings:
        """For the report. It has the classes that were checked or taught, or else all."""
        model, version, images = self.snapshot.model, self.snapshot.version.number, self.images()
        checks = {
            f"{check.name} (check {check.id}, scoring v{number})": result
            for check in self.checks.all()
            for number in check.scored_versions
            if (result := self.checks.result(check, number, self.cases))
        }
        checked = {result.name for result in checks.values()}
        names = [n for n in model.class_names if n in checked or n not in model.base_classes]
        stored = [self.counts.stored(self.entries[image.id]) for image in images if image.tally]
        return CohortFindings(
            checks=checks,
            counts={
                name: count_by_case(images, name, self.correction(name))
                for name in (names or model.class_names if stored else [])
            },
            pixel_sizes=[count.mpp for count in stored if count],
            current_checks=list(self.checks.results(version, self.cases).values()),
        )

    def without_case_names(self) -> Cohort:
        """Cases are numbered in an order that says nothing of their names."""
        names = list({case.name for case in self.cases.values()})
        numbers = dict(zip(names, random.sample(range(1, len(names) + 1), len(names)), strict=True))
        cases = {i: c._replace(name=f"case {numbers[c.name]}") for i, c in self.cases.items()}
        return replace(self, cases=cases)

    def write_files(self, folder: Path, drawn: str) -> Path:
        model, images = self.snapshot.model, self.images()
        names = counted_classes(model)
        counts = {name: count_by_case(images, name, self.correction(name)) for name in names}
        return write_case_files(folder, counts, model.id, [drawn])

    def _unchanged(self, check: StoredCheck) -> list[int]:
        """The check's images in which the same nuclei are still counted."""
        return [
            image
            for image, scope in check.scopes.items()
            if image in self.entries and scope == self.counts.scope(self.entries[image])
        ]
