"""The review of the two compared versions, over all the tissue that has been read so far."""

from collections.abc import Callable, Sequence
from pathlib import Path

from psygnal import Signal

from napari_ending.core.images.slide import Slide
from napari_ending.core.inference.detector import Detector
from napari_ending.core.review.assessment import Assessment, assess
from napari_ending.core.review.forgetting import Forgetting, measure_forgetting
from napari_ending.core.review.random_check import RandomCheck
from napari_ending.core.review.report import write_report
from napari_ending.core.review.transitions import Transitions, count_transitions
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.progress import Progress
from napari_ending.plugin.state.comparing import Comparing
from napari_ending.plugin.state.gallery import Gallery, Question, QuestionSet
from napari_ending.plugin.state.open_project import OpenProject
from napari_ending.plugin.state.visible_nuclei import VisibleNuclei

_QUESTIONS = 50
_VERSIONS_CHARTED = 8

Counted = tuple[Transitions, dict[Slide, int]]


class Reviewing:
    """Counts changes and scores the compared versions, in the background."""

    counted = Signal()
    scored = Signal()

    def __init__(
        self, opened: OpenProject, comparing: Comparing, visible: VisibleNuclei, gallery: Gallery
    ) -> None:
        self._opened, self._comparing, self._gallery = opened, comparing, gallery
        self._counting, self._scoring = opened.jobs.lane(), opened.jobs.lane()
        self.transitions: Transitions | None = None
        self.assessment: Assessment | None = None
        self.forgetting: Forgetting | None = None
        self._image_ids: dict[Slide, int] = {}
        self._scores_wanted = False
        comparing.versions_changed.connect(self._start_over)
        visible.scanned.connect(self._count)
        opened.labels_changed.connect(self._rescore)

    def want_scores(self, wanted: bool) -> None:
        """Cross-validation runs only while its result is on screen."""
        self._scores_wanted = wanted
        if self.assessment is None:
            self._rescore()

    def show_cell(self, before: int, after: int) -> None:
        if self.transitions is None:
            return
        was, now = (self.transitions.comparison.channels[c].name for c in (before, after))
        questions = [
            Question(self._image_ids[spot.cached_slide.slide], spot, before=was, after=now)
            for spot in self.transitions.examples(before, after)[:_QUESTIONS]
        ]
        count = self.transitions.counts[before, after]
        title = f"Before: {was}. After: {now}. {len(questions)} of {count:,}."
        self._gallery.ask(lambda _: QuestionSet(title, questions))

    def spot_check(self) -> None:
        """Ask about nuclei drawn at random, without showing what the model thinks of them."""
        project, count = self._opened.project, self._counter(seed=None)
        read_labels, version = project.labels.by_image(), project.versions.current

        def work(detector: Detector, progress: Progress) -> QuestionSet:
            transitions, image_ids = count(detector, progress)
            labels = read_labels()
            check = RandomCheck(transitions, {slide: labels[i] for slide, i in image_ids.items()})

            def on_answer(questions: Sequence[Question]) -> None:
                verdict = check.verdict([one.answer for one in questions], version.spot_check)
                project.versions.set_spot_check(version.number, verdict)
                self.scored.emit()

            questions = [Question(image_ids[spot.cached_slide.slide], spot) for spot in check.spots]
            title = "Random check: name every one of these, the hard ones too."
            return QuestionSet(title, questions, "No nuclei have been found yet.", on_answer)

        self._gallery.ask(self._opened.jobs.with_detector(work))

    def save_report(self, folder: Path) -> None:
        if not self._comparing.has_before:
            raise EndingError("A report compares two models. Press Learn first.")
        count, score = self._counter(), self._scorer()
        check = self._opened.project.versions.current.spot_check

        def work(detector: Detector, progress: Progress) -> Path:
            return write_report(
                folder, count(detector, progress)[0], score(detector, progress), check
            )

        self._opened.jobs.start(
            self._opened.jobs.with_detector(work),
            lambda path: self._opened.notices.tell(f"Saved {path}."),
        )

    def _counter(self, seed: int | None = 0) -> Callable[[Detector, Progress], Counted]:
        snapshot, comparison = self._opened.project.snapshot(), self._comparing.comparison

        def work(detector: Detector, progress: Progress) -> Counted:
            by_entry = snapshot.cached_slides(progress)
            cached_slides = list(by_entry.values())
            transitions = count_transitions(
                detector, comparison, cached_slides, cached_only=True, seed=seed, progress=progress
            )
            return transitions, {cached_slide.slide: e.id for e, cached_slide in by_entry.items()}

        return work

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

    def _start_over(self) -> None:
        comparing, self.transitions = self._comparing, None
        self.forgetting = measure_forgetting(comparing.comparison) if comparing.has_before else None
        self.counted.emit()
        self._count()
        self._rescore()

    def _count(self) -> None:
        def done(result: Counted) -> None:
            self.transitions, self._image_ids = result
            self.counted.emit()

        if self._comparing.has_before:
            self._counting.run(self._opened.jobs.with_detector(self._counter()), done)
        else:
            self._counting.cancel()

    def _rescore(self) -> None:
        def done(assessment: Assessment) -> None:
            self.assessment = assessment
            self.scored.emit()

        self.assessment = None
        self._scoring.cancel()
        self.scored.emit()
        if self._scores_wanted:
            self._scoring.run(self._opened.jobs.with_detector(self._scorer()), done)
