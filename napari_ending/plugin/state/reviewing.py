"""The review of the two compared versions, over the tissue that has been read so far."""

from collections.abc import Callable

import numpy as np
from psygnal import Signal

from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.inference.detector import Detector
from napari_ending.core.review.changes import Changes
from napari_ending.core.review.crops import Spot
from napari_ending.core.review.forgetting import Forgetting, measure_forgetting
from napari_ending.core.review.transitions import Transitions, count_transitions, nuclei_in_cell
from napari_ending.core.runtime.progress import Progress, part
from napari_ending.plugin.state.comparing import Comparing
from napari_ending.plugin.state.gallery import Gallery, Question, QuestionSet
from napari_ending.plugin.state.image_list import ImageList
from napari_ending.plugin.state.open_project import OpenProject
from napari_ending.plugin.state.visible_nuclei import VisibleNuclei

_MOST_QUESTIONS = 100_000
"""Of a larger cell, about this many are drawn at random. Each takes half a kilobyte."""


class Reviewing:
    """Counts the changes between the compared versions, in the background."""

    counted = Signal()
    measured = Signal()
    """The forgetting."""

    def __init__(
        self,
        opened: OpenProject,
        image_list: ImageList,
        comparing: Comparing,
        visible: VisibleNuclei,
        gallery: Gallery,
    ) -> None:
        self._opened, self._image_list = opened, image_list
        self._comparing, self._gallery = comparing, gallery
        self._counting, self._measuring = opened.jobs.lane(), opened.jobs.lane()
        self._is_to_warn = False
        self.transitions: Transitions | None = None
        self.forgetting: Forgetting | None = None
        self.is_for_open_image = False
        comparing.versions_changed.connect(self._start_over)
        visible.scanned.connect(self._count)
        image_list.changed.connect(self._follow_image)

    def warn_of_forgetting(self) -> None:
        """Once it has been measured, for the versions that have just come to be compared."""
        self._is_to_warn = True

    def limit_to_open_image(self, is_limited: bool) -> None:
        self.is_for_open_image = is_limited
        self._recount()

    def show_cell(self, before: int, after: int) -> None:
        """Put the nuclei that went from one channel to another in the gallery, shuffled."""
        if self.transitions is None:
            return
        comparison, cell = self.transitions.comparison, (before, after)
        was, now = (comparison.channels[channel].name for channel in cell)
        count, open_images = int(self.transitions.counts[cell]), self._images()
        share, unusable = min(_MOST_QUESTIONS / max(count, 1), 1), self.transitions.unusable

        def work(detector: Detector, progress: Progress) -> QuestionSet:
            images, random, questions = open_images(progress), np.random.default_rng(0), []
            for index, (image, cached_slide) in enumerate(images.items()):
                if cached_slide.slide in unusable:
                    continue
                step = part(progress, index, len(images))
                found = nuclei_in_cell(detector, comparison, cached_slide, cell, step)
                drawn = found[random.random(len(found)) < share]
                questions += _questions(image, cached_slide, drawn, was, now)
            shuffled = [questions[row] for row in random.permutation(len(questions))]
            title = f"Still {now}." if before == after else f"Was {was}, now {now}."
            return QuestionSet(title if share == 1 else f"{title} A sample of {count:,}.", shuffled)

        self._gallery.ask(self._opened.jobs.with_detector(work))

    def _images(self) -> Callable[[Progress], dict[int, CachedSlide]]:
        """Opening them is slow, so a worker does it."""
        if self.is_for_open_image:
            ready = self._image_list.ready
            return lambda _: {ready[0].id: ready[1]} if ready else {}
        snapshot = self._opened.project.snapshot()
        return lambda progress: {e.id: c for e, c in snapshot.cached_slides(progress).items()}

    def _start_over(self) -> None:
        comparison, self.forgetting, self._is_to_warn = self._comparing.comparison, None, False
        self._measuring.cancel()
        if self._comparing.has_before:
            self._measuring.run(lambda _: measure_forgetting(comparison), self._show_forgetting)
        self._recount()

    def _show_forgetting(self, forgetting: Forgetting) -> None:
        self.forgetting = forgetting
        self.measured.emit()
        if self._is_to_warn and forgetting.warnings:
            self._opened.notices.tell(" ".join(forgetting.warnings))

    def _follow_image(self) -> None:
        if self.is_for_open_image:
            self._recount()

    def _recount(self) -> None:
        self.transitions = None
        self.counted.emit()
        self._count()

    def _count(self) -> None:
        if not self._comparing.has_before:
            self._counting.cancel()
            return
        comparison, open_images = self._comparing.comparison, self._images()

        def work(detector: Detector, progress: Progress) -> Transitions:
            images = list(open_images(progress).values())
            return count_transitions(
                detector, comparison, images, cached_only=True, progress=progress
            )

        def done(transitions: Transitions) -> None:
            self.transitions = transitions
            self.counted.emit()

        self._counting.run(self._opened.jobs.with_detector(work), done)


def _questions(
    image: int, cached_slide: CachedSlide, found: Changes, was: str, now: str
) -> list[Question]:
    confidences = [None if np.isnan(value) else value for value in found.confidence.tolist()]
    return [
        Question(image, Spot(cached_slide, xy, radii), before=was, after=now, confidence=confidence)
        for xy, radii, confidence in zip(found.xy, found.radii, confidences, strict=True)
    ]
