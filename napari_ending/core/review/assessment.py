"""Scoring model versions on the labels of some images."""

from collections.abc import Sequence
from dataclasses import dataclass

from napari_ending.core.labels import by_people
from napari_ending.core.learning.evidence import Lesson, gather
from napari_ending.core.model import Model
from napari_ending.core.progress import Progress, silent, track
from napari_ending.core.review.changes import Comparison
from napari_ending.core.review.held_out import HeldOut, hold_out
from napari_ending.core.review.scores import Scores, score
from napari_ending.core.review.trend import Trend
from napari_ending.core.scanner import Scanner


@dataclass(frozen=True)
class Assessment:
    scores: Scores
    trend: Trend


def assess(
    scanner: Scanner,
    comparison: Comparison,
    lessons: Sequence[Lesson],
    versions: dict[str, Model] | None = None,
    progress: Progress = silent,
) -> Assessment:
    """Score two models on the labels, and chart `versions` (by default, those two)."""
    versions = versions or {"before": comparison.before, "after": comparison.after}
    lessons = [Lesson(lesson.specimen, by_people(lesson.labels)) for lesson in lessons]
    lessons = [lesson for lesson in lessons if lesson.labels]
    models = {m.id: m for m in (comparison.before, comparison.after, *versions.values())}
    evidence = {}
    held: dict[str, HeldOut] = {}
    for model in track(models.values(), "Scoring on your labels", progress):
        fingerprint = model.network.fingerprint
        if fingerprint not in evidence:
            with scanner.sibling(model.network) as own:
                evidence[fingerprint] = gather(own, lessons, progress, explore=False)
        held[model.id] = hold_out(model, evidence[fingerprint])

    labels = [label for lesson in lessons for label in lesson.labels]
    each = [score(Comparison(m, m), labels, held[m.id], held[m.id]) for m in versions.values()]
    return Assessment(
        score(comparison, labels, held[comparison.before.id], held[comparison.after.id]),
        Trend(list(versions), each, {c.name: c.colour for c in comparison.after.classes}),
    )
