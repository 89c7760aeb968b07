"""The gallery: nuclei put to the user one at a time, whichever feature chose them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from psygnal import Signal

from napari_ending.core.images.level import Pixels
from napari_ending.core.review.crops import Spot, crop
from napari_ending.core.runtime.progress import Progress, track
from napari_ending.plugin.state.image_list import ImageList
from napari_ending.plugin.state.labelling import Labelling
from napari_ending.plugin.state.open_project import OpenProject


@dataclass
class Question:
    """One nucleus in the gallery, and the answer that it was given."""

    image: int
    spot: Spot
    caption: str = ""
    before: str | None = None
    after: str | None = None
    """The class under each model, where the question is which of the two is right."""
    picture: Pixels | None = None
    answer: str | None = None


@dataclass
class QuestionSet:
    """The questions that fill the gallery at one time."""

    title: str
    questions: list[Question]
    if_empty: str = "There are no such nuclei."
    on_answer: Callable[[Sequence[Question]], None] = field(default=lambda questions: None)
    """Called with all the questions, after any answer is given or taken back."""
    is_blind: bool = False
    """For a check. Answers go only to `on_answer`, and nothing hints at the model's call."""
    refresh: Callable[[], None] | None = None
    """Asks again after a learning step. Without it, the gallery closes then."""


class Gallery:
    """The present set of questions, and which of them the keys answer."""

    replaced = Signal()
    changed = Signal()

    def __init__(self, opened: OpenProject, image_list: ImageList, labelling: Labelling) -> None:
        self._opened, self._image_list, self._labelling = opened, image_list, labelling
        self.lane = opened.jobs.lane()
        self.question_set: QuestionSet | None = None
        self.index = 0
        self.listening = False
        """Whether number keys answer the selected question, rather than choose a class."""
        labelling.clicked.connect(self.stop_listening)
        opened.project_changed.connect(self.close)

    def ask(self, choose: Callable[[Progress], QuestionSet]) -> None:
        def work(progress: Progress) -> QuestionSet:
            question_set = choose(progress)
            for question in track(question_set.questions, "Cutting out the nuclei", progress):
                question.picture = crop(question.spot)
            return question_set

        self.lane.run(work, self._show)

    def close(self) -> None:
        self.lane.cancel()
        self.question_set, self.listening = None, False
        self.replaced.emit()

    def after_new_model(self) -> None:
        refresh = self.question_set and self.question_set.refresh
        self.close()
        if refresh:
            refresh()

    def select(self, index: int, jump: bool = False) -> None:
        if self.question_set:
            self.index, self.listening = (
                min(max(index, 0), len(self.question_set.questions) - 1),
                True,
            )
            self.changed.emit()
            if jump:
                question = self.question_set.questions[self.index]
                self._image_list.show_id(question.image, question.spot.xy.tolist())

    def answer(self, name: str | None) -> None:
        """Label the selected question, and move to the next."""
        if self.question_set and name:
            question = self.question_set.questions[self.index]
            if not self.question_set.is_blind:
                self._labelling.answer(question.image, question.spot, name)
            question.answer = name
            self.question_set.on_answer(self.question_set.questions)
            self.select(self.index + 1)
            if self.question_set.questions[self.index] is question:
                self.stop_listening()

    def side_with(self, side: str) -> None:
        """`side` is "before" or "after"."""
        if self.question_set and self.listening:
            self.answer(getattr(self.question_set.questions[self.index], side))

    def follow_undo(self) -> None:
        """Clear the answers whose labels are gone, and go back to the last of them."""
        if not self.question_set or self.question_set.is_blind:
            return
        answered = [
            (index, question)
            for index, question in enumerate(self.question_set.questions)
            if question.answer
        ]
        for index, question in answered:
            names = [
                label.name for label in self._labelling.labels_on(question.image, question.spot)
            ]
            if question.answer not in names:
                question.answer = None
                self.question_set.on_answer(self.question_set.questions)
                self.select(index)

    def stop_listening(self) -> None:
        self.listening = False
        self.changed.emit()

    def _show(self, question_set: QuestionSet) -> None:
        if not question_set.questions:
            self._opened.notices.tell(question_set.if_empty)
        self.question_set, self.index, self.listening = (
            question_set if question_set.questions else None,
            0,
            bool(question_set.questions),
        )
        self.replaced.emit()
