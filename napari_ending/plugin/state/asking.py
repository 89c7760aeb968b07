"""The model asks: four ways of choosing nuclei for the gallery."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from napari_ending.core.classes import channel_by_key, class_key
from napari_ending.core.errors import EndingError
from napari_ending.core.learning import suggestions
from napari_ending.core.learning.evidence import Evidence, gather
from napari_ending.core.learning.pool import Pool, draw_pool
from napari_ending.core.model import Model
from napari_ending.core.progress import Progress
from napari_ending.core.review.crops import Spot
from napari_ending.core.review.held_out import disputed, hold_out
from napari_ending.core.scanner import Scanner, Specimen
from napari_ending.plugin.state.deck import Card, Deck, Hand
from napari_ending.plugin.state.labelling import Labelling
from napari_ending.plugin.state.workbench import Workbench

_HAND_SIZE = 20
_FROM_EACH_GROUP = 8


@dataclass(frozen=True)
class _Material:
    model: Model
    images: list[tuple[int, Specimen]]
    evidence: Evidence
    pool: Pool

    def cards(self, rows: Iterable[int], caption: str = "") -> list[Card]:
        return [self.card(self.pool, row, caption) for row in rows]

    def card(self, pool: Pool, row: int, caption: str) -> Card:
        image, specimen = self.images[pool.image[row]]
        spot = Spot(specimen, pool.candidates.xy[row], pool.candidates.radii[row])
        return Card(image, spot, caption)


class Asking:
    def __init__(self, bench: Workbench, labelling: Labelling, deck: Deck) -> None:
        self._bench, self._labelling, self._deck = bench, labelling, deck

    def questions(self) -> None:
        active = class_key(self._labelling.active or "")

        def choose(m: _Material, progress: Progress) -> Hand:
            focus = channel_by_key(m.model.classes).get(active)
            rows = suggestions.questions(
                m.model, m.pool.candidates.prototypes, m.pool.image, _HAND_SIZE, focus
            )
            return Hand("What are these?", m.cards(rows), refresh=self.questions)

        self._deal(choose)

    def more_like_these(self) -> None:
        name = self._labelling.active
        if not name or not self._bench.project.labels.tally()[name]:
            raise EndingError("Choose a class and click at least one nucleus of it first.")

        def choose(m: _Material, progress: Progress) -> Hand:
            examples = m.evidence.labelled[[label.name == name for label in m.evidence.labels]]
            rows = suggestions.most_alike(
                examples.prototypes, m.pool.candidates.prototypes, _HAND_SIZE
            )
            return Hand(f"Are these {name} too?", m.cards(rows))

        self._deal(choose)

    def new_types(self) -> None:
        def choose(m: _Material, progress: Progress) -> Hand:
            groups = suggestions.unknown_groups(m.model, m.pool.candidates.prototypes)
            cards = [
                card
                for letter, rows in zip("ABCDEFGHIJ", groups, strict=False)
                for card in m.cards(rows[:_FROM_EACH_GROUP], f"Group {letter} ({len(rows):,})")
            ]
            title = "Is one of these groups a new type? If so, add a class for it."
            return Hand(title, cards, "No group of nuclei stands apart from the known classes.")

        self._deal(choose)

    def second_look(self) -> None:
        def choose(m: _Material, progress: Progress) -> Hand:
            held = hold_out(m.model, m.evidence, progress)
            labelled = Pool(m.evidence.labelled, m.evidence.image)
            cards = [
                m.card(
                    labelled,
                    row,
                    f"You: {m.evidence.labels[row].name}\n"
                    f"Model: {m.model.channels[held.channel[row]].name}",
                )
                for row in disputed(m.model, m.evidence, held)[: 2 * _HAND_SIZE]
            ]
            title = "The model disagrees with these labels. Are they right?"
            return Hand(title, cards, "The model strongly disagrees with none of your labels.")

        self._deal(choose)

    def _deal(self, choose: Callable[[_Material, Progress], Hand]) -> None:
        snapshot = self._bench.project.snapshot()

        def work(scanner: Scanner, progress: Progress) -> Hand:
            lessons = snapshot.lessons(progress)
            images = [(entry.id, lesson.specimen) for entry, lesson in lessons.items()]
            evidence = gather(scanner, list(lessons.values()), progress, explore=False)
            pool = draw_pool(scanner, [s for _, s in images], evidence.labelled, progress)
            if not len(pool.candidates):
                raise EndingError("Open an image, and wait for its nuclei to appear.")
            return choose(_Material(snapshot.model, images, evidence, pool), progress)

        self._deck.deal(self._bench.with_scanner(work))
