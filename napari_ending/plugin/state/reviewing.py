"""The review of the two compared versions, over all the tissue that has been read so far."""

from collections.abc import Callable

from psygnal import Signal

from napari_ending.core.images.slide import Slide
from napari_ending.core.inference.detector import Detector
from napari_ending.core.review.forgetting import Forgetting, measure_forgetting
from napari_ending.core.review.transitions import Transitions, count_transitions
from napari_ending.core.runtime.progress import Progress
from napari_ending.plugin.state.comparing import Comparing
from napari_ending.plugin.state.gallery import Gallery, Question, QuestionSet
from napari_ending.plugin.state.open_project import OpenProject
from napari_ending.plugin.state.visible_nuclei import VisibleNuclei

_QUESTIONS = 50

Counted = tuple[Transitions, dict[Slide, int]]


class Reviewing:
    """Counts the changes between the compared versions, in the background."""

    counted = Signal()

    def __init__(
        self, opened: OpenProject, comparing: Comparing, visible: VisibleNuclei, gallery: Gallery
    ) -> None:
        self._opened, self._comparing, self._gallery = opened, comparing, gallery
        self._counting = opened.jobs.lane()
        self.transitions: Transitions | None = None
        self.forgetting: Forgetting | None = None
        self._image_ids: dict[Slide, int] = {}
        comparing.versions_changed.connect(self._start_over)
        visible.scanned.connect(self._count)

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

    def _counter(self) -> Callable[[Detector, Progress], Counted]:
        snapshot, comparison = self._opened.project.snapshot(), self._comparing.comparison

        def work(detector: Detector, progress: Progress) -> Counted:
            by_entry = snapshot.cached_slides(progress)
            cached_slides = list(by_entry.values())
            transitions = count_transitions(
                detector, comparison, cached_slides, cached_only=True, progress=progress
            )
            return transitions, {cached_slide.slide: e.id for e, cached_slide in by_entry.items()}

        return work

    def _start_over(self) -> None:
        comparing, self.transitions = self._comparing, None
        self.forgetting = measure_forgetting(comparing.comparison) if comparing.has_before else None
        self.counted.emit()
        self._count()

    def _count(self) -> None:
        def done(result: Counted) -> None:
            self.transitions, self._image_ids = result
            self.counted.emit()

        if self._comparing.has_before:
            self._counting.run(self._opened.jobs.with_detector(self._counter()), done)
        else:
            self._counting.cancel()
