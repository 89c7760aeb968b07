"""Check this class: drawing a blind check, putting it to the user, and keeping the answers."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from psygnal import Signal

from napari_ending.core.counting.checks.sample import QUESTIONS
from napari_ending.core.nuclei.outlines import RAYS
from napari_ending.core.project.checks import StoredCheck
from napari_ending.core.project.cohort import Cohort, Drawn
from napari_ending.core.project.snapshot import Snapshot
from napari_ending.core.review.crops import Spot
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.plurals import counted
from napari_ending.core.runtime.progress import Progress, silent, track
from napari_ending.plugin.state.counting import Counting
from napari_ending.plugin.state.gallery import Gallery
from napari_ending.plugin.state.history import History
from napari_ending.plugin.state.labelling import Labelling
from napari_ending.plugin.state.open_project import OpenProject
from napari_ending.plugin.state.questions import Question, QuestionSet


class Action(NamedTuple):
    """Something that can be done about a class's check."""

    title: str
    run: Callable[[], None]


class Checking:
    """Every answer is stored as it is given, so a check can be left and taken up again."""

    changed = Signal()
    """What a check has found, or what can be done with it."""
    finished = Signal(str)
    """The last question about that class was answered."""

    def __init__(
        self,
        opened: OpenProject,
        counting: Counting,
        gallery: Gallery,
        labelling: Labelling,
        history: History,
    ) -> None:
        self._opened, self._counting, self._gallery = opened, counting, gallery
        self._labelling, self._history = labelling, history
        self._asking_about = ""
        gallery.finished.connect(self._finish)
        counting.stopped.connect(self.changed.emit)

    def likeliest_actions(self, names: Sequence[str]) -> list[Action]:
        cohort = cache(self._opened.project.cohort)  # It reads every image's record.
        return [self.actions(name, cohort)[0] for name in names]

    def actions(self, name: str, read_cohort: Callable[[], Cohort]) -> list[Action]:
        """The likeliest first."""
        project = self._opened.project
        check = project.checks.latest(name)
        anew = Action("Check this class", partial(self.start, name))
        if check is None or check.is_released:
            return [anew]
        anew = anew._replace(title="Start a new check")
        if check.unanswered:
            left = f"Finish the check ({check.unanswered} left)"
            return [Action(left, partial(self._ask, check)), anew]
        others = [
            anew,
            Action("Look over the answers", partial(self._ask, check)),
            Action("Release the answers as labels", partial(self.release, check)),
        ]
        cohort = read_cohort()
        if cohort.can_score(check):
            score = f"Score {project.versions.current.name} on the check"
            return [Action(score, self._counting.count_all), *others]
        if cohort.can_extend(check):
            return [Action(f"Answer {QUESTIONS} more", partial(self.extend, check)), *others]
        return others

    def start(self, name: str) -> None:
        project = self._opened.project
        if name not in project.model.class_names:
            raise EndingError(f'The model has yet to learn "{name}". Press Learn first.')
        self._opened.jobs.require_free()
        self._history.keep()  # A version that has been checked must stay.
        version = project.versions.current.number

        def done(drawn: Drawn) -> None:
            self._ask(project.checks.add(version, name, *drawn))

        self._counting.count_then(lambda cohort, progress: cohort.draw_check(name, progress), done)

    def extend(self, check: StoredCheck) -> None:
        self._ask(self._opened.project.checks.extend(check))
        self.changed.emit()

    def release(self, check: StoredCheck) -> None:
        """Its results stay, but its answers can then score no later version."""
        project = self._opened.project
        snapshot = project.snapshot()

        def done(questions: list[Question]) -> None:
            known = {c.name for c in (*project.model.channels, *project.classes)}
            answers = [(q.image, q.spot, q.answer) for q in questions if q.answer in known]
            project.checks.release(check.id)
            self._labelling.answer(answers)
            self._opened.notices.tell(f"Added {counted(len(answers), 'label')}. Press Learn.")
            self.changed.emit()

        self._opened.jobs.start(partial(_questions, snapshot, check), done)

    def _ask(self, check: StoredCheck) -> None:
        project, rows = self._opened.project, check.shuffled_rows()
        snapshot, stored = project.snapshot(), dict(enumerate(check.answers))

        def on_answer(questions: Sequence[Question]) -> None:
            given = zip(rows, (question.answer for question in questions), strict=True)
            new = {row: answer for row, answer in given if answer != stored[row]}
            project.checks.answer(check.id, new)
            stored.update(new)

        def choose(progress: Progress) -> QuestionSet:
            return QuestionSet(
                f"Check of {check.name}: name every one, the hard ones too.",
                _questions(snapshot, check, progress),
                on_answer=on_answer,
                is_blind=True,
                on_close=self.changed.emit,
            )

        self._asking_about = check.name
        self._gallery.ask(choose)

    def _finish(self) -> None:
        if self._gallery.is_blind:
            self._gallery.close()
            self.finished.emit(self._asking_about)


def _questions(
    snapshot: Snapshot, check: StoredCheck, progress: Progress = silent
) -> list[Question]:
    """In the order in which they are asked."""
    entries, sample = {entry.id: entry for entry in snapshot.regions}, check.sample
    questions = []
    for row in track(check.shuffled_rows(), "Opening images", progress):
        if (image := int(sample.image[row])) not in entries:
            raise EndingError(
                "An image of this check was taken out. Open it, or start a new check."
            )
        radii = np.full(RAYS, sample.radius_px[row], np.float32)
        spot = Spot(snapshot.open_image(entries[image]), sample.xy[row].astype(float), radii)
        questions.append(Question(image, spot, answer=check.answers[row]))
    return questions
