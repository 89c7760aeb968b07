"""The scores of the two compared versions on the user's labels, and the report."""

from collections.abc import Callable
from pathlib import Path

from psygnal import Signal

from napari_ending.core.inference.detector import Detector
from napari_ending.core.review.assessment import Assessment, assess
from napari_ending.core.review.report import write_report
from napari_ending.core.review.transitions import count_transitions
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.progress import Progress
from napari_ending.plugin.state.comparing import Comparing
from napari_ending.plugin.state.open_project import OpenProject

_VERSIONS_CHARTED = 8


class Scoring:
    """Scores the compared versions, in the background."""

    scored = Signal()

    def __init__(self, opened: OpenProject, comparing: Comparing) -> None:
        self._opened, self._comparing, self._lane = opened, comparing, opened.jobs.lane()
        self.assessment: Assessment | None = None
        self._is_wanted = False
        comparing.versions_changed.connect(self._rescore)
        opened.labels_changed.connect(self._rescore)

    def want_scores(self, wanted: bool) -> None:
        """Cross-validation runs only while its result is on screen."""
        self._is_wanted = wanted
        if self.assessment is None:
            self._rescore()

    def save_report(self, folder: Path) -> None:
        if not self._comparing.has_before:
            raise EndingError("A report compares two models. Press Learn first.")
        snapshot, comparison = self._opened.project.snapshot(), self._comparing.comparison
        score = self._scorer()

        def work(detector: Detector, progress: Progress) -> Path:
            cached_slides = list(snapshot.cached_slides(progress).values())
            transitions = count_transitions(
                detector, comparison, cached_slides, cached_only=True, progress=progress
            )
            return write_report(folder, transitions, score(detector, progress))

        self._opened.jobs.start(
            self._opened.jobs.with_detector(work),
            lambda path: self._opened.notices.tell(f"Saved {path}."),
        )

    def _scorer(self) -> Callable[[Detector, Progress], Assessment]:
        project, comparison = self._opened.project, self._comparing.comparison
        snapshot = project.snapshot()
        line = project.versions.ancestry(self._comparing.after.number, _VERSIONS_CHARTED)
        versions = {version.name: project.versions.model(version.number) for version in line}
        return lambda detector, progress: assess(
            detector,
            comparison,
            list(snapshot.labelled_images(progress).values()),
            versions,
            progress,
        )

    def _rescore(self) -> None:
        def done(assessment: Assessment) -> None:
            self.assessment = assessment
            self.scored.emit()

        self.assessment = None
        self._lane.cancel()
        self.scored.emit()
        if self._is_wanted:
            self._lane.run(self._opened.jobs.with_detector(self._scorer()), done)
