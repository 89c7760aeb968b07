"""The ways of choosing nuclei for the gallery, one for each button of the Ask tab."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from napari_ending.core.inference.agreed import agreed_nuclei
from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.inference.detector import Detector
from napari_ending.core.learning.quick.label_features import LabelFeatures, describe_labels
from napari_ending.core.learning.suggestions import choices
from napari_ending.core.learning.suggestions.pool import Pool, draw_pool
from napari_ending.core.model.model import Model
from napari_ending.core.nuclei.agreement import describe_claim
from napari_ending.core.nuclei.classes import channel_by_key, class_key
from napari_ending.core.nuclei.labels import Label, Relabelling, points_of
from napari_ending.core.review.crops import Spot
from napari_ending.core.review.held_out import disputed, hold_out
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.progress import Progress
from napari_ending.plugin.state.gallery import Gallery, Question, QuestionSet
from napari_ending.plugin.state.labelling import Labelling
from napari_ending.plugin.state.open_project import OpenProject

_QUESTIONS = 20
_FROM_EACH_GROUP = 8


@dataclass(frozen=True)
class _Choices:
    """The nuclei that can be asked about, with the labels and the model to choose them by."""

    model: Model
    images: list[tuple[int, CachedSlide]]
    label_features: LabelFeatures
    pool: Pool

    def questions(self, rows: Iterable[int], caption: str = "") -> list[Question]:
        return [self.question(self.pool, row, caption) for row in rows]

    def question(self, pool: Pool, row: int, caption: str) -> Question:
        image, cached_slide = self.images[pool.image[row]]
        spot = Spot(cached_slide, pool.candidates.xy[row], pool.candidates.radii[row])
        return Question(image, spot, caption)


class Asking:
    """Fills the gallery, for each button of the Ask tab."""

    def __init__(self, opened: OpenProject, labelling: Labelling, gallery: Gallery) -> None:
        self._opened, self._labelling, self._gallery = opened, labelling, gallery

    def questions(self) -> None:
        active = class_key(self._labelling.active or "")

        def choose(material: _Choices, progress: Progress) -> QuestionSet:
            focus = channel_by_key(material.model.classes).get(active)
            rows = choices.questions(material.model, material.pool.candidates, _QUESTIONS, focus)
            return QuestionSet("What are these?", material.questions(rows), refresh=self.questions)

        self._ask(choose)

    def more_like_these(self) -> None:
        name = self._labelling.active
        if not name or not self._opened.project.labels.tally()[name]:
            raise EndingError("Choose a class and click at least one nucleus of it first.")

        def choose(material: _Choices, progress: Progress) -> QuestionSet:
            examples = material.label_features.labelled[
                [label.name == name for label in material.label_features.labels]
            ]
            rows = choices.most_alike(examples, material.pool.candidates, _QUESTIONS)
            questions = [replace(question, call=name) for question in material.questions(rows)]
            return QuestionSet(f"Are these {name} too?", questions)

        self._ask(choose)

    def new_types(self) -> None:
        def choose(material: _Choices, progress: Progress) -> QuestionSet:
            groups = choices.unknown_groups(material.model, material.pool.candidates)
            questions = [
                question
                for letter, rows in zip("ABCDEFGHIJ", groups, strict=False)
                for question in material.questions(
                    rows[:_FROM_EACH_GROUP], f"Group {letter} ({len(rows):,})"
                )
            ]
            title = "Is one of these groups a new type? If so, add a class for it."
            return QuestionSet(
                title, questions, "No group of nuclei stands apart from the known classes."
            )

        self._ask(choose)

    def second_look(self) -> None:
        def choose(material: _Choices, progress: Progress) -> QuestionSet:
            held = hold_out(material.model, material.label_features, progress)
            labelled = Pool(material.label_features.labelled, material.label_features.image)
            questions = [
                material.question(
                    labelled,
                    row,
                    f"You: {material.label_features.labels[row].name}\n"
                    f"Model: {material.model.channels[held.channel[row]].name}",
                )
                for row in disputed(material.model, material.label_features, held)[: 2 * _QUESTIONS]
            ]
            title = "The model disagrees with these labels. Are they right?"
            return QuestionSet(
                title, questions, "The model strongly disagrees with none of your labels."
            )

        self._ask(choose)

    def conflicts(self) -> None:
        snapshot = self._opened.project.snapshot()

        def work(detector: Detector, progress: Progress) -> QuestionSet:
            claims = {}
            for entry, image in snapshot.labelled_images(progress).items():
                agreed = agreed_nuclei(detector, image.cached_slide, image.labels, progress)
                for labels, under in agreed.conflicts:
                    spot = Spot(image.cached_slide, under.xy[0], under.radii[0])
                    claims[Question(entry.id, spot, "\n".join(map(describe_claim, labels)))] = (
                        labels
                    )
            return QuestionSet(
                "These nuclei have labels that disagree. Which class is right?",
                list(claims),
                "No nucleus has labels that disagree.",
                on_answer=lambda _: self._remove_overruled(claims),
            )

        self._gallery.ask(self._opened.jobs.with_detector(work))

    def _remove_overruled(self, claims: dict[Question, list[Label]]) -> None:
        """An answer replaces the labels in the outline shown, and one may lie just outside it."""
        for question in [question for question in claims if question.answer]:
            xy = points_of(labels := claims.pop(question))
            stored = self._opened.project.labels.within(question.image, [*xy.min(0), *xy.max(0)])
            inside = self._labelling.labels_on(question.image, question.spot)
            left = [label for label in labels if label in stored and label not in inside]
            self._labelling.store(question.image, Relabelling([], left))

    def _ask(self, choose: Callable[[_Choices, Progress], QuestionSet]) -> None:
        snapshot = self._opened.project.snapshot()

        def work(detector: Detector, progress: Progress) -> QuestionSet:
            labelled_images = snapshot.labelled_images(progress)
            images = [
                (entry.id, labelled_image.cached_slide)
                for entry, labelled_image in labelled_images.items()
            ]
            label_features = describe_labels(
                detector, list(labelled_images.values()), progress, with_tissue=False
            )
            pool = draw_pool(detector, [s for _, s in images], label_features.labelled, progress)
            if not len(pool.candidates):
                raise EndingError("Open an image, and wait for its nuclei to appear.")
            return choose(_Choices(snapshot.model, images, label_features, pool), progress)

        self._gallery.ask(self._opened.jobs.with_detector(work))
