"""What a model says of labelled nuclei when it has not been trained on them.

A label that the model's memory lacks is simply predicted. For the others, the heads are fitted
again without them, a fold at a time: by case where a class's labels span several, else at random.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_ending.core.learning.quick.fitting import fit_heads
from napari_ending.core.learning.quick.label_features import LabelFeatures
from napari_ending.core.model.migrations import place_old_labels
from napari_ending.core.model.model import Model
from napari_ending.core.nuclei.candidates import Located
from napari_ending.core.nuclei.channels import BACKGROUND, UNKNOWN
from napari_ending.core.nuclei.class_tree import is_kind_of
from napari_ending.core.nuclei.classes import NucleusClass, channel_by_key, class_key
from napari_ending.core.nuclei.labels import Label, points_of
from napari_ending.core.nuclei.places import same_nucleus
from napari_ending.core.review.complete_regions import Unlabelled
from napari_ending.core.runtime.plurals import counted
from napari_ending.core.runtime.progress import Progress, silent, track

_FOLDS = 5
_LARGEST_FOLD = 0.6
"""Holding out more of a class than this would score a much weaker model than the real one."""
_SURE = 0.8


@dataclass(frozen=True)
class HeldOut:
    """For each nucleus, the call of a model that was not trained on it."""

    channel: NDArray[np.uint8]
    confidence: NDArray[np.float32]
    measured: NDArray[np.bool_]
    """False for a label that a deep step trained on, or that its class cannot do without."""
    method: str


def hold_out(
    model: Model,
    features: LabelFeatures,
    progress: Progress = silent,
    *,
    cases: Sequence[str] = (),
    unlabelled: Unlabelled | None = None,
) -> HeldOut:
    """A row for each label, and then for each of `unlabelled`.

    `cases` has the case of each image. Without it, each image is a case.
    """
    others = unlabelled or Unlabelled(features.labelled[:0], features.image[:0])
    model = place_old_labels(model, features.labelled, points_of(features.labels))
    nuclei = Located.joined([features.labelled, others.nuclei])
    is_label = np.arange(len(nuclei)) < len(features.labels)
    channel, confidence = model.heads.classify(nuclei)
    # Labels that share a nucleus all go by one of their rows.
    nucleus, remembered = same_nucleus(nuclei, nuclei), same_nucleus(model.memory, nuclei)
    is_deep_trained = np.isin(nucleus, same_nucleus(model.deep_trained, nuclei))
    is_trained = np.isin(nucleus, remembered[model.memory.is_label])
    is_trained |= ~is_label & np.isin(nuclei.image, [r.image for r in model.memory.regions])
    is_trained &= ~is_deep_trained
    measured = ~is_deep_trained

    keys = np.array([class_key(label.name) for label in features.labels] + [""] * len(others.image))
    image = np.append(features.image, others.image).astype(int)
    unit, case = (
        ("case", np.array(cases)[image]) if len(set(cases)) < len(cases) else ("image", image)
    )
    folds, method = _folds(keys, case, np.unique(keys[is_trained & is_label]), unit)
    if is_trained.any() and not len(model.heads.whitening):
        # Heads that were fitted again would be another model's, and not this one's.
        measured &= ~is_trained
        method = "Labels that release 0.1.0 learnt cannot be held out until they are learnt again."
    truth = np.append(true_channels(model.classes, features.labels), [UNKNOWN] * len(others.image))

    for fold in track(np.unique(folds[is_trained & measured]), "Cross-validating", progress):
        tested = is_trained & (folds == fold)
        # They leave the tissue sample too, or a fully labelled region would count them against.
        rest = model.memory[~np.isin(remembered, nucleus[tested])]
        heads = fit_heads(replace(model, memory=rest))
        channel[tested], confidence[tested] = heads.classify(nuclei[tested])
        with_a_head = [UNKNOWN, *heads.first_channel.tolist(), *heads.taught_channel.tolist()]
        measured[tested] = np.isin(truth[tested], with_a_head)
    channel[np.flatnonzero(features.missed)] = BACKGROUND

    sentences = [method] if is_trained.any() else []
    if count := int(is_deep_trained.sum()):
        sentences.append(
            f"{counted(count, 'label')} trained the network in a deep step, and cannot be scored."
        )
    return HeldOut(channel, confidence, measured, " ".join(sentences))


def true_channels(classes: Sequence[NucleusClass], labels: Sequence[Label]) -> NDArray[np.integer]:
    """Each label's channel or, failing that, its nearest ancestor's. Or else `UNKNOWN`."""
    lookup, channels = channel_by_key(classes), {}
    for name in {label.name for label in labels}:
        kin = [key for key in lookup if is_kind_of(name, key)]
        channels[name] = lookup[max(kin, key=len)] if kin else UNKNOWN
    return np.array([channels[label.name] for label in labels], int)


def _folds(
    keys: NDArray[np.str_], case: NDArray[Any], trained: NDArray[np.str_], unit: str
) -> tuple[NDArray[np.integer], str]:
    """Unlabelled nuclei have an empty key. `unit` is what to call a case."""
    cases, folds = np.unique(case, return_inverse=True)
    folds %= _FOLDS
    confined = [
        key
        for key in trained
        if np.bincount(folds[keys == key]).max() > _LARGEST_FOLD * (keys == key).sum()
    ]
    for key in [*confined, ""] if confined else []:
        own = np.flatnonzero(keys == key)
        folds[own] = np.random.default_rng(0).permutation(len(own)) % _FOLDS
    if len(cases) <= 1:
        return folds, (
            f"All labels are on one {unit}, so they were held out at random. "
            f"Expect lower figures on other {unit}s."
        )
    method = f"Labels were held out by {unit}."
    if confined:
        method += (
            f" Those of {', '.join(confined)} lie mostly on one {unit}, "
            "and were held out at random."
        )
    return folds, method


def disputed(model: Model, features: LabelFeatures, held: HeldOut) -> NDArray[np.integer]:
    """The labels that the model, when not trained on them, is sure are wrong. Surest first."""
    truth = true_channels(model.classes, features.labels)
    # A call of a label's parent or of its subtype does not contradict it.
    is_akin = model.tree.kind_of[held.channel, truth] | model.tree.kind_of[truth, held.channel]
    wrong = held.measured & ~features.missed & (truth != UNKNOWN) & ~is_akin
    rows = np.flatnonzero(wrong & (held.confidence > _SURE))
    return rows[np.argsort(-held.confidence[rows])]
