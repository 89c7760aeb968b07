"""The gallery: nuclei put to the user one at a time, whichever feature chose them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from psygnal import Signal

from napari_ending.core.images.level import Pixels
from napari_ending.core.memory import Source
from napari_ending.core.progress import Progress, track
from napari_ending.core.review.crops import Spot, crop
from napari_ending.plugin.state.browser import Browser
from napari_ending.plugin.state.labelling import Labelling
from napari_ending.plugin.state.workbench import Workbench


@dataclass
class Card:
    image: int
    spot: Spot
    caption: str = ""
    before: str | None = None
    after: str | None = None
    """The class under each model, where the question is which of the two is right."""
    picture: Pixels | None = None
    answer: str | None = None


@dataclass
class Hand:
    title: str
    cards: list[Card]
    if_empty: str = "There are no such nuclei."
    on_answer: Callable[[Sequence[Card]], None] = field(default=lambda cards: None)
    refresh: Callable[[], None] | None = None
    """Deals again after a learning step. A hand without it is put away then."""


class Deck:
    dealt = Signal()
    changed = Signal()

    def __init__(self, bench: Workbench, browser: Browser, labelling: Labelling) -> None:
        self._bench, self._browser, self._labelling = bench, browser, labelling
        self.lane = bench.lane()
        self.hand: Hand | None = None
        self.index = 0
        self.listening = False
        """Whether number keys answer the selected card, rather than choose a class."""
        labelling.clicked.connect(self.stop_listening)
        bench.project_changed.connect(self.put_away)

    def deal(self, choose: Callable[[Progress], Hand]) -> None:
        def work(progress: Progress) -> Hand:
            hand = choose(progress)
            for card in track(hand.cards, "Cutting out the nuclei", progress):
                card.picture = crop(card.spot)
            return hand

        self.lane.run(work, self._show)

    def put_away(self) -> None:
        self.lane.cancel()
        self.hand, self.listening = None, False
        self.dealt.emit()

    def after_new_model(self) -> None:
        refresh = self.hand and self.hand.refresh
        self.put_away()
        if refresh:
            refresh()

    def select(self, index: int, jump: bool = False) -> None:
        if self.hand:
            self.index, self.listening = min(max(index, 0), len(self.hand.cards) - 1), True
            self.changed.emit()
            if jump:
                card = self.hand.cards[self.index]
                self._browser.show_id(card.image, card.spot.xy.tolist())

    def answer(self, name: str | None) -> None:
        """Label the selected card, and move to the next."""
        if self.hand and name:
            card = self.hand.cards[self.index]
            self._labelling.put(card.image, card.spot, name, Source.ANSWER)
            card.answer = name
            self.hand.on_answer(self.hand.cards)
            self.select(self.index + 1)
            if self.hand.cards[self.index] is card:
                self.stop_listening()

    def side_with(self, side: str) -> None:
        """`side` is "before" or "after"."""
        if self.hand and self.listening:
            self.answer(getattr(self.hand.cards[self.index], side))

    def follow_undo(self) -> None:
        """Clear the answers whose labels are gone, and go back to the last of them."""
        if not self.hand:
            return
        answered = [(index, card) for index, card in enumerate(self.hand.cards) if card.answer]
        for index, card in answered:
            names = [label.name for label in self._labelling.labels_on(card.image, card.spot)]
            if card.answer not in names:
                card.answer = None
                self.hand.on_answer(self.hand.cards)
                self.select(index)

    def stop_listening(self) -> None:
        self.listening = False
        self.changed.emit()

    def _show(self, hand: Hand) -> None:
        if not hand.cards:
            self._bench.tell(hand.if_empty)
        self.hand, self.index, self.listening = hand if hand.cards else None, 0, bool(hand.cards)
        self.dealt.emit()
