"""Scoring model versions on the labels of some images."""

from collections.abc import Sequence
from dataclasses import dataclass

from napari_ending.core.exchange.labelled_images import LabelledImage
from napari_ending.core.inference.detector import Detector
from napari_ending.core.learning.quick.label_features import describe_labels
from napari_ending.core.model.model import Model
from napari_ending.core.nuclei.labels import by_people
from napari_ending.core.review.changes import Comparison
from napari_ending.core.review.held_out import HeldOut, hold_out
from napari_ending.core.review.scores import Scores, score
from napari_ending.core.review.trend import Trend
from napari_ending.core.runtime.progress import Progress, silent, track


@dataclass(frozen=True)
class Assessment:
    """The scores of a comparison, and their trend over earlier versions."""

    scores: Scores
    trend: Trend


def assess(
    detector: Detector,
    comparison: Comparison,
    labelled_images: Sequence[LabelledImage],
    versions: dict[str, Model] | None = None,
    progress: Progress = silent,
) -> Assessment:
    """Score two models on the labels, and chart `versions` (by default, those two)."""
    versions = versions or {"before": comparison.before, "after": comparison.after}
    labelled_images = [
        LabelledImage(labelled_image.cached_slide, by_people(labelled_image.labels))
        for labelled_image in labelled_images
    ]
    labelled_images = [
        labelled_image for labelled_image in labelled_images if labelled_image.labels
    ]
    models = {m.id: m for m in (comparison.before, comparison.after, *versions.values())}
    label_features = {}
    held: dict[str, HeldOut] = {}
    for model in track(models.values(), "Scoring on your labels", progress):
        fingerprint = model.network.fingerprint
        if fingerprint not in label_features:
            with detector.sibling(model.network) as own:
                label_features[fingerprint] = describe_labels(
                    own, labelled_images, progress, with_tissue=False
                )
        held[model.id] = hold_out(model, label_features[fingerprint])

    labels = [label for labelled_image in labelled_images for label in labelled_image.labels]
    each = [score(Comparison(m, m), labels, held[m.id], held[m.id]) for m in versions.values()]
    return Assessment(
        score(comparison, labels, held[comparison.before.id], held[comparison.after.id]),
        Trend(list(versions), each, {c.name: c.colour for c in comparison.after.classes}),
    )
