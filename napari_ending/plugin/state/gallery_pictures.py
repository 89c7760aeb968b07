"""The gallery's pictures, cut in the background just before they are needed."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence

import numpy as np
from psygnal import Signal

from napari_ending.core.images.level import Pixels
from napari_ending.core.review.crops import scanned_pixels
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.progress import Progress
from napari_ending.plugin.state.lanes import Lane
from napari_ending.plugin.state.questions import Question

_UNREADABLE = np.full((1, 1, 3), 128, np.uint8)


class Pictures:
    """Squares of tissue of one size. Those that were wanted longest ago are dropped."""

    arrived = Signal()

    def __init__(self, lane: Lane, side_um: float, spare: int) -> None:
        """`spare` is how many are kept beyond those that are wanted."""
        self.side_um, self._lane, self._spare = side_um, lane, spare
        self._cut: OrderedDict[Question, Pixels] = OrderedDict()
        self._coming: set[Question] = set()

    def get(self, question: Question) -> Pixels | None:
        return self._cut.get(question)

    def want(self, questions: Sequence[Question]) -> None:
        """Cut these, in this order, in place of any that are still waiting."""
        missing = [question for question in questions if question not in self._cut]
        for question in questions:
            if question in self._cut:
                self._cut.move_to_end(question)
        while len(self._cut) > len(questions) + self._spare:
            self._cut.popitem(last=False)
        if not missing or (self._lane.busy and self._coming == set(missing)):
            return

        def work(progress: Progress) -> Iterator[tuple[Question, Pixels]]:
            for done, question in enumerate(missing):
                progress("Cutting out nuclei", done / len(missing))
                try:
                    yield question, scanned_pixels(question.spot, self.side_um)
                except EndingError:  # One damaged tile must not hold up the other pictures.
                    yield question, _UNREADABLE

        self._coming = set(missing)
        self._lane.stream(work, self._add)

    def clear(self) -> None:
        self._lane.cancel()
        self._cut.clear()

    def _add(self, result: tuple[Question, Pixels]) -> None:
        question, picture = result
        self._cut[question] = picture
        self._coming.discard(question)
        self.arrived.emit()
