"""One class's results by case, from the stored counts."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from psygnal import Signal

from napari_ending.core.counting.case_figure import draw_cases
from napari_ending.core.counting.cases import CaseCount
from napari_ending.core.counting.checks.result import CheckResult
from napari_ending.core.project.cohort import Cohort
from napari_ending.core.review.crops import Spot
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.progress import Progress, track
from napari_ending.plugin.state.cases import CaseEditing
from napari_ending.plugin.state.checking import Checking
from napari_ending.plugin.state.gallery import Gallery
from napari_ending.plugin.state.image_list import ImageList
from napari_ending.plugin.state.open_project import OpenProject
from napari_ending.plugin.state.questions import Question, QuestionSet

_MOST_PICTURES = 20_000
_PREVIEW_DPI = 200


class Table(NamedTuple):
    """All that is shown of one class."""

    cohort: Cohort
    name: str
    rows: list[CaseCount]
    """All the cases together, and then each."""
    uncounted: int
    """Images."""
    check: CheckResult | None
    """Of the version in use."""


class Results:
    """Keeps the table up to date while it is on screen."""

    changed = Signal()
    drawn = Signal()
    """The figure has followed the table."""

    def __init__(
        self,
        opened: OpenProject,
        image_list: ImageList,
        cases: CaseEditing,
        checking: Checking,
        gallery: Gallery,
    ) -> None:
        self._opened, self._gallery, self._lane = opened, gallery, opened.jobs.lane()
        self._name, self._is_wanted = "", False
        self.table: Table | None = None
        self.figure: bytes | None = None
        """As PNG."""
        for signal in (opened.model_changed, opened.labels_changed, image_list.changed):
            signal.connect(self._renew)
        for signal in (cases.changed, checking.changed):
            signal.connect(self._renew)

    @property
    def name(self) -> str:
        """The class that was chosen, or else the model's newest."""
        names = self._opened.project.model.class_names
        return self._name if self._name in names else names[-1]

    def choose(self, name: str) -> None:
        self._name = name
        self._renew()

    def want(self, is_wanted: bool) -> None:
        self._is_wanted = is_wanted
        self._renew()

    def show_nuclei(self, row: CaseCount) -> None:
        if table := self.table:
            self._gallery.ask(lambda progress: _nuclei_of(table, row, progress))

    def save(self, folder: Path) -> None:
        cohort, name = self._opened.project.cohort(), self.name

        def work(progress: Progress) -> Path:
            if not any(image.tally for image in cohort.images()):
                raise EndingError("Count the images first.")
            return cohort.write_files(folder, name)

        self._opened.jobs.start(
            work, lambda path: self._opened.notices.tell(f"Saved {path}, and the figure beside it.")
        )

    def _renew(self) -> None:
        self._lane.cancel()
        self.table = self.figure = None
        if self._is_wanted and self._opened.project.is_open:
            cohort, name = self._opened.project.cohort(), self.name
            self._lane.run(lambda _: _table(cohort, name), self._show_table)

    def _show_table(self, table: Table) -> None:
        self.table, (together, *cases) = table, table.rows
        self.changed.emit()
        if together.area_mm2:
            counts = {table.name: cases}
            self._lane.run(lambda _: draw_cases(counts, "png", _PREVIEW_DPI), self._show_figure)

    def _show_figure(self, figure: bytes) -> None:
        self.figure = figure
        self.drawn.emit()


def _table(cohort: Cohort, name: str) -> Table:
    uncounted = sum(image.verdict is None for image in cohort.images())
    checks = cohort.checks.results(cohort.snapshot.version.number, cohort.cases)
    return Table(cohort, name, cohort.table(name), uncounted, checks.get(name))


def _nuclei_of(table: Table, row: CaseCount, progress: Progress) -> QuestionSet:
    """Past a limit, an even sample."""
    cohort, random, questions = table.cohort, np.random.default_rng(0), []
    share = _MOST_PICTURES / max(row.total, 1)
    for image in track(row.images, "Gathering the nuclei", progress):
        census = cohort.census(image)
        own = census[census.is_called(table.name) & (random.random(len(census)) < share)]
        cached_slide = cohort.snapshot.open_image(cohort.entries[image])
        spots = (
            Spot(cached_slide, *pair)
            for pair in zip(own.xy.astype(float), own.radii.astype(np.float32), strict=True)
        )
        calls = zip(
            spots, own.channel.tolist(), own.probability_of(table.name).tolist(), strict=True
        )
        case = cohort.cases[image].name
        questions += [
            Question(image, spot, call=own.names[channel], confidence=probability, case=case)
            for spot, channel, probability in calls
        ]
    sampled = f", a sample of {row.total:,}" if share < 1 else ""
    return QuestionSet(f"{row.case.name}: {table.name}{sampled}.", questions)
