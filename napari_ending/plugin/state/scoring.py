"""The scores of the two compared versions on the user's labels, and the report."""

from collections.abc import Callable
from pathlib import Path

from psygnal import Signal

from napari_ending.core.inference.detector import Detector
from napari_ending.core.review.assessment import Assessment, assess
from napari_ending.core.review.report import write_report
from napari_ending.core.review.transitions import count_transitions
from napari_ending.core.runtime.progress import Progress
from napari_ending.plugin.state.cases import CaseEditing
from napari_ending.plugin.state.checking import Checking
from napari_ending.plugin.state.comparing import Comparing
from napari_ending.plugin.state.open_project import OpenProject

_VERSIONS_CHARTED = 8


class Scoring:
    """Scores the compared versions, in the background."""

    scored = Signal()

    def __init__(
        self, opened: OpenProject, comparing: Comparing, cases: CaseEditing, checking: Checking
    ) -> None:
        self._opened, self._comparing, self._lane = opened, comparing, opened.jobs.lane()
        self.assessment: Assessment | None = None
        self._is_wanted = False
        for signal in (comparing.versions_changed, opened.labels_changed):
            signal.connect(self._rescore)
        for signal in (cases.changed, checking.changed):
            signal.connect(self._rescore)

    def want_scores(self, wanted: bool) -> None:
        """Cross-validation runs only while its result is on screen."""
        self._is_wanted = wanted
        if self.assessment is None:
            self._rescore()

    def save_report(self, folder: Path, pictures: bool, case_names: bool) -> None:
        cohort, comparison = self._opened.project.cohort(), self._comparing.comparison
        cohort, score = cohort if case_names else cohort.without_case_names(), self._scorer()

        def work(detector: Detector, progress: Progress) -> Path:
            cached_slides = list(cohort.snapshot.cached_slides(progress).values())
            transitions = count_transitions(
                detector, comparison, cached_slides, cached_only=True, progress=progress
            )
            assessment = score(detector, progress)
            return write_report(
                folder, transitions, assessment, cohort.findings(), pictures=pictures
            )

        self._opened.jobs.start(
            self._opened.jobs.with_detector(work),
            lambda path: self._opened.notices.tell(f"Saved {path}."),
        )

    def _scorer(self) -> Callable[[Detector, Progress], Assessment]:
        project, comparing = self._opened.project, self._comparing
        snapshot, cases, comparison = project.snapshot(), project.cases.all(), comparing.comparison
        line = project.versions.ancestry(comparing.after.number, _VERSIONS_CHARTED)
        versions = {version.name: project.versions.model(version.number) for version in line}
        checks = {
            model.id: project.checks.results(version.number, cases)
            for model, version in [
                (comparison.before, comparing.before),
                (comparison.after, comparing.after),
            ]
        }

        def work(detector: Detector, progress: Progress) -> Assessment:
            images = snapshot.labelled_images(progress)
            return assess(
                detector,
                comparison,
                list(images.values()),
                versions,
                progress,
                cases=[cases[entry.id].name for entry in images],
                checks=checks,
            )

        return work

    def _rescore(self) -> None:
        def done(assessment: Assessment) -> None:
            self.assessment = assessment
            self.scored.emit()

        self.assessment = None
        self._lane.cancel()
        self.scored.emit()
        if self._is_wanted and self._opened.project.is_open:
            self._lane.run(self._opened.jobs.with_detector(self._scorer()), done)
