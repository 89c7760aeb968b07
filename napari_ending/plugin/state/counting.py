"""Counting every image of the project, which results and checks both begin with."""

from collections.abc import Callable
from typing import Any

from psygnal import Signal

from napari_ending.core.counting.checks.opinion import Opinion
from napari_ending.core.inference.detector import Detector
from napari_ending.core.project.cohort import Cohort
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.plurals import counted
from napari_ending.core.runtime.progress import Progress
from napari_ending.plugin.state.open_project import OpenProject


class Counting:
    """Each image's counts are stored as it is finished, so a cancelled run resumes."""

    stopped = Signal()
    """A run has ended, however it did."""

    def __init__(self, opened: OpenProject) -> None:
        self._opened, self._is_running = opened, False
        opened.jobs.task.changed.connect(self._follow_task)

    def count_all(self) -> None:
        self.count_then(lambda cohort, progress: None, lambda _: None)

    def count_then[T](
        self, work: Callable[[Cohort, Progress], T], done: Callable[[T], Any]
    ) -> None:
        """Earlier checks score the version in use on the way."""
        opened = self._opened
        project, cohort = opened.project, opened.project.cohort()
        if not cohort.entries:
            raise EndingError("Open some images first.")

        def job(
            detector: Detector, progress: Progress
        ) -> tuple[list[EndingError], dict[int, Opinion], T]:
            failures = cohort.count_all(detector, progress)
            if len(failures) == len(cohort.entries):
                raise failures[0]
            return failures, cohort.new_opinions(progress), work(cohort, progress)

        def finish(outcome: tuple[list[EndingError], dict[int, Opinion], T]) -> None:
            failures, opinions, result = outcome
            for check, opinion in opinions.items():
                project.checks.add_opinion(check, cohort.snapshot.version.number, opinion)
            done(result)
            if failures:
                skipped = counted(len(failures), "image")
                opened.notices.report(EndingError(f"{skipped} could not be counted. {failures[0]}"))

        opened.jobs.start(opened.jobs.with_detector(job), finish)
        self._is_running = True

    def _follow_task(self) -> None:
        if self._is_running and not self._opened.jobs.task.busy:
            self._is_running = False
            self.stopped.emit()
