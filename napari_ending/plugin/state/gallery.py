"""The gallery: nuclei put to the user, whichever feature chose them."""

from collections.abc import Callable, Iterable, Mapping
from itertools import chain

from psygnal import Signal

from napari_ending.core.runtime.progress import Progress
from napari_ending.plugin.state.gallery_pictures import Pictures
from napari_ending.plugin.state.image_list import ImageList
from napari_ending.plugin.state.labelling import Labelling
from napari_ending.plugin.state.open_project import OpenProject
from napari_ending.plugin.state.questions import (
    Order,
    Question,
    QuestionSet,
    in_order,
    present_labels,
)

__all__ = ["Gallery", "Question", "QuestionSet"]

_THUMBNAIL_UM = 24
_CLOSE_UP_UM = 40
_CLOSE_UPS_AHEAD = 4
_STORED_AT_ONCE, _LOOKED_UP_AT_ONCE = 100, 1000
"""More answers than these would hold the window, and go to the background."""


class Gallery:
    """The present set of questions, and which of them the keys answer."""

    replaced = Signal()
    """Another set is open, or none."""
    changed = Signal()
    """The selection, the order, an answer or a label."""
    finished = Signal()
    """The last open question was answered."""
    moved = Signal()
    """A question was made the current one."""

    def __init__(self, opened: OpenProject, image_list: ImageList, labelling: Labelling) -> None:
        self._opened, self._image_list, self._labelling = opened, image_list, labelling
        self.lane, self._looking_up = opened.jobs.lane(), opened.jobs.lane()
        self.thumbnails = Pictures(opened.jobs.lane(), _THUMBNAIL_UM, spare=1000)
        self.close_ups = Pictures(opened.jobs.lane(), _CLOSE_UP_UM, spare=50)
        self._is_answering = False
        self.question_set: QuestionSet | None = None
        self.selected: list[int] = []
        self._reset(None)
        labelling.clicked.connect(self.stop_listening)
        opened.labels_changed.connect(self._follow_labels)
        opened.project_changed.connect(self.close)

    @property
    def is_blind(self) -> bool:
        return self.question_set is not None and self.question_set.is_blind

    @property
    def current(self) -> Question | None:
        return self.questions[self.index] if self.questions else None

    @property
    def can_take_back(self) -> bool:
        return self.is_blind and bool(self._given)

    @property
    def rest(self) -> list[Question]:
        """The model's calls that have been on screen, and that the user has let stand."""
        if self.is_blind:
            return []
        return [q for q in self._seen if q.call and not (q.answer or q.label)]

    def ask(self, choose: Callable[[Progress], QuestionSet]) -> None:
        """`choose` runs in the background."""
        labels, cases = self._opened.project.labels, self._opened.project.cases.all()

        def work(progress: Progress) -> QuestionSet:
            question_set = choose(progress)
            if not question_set.is_blind:
                for question in question_set.questions:
                    question.case = question.case or cases[question.image].name
                for question, name in present_labels(labels, question_set.questions).items():
                    question.label = name
            return question_set

        self.lane.run(work, self._show)

    def close(self) -> None:
        self.lane.cancel()
        self._reset(None)
        self.replaced.emit()

    def after_new_model(self) -> None:
        if self.is_blind:
            return
        refresh = self.question_set and self.question_set.refresh
        self.close()
        if refresh:
            refresh()

    def sort(self, order: Order) -> None:
        if self.question_set:
            self.order, self.questions = order, in_order(self.question_set.questions, order)
            self._seen.clear()
            self.select(self._next_open(0) or 0)

    def show_rows(self, shown: range, whole: range) -> None:
        """Some rows are on screen, and of those some in whole. The next screenful is cut too."""
        self.thumbnails.want(self.questions[shown.start : shown.stop + len(shown)])
        in_full_view = self.questions[whole.start : whole.stop]
        self._seen |= dict.fromkeys(q for q in in_full_view if self.thumbnails.get(q) is not None)

    def select(self, index: int, selected: Iterable[int] | None = None) -> None:
        """Make a question the current one. By default, an answer then goes to it alone."""
        if self.questions:
            self.index, self.listening = min(max(index, 0), len(self.questions) - 1), True
            self.selected = [self.index] if selected is None else sorted(selected)
            self.close_ups.want(self.questions[self.index : self.index + 1 + _CLOSE_UPS_AHEAD])
            self.changed.emit()
            self.moved.emit()

    def show_on_canvas(self) -> None:
        if question := self.current:
            self._image_list.show_id(question.image, question.spot.xy.tolist())

    def answer(self, name: str | None) -> None:
        """Give all the selected questions this answer, and move on."""
        self._answer_selected(lambda _: name)

    def side_with(self, side: str) -> None:
        """`side` is "before" or "after"."""
        if self.listening and not self.is_blind:
            self._answer_selected(lambda question: getattr(question, side))

    def confirm_the_rest(self) -> None:
        self._give({question: question.call for question in self.rest if question.call}, 0)

    def take_back(self) -> None:
        """Undo the last answer of a check, which is no label."""
        if self.question_set and self.can_take_back:
            earlier = self._given.pop()
            for question, answer in earlier.items():
                question.answer = answer
            self.question_set.on_answer(self.question_set.questions)
            self._return_to(earlier)

    def follow_undo(self) -> None:
        """Clear the answers whose labels are gone, and go back to them."""
        if self.is_blind:
            return
        questions, table = self.questions, self._opened.project.labels
        answered = [question for question in questions if question.answer]
        if len(answered) <= _LOOKED_UP_AT_ONCE:
            self._return_to(self._set_labels(answered, present_labels(table, answered)))
        else:
            self._looking_up.run(
                lambda _: present_labels(table, questions),
                lambda labels: self._return_to(self._set_labels(questions, labels)),
            )

    def stop_listening(self) -> None:
        self.listening, self.selected = False, []
        self.changed.emit()

    def _answer_selected(self, name_for: Callable[[Question], str | None]) -> None:
        chosen = [self.questions[row] for row in self.selected]
        answers = {question: name for question in chosen if (name := name_for(question))}
        self._give(answers, min(self.selected, default=0))

    def _give(self, answers: Mapping[Question, str], go_on_from: int) -> None:
        question_set = self.question_set
        if not (question_set and answers):
            return

        def go_on() -> None:
            if question_set is self.question_set:
                self._show_answers(question_set, answers, go_on_from)

        if self.is_blind:
            self._given.append({question: question.answer for question in answers})
            go_on()
            return
        labels = [(q.image, q.spot, name) for q, name in answers.items()]
        if len(labels) > _STORED_AT_ONCE:
            self._labelling.answer_in_background(labels, go_on)
            return
        self._is_answering = True
        try:
            self._labelling.answer(labels)
        finally:
            self._is_answering = False
        go_on()

    def _show_answers(
        self, question_set: QuestionSet, answers: Mapping[Question, str], go_on_from: int
    ) -> None:
        for question, name in answers.items():
            question.answer = name
            question.label = None if question_set.is_blind else name
        question_set.on_answer(question_set.questions)
        following = self._next_open(go_on_from)
        if following is None:
            self.stop_listening()
            self.finished.emit()
        else:
            self.select(following)

    def _next_open(self, start: int) -> int | None:
        """The first row from `start` on, and then from the top, that still wants an answer."""
        rows = chain(range(start, len(self.questions)), range(start))
        return next((row for row in rows if not self.is_settled(self.questions[row])), None)

    def is_settled(self, question: Question) -> bool:
        """A label settles a question, unless the set is about labelled nuclei alone."""
        return bool(question.answer or (question.label and not self._is_about_labels))

    def _return_to(self, questions: Iterable[Question]) -> None:
        wanted = set(questions)
        if rows := [row for row, question in enumerate(self.questions) if question in wanted]:
            self.select(rows[0], rows)

    def _follow_labels(self) -> None:
        # A look-up that is under way began before this answer, and would undo it.
        is_known = self._is_answering and not self._looking_up.busy
        if self.questions and not self.is_blind and not is_known:
            questions, table = self.questions, self._opened.project.labels
            self._looking_up.run(
                lambda _: present_labels(table, questions),
                lambda labels: self._set_labels(questions, labels),
            )

    def _set_labels(self, questions: list[Question], labels: dict[Question, str]) -> list[Question]:
        """Returns those whose answers no longer hold."""
        lapsed = [q for q in questions if q.answer not in (None, labels.get(q))]
        for question in questions:
            question.label = labels.get(question)
        for question in lapsed:
            question.answer = None
        if lapsed and self.question_set:
            self.question_set.on_answer(self.question_set.questions)
        self.changed.emit()
        return lapsed

    def _reset(self, question_set: QuestionSet | None) -> None:
        last, self.question_set, self.order = self.question_set, question_set, Order.AS_CHOSEN
        self.questions = list(question_set.questions) if question_set else []
        """In the order in which they are shown, which `index` and `selected` refer to."""
        self.index = 0
        self.selected = []
        self.listening = False
        """Whether number keys answer the selected questions, rather than choose a class."""
        self._is_about_labels = all(question.label for question in self.questions)
        self._seen: dict[Question, None] = {}
        self._given: list[dict[Question, str | None]] = [
            {question: None} for question in self.questions if question.answer
        ]
        """For each answer of a check, the answers that it replaced."""
        self._looking_up.cancel()
        self.thumbnails.clear()
        self.close_ups.clear()
        if last:
            last.on_close()

    def _show(self, question_set: QuestionSet) -> None:
        if not question_set.questions:
            self._opened.notices.tell(question_set.if_empty)
        self._reset(question_set if question_set.questions else None)
        self.replaced.emit()
        self.select(self._next_open(0) or 0)
