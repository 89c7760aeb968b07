"""Scoring model versions on the labels of some images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from napari_ending.core.counting.checks.result import CheckResult
from napari_ending.core.exchange.labelled_images import LabelledImage
from napari_ending.core.inference.detector import Detector
from napari_ending.core.learning.quick.label_features import (
    LabelFeatures,
    describe_labels,
    without_conflicts,
)
from napari_ending.core.learning.quick.usable import unusable_images
from napari_ending.core.model.model import Model
from napari_ending.core.nuclei.channels import FIRST_CLASS
from napari_ending.core.nuclei.labels import by_people, points_of
from napari_ending.core.review.changes import Comparison
from napari_ending.core.review.complete_regions import (
    Unlabelled,
    is_complete_for,
    unlabelled_in_regions,
)
from napari_ending.core.review.held_out import hold_out, true_channels
from napari_ending.core.review.scores import Judged, Scores, score
from napari_ending.core.review.trend import Trend
from napari_ending.core.runtime.plurals import counted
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
    *,
    cases: Sequence[str] = (),
    checks: Mapping[str, Mapping[str, CheckResult]] | None = None,
    include_unusable: bool = False,
) -> Assessment:
    """Score two models on the labels, and chart `versions` (by default, those two).

    `cases` has the case of each image. `checks` has results by model id, and then by class.
    """
    versions = versions or {"before": comparison.before, "after": comparison.after}
    images = [image._replace(labels=by_people(image.labels)) for image in labelled_images]
    unusable = {} if include_unusable else unusable_images(detector, images, progress)
    for index in unusable:
        images[index] = LabelledImage(images[index].cached_slide, [])
    models = {m.id: m for m in (comparison.before, comparison.after, *versions.values())}
    # Two networks may group labels differently, and their rows must line up.
    for network in {m.network.fingerprint: m.network for m in models.values()}.values():
        with detector.sibling(network) as own:
            images = without_conflicts(own, images)
    described: dict[str, tuple[LabelFeatures, Unlabelled]] = {}
    judged: dict[str, Judged] = {}
    for model in track(models.values(), "Scoring on your labels", progress):
        fingerprint = model.network.fingerprint
        if fingerprint not in described:
            with detector.sibling(model.network) as own:
                features = describe_labels(own, images, progress, with_tissue=False)
                others = unlabelled_in_regions(own, images, features, progress)
            described[fingerprint] = features, others
        features, others = described[fingerprint]
        held = hold_out(model, features, cases=cases, unlabelled=others)
        image = np.append(features.image, others.image)
        xy = np.concatenate([points_of(features.labels), others.nuclei.xy])
        complete = {n: is_complete_for(n, images, image, xy) for n in comparison.after.class_names}
        own_checks = (checks or {}).get(model.id, {})
        judged[model.id] = Judged(held.channel, held.measured, complete, own_checks, held.method)

    def scored(pair: Comparison, before: Judged, after: Judged) -> Scores:
        truth = true_channels(pair.channels[FIRST_CLASS:], features.labels)
        return score(pair, truth, before, after)

    def on_labels_alone(model: Model) -> Scores:
        """So that every version of the chart is measured alike."""
        alone = judged[model.id]._replace(is_complete={}, checks={})
        return scored(Comparison(model, model), alone, alone)

    colours = {c.name: c.colour for c in comparison.after.classes}
    scores = scored(comparison, judged[comparison.before.id], judged[comparison.after.id])
    if unusable:
        scores.method += f" Labels on {counted(len(unusable), 'unusable image')} are left out."
    return Assessment(
        scores,
        Trend(list(versions), list(map(on_labels_alone, versions.values())), colours),
    )
