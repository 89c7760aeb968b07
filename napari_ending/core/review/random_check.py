"""The random check: a person names nuclei drawn evenly from all that a model finds."""

from collections.abc import Mapping, Sequence

from napari_ending.core.images.slide import Slide
from napari_ending.core.nuclei.labels import Label, points_of
from napari_ending.core.nuclei.matching import Outlines, holds_any
from napari_ending.core.review.crops import Spot
from napari_ending.core.review.scores import proportion
from napari_ending.core.review.transitions import SAMPLE_SIZE, Transitions

_SIZE = 50


class RandomCheck:
    """The nuclei to ask about, and the verdict on a person's answers."""

    def __init__(self, transitions: Transitions, labels: Mapping[Slide, Sequence[Label]]) -> None:
        # A labelled nucleus may have been trained on, and would flatter the model.
        drawn = [
            nucleus
            for nucleus in transitions.random_sample(SAMPLE_SIZE)
            if not _is_labelled(nucleus.spot, labels[nucleus.spot.cached_slide.slide])
        ][:_SIZE]
        self.spots = [nucleus.spot for nucleus in drawn]
        self._calls = [transitions.comparison.channels[nucleus.after].name for nucleus in drawn]
        self._coverage = transitions.coverage

    def verdict(self, answers: Sequence[str | None], earlier: str = "") -> str:
        """The result in words. An `earlier` result stands until every nucleus has an answer."""
        pairs = zip(answers, self._calls, strict=True)
        is_right = [call == answer for answer, call in pairs if answer]
        unanswered = len(answers) - len(is_right)
        share = proportion(sum(is_right), len(is_right))
        if share is None or (earlier and unanswered):
            return earlier
        sentences = [
            f"Random check: the model was right about {sum(is_right)} of {share.n} nuclei, "
            f"{share.value:.0%} (95% interval {share.low:.0%} to {share.high:.0%})."
        ]
        if unanswered:
            sentences.append(
                f"{unanswered} are unanswered; leaving out hard ones flatters the figure."
            )
        return " ".join([*sentences, self._coverage]).strip()


def _is_labelled(spot: Spot, labels: Sequence[Label]) -> bool:
    return bool(holds_any(Outlines(spot.xy[None], spot.radii[None]), points_of(labels))[0])
