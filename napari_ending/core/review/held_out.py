"""What a model says of labelled nuclei when it has not been trained on them.

A label that the model's memory lacks is simply predicted. For the others, the heads are fitted
again without them, a fold at a time: by image where a class's labels span several, else at random.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_ending.core.learning.quick.label_features import LabelFeatures
from napari_ending.core.learning.quick.step import refit
from napari_ending.core.model.heads import widened
from napari_ending.core.model.memory import nucleus_keys
from napari_ending.core.model.model import Model
from napari_ending.core.nuclei.channels import BACKGROUND
from napari_ending.core.nuclei.classes import channel_by_key, class_key
from napari_ending.core.runtime.progress import Progress, silent, track

_FOLDS = 5
_LARGEST_FOLD = 0.6
"""Holding out more of a class than this would score a much weaker model than the real one."""
_SURE = 0.8
_SAME_NUCLEUS = 0.99
"""A cosine. Between bfloat16 and float32, 99% of nuclei stay above it, and 0.03% of nuclei have
another this close in the same tile."""


@dataclass(frozen=True)
class HeldOut:
    """For each label, the call of a model that was not trained on it."""

    channel: NDArray[np.uint8]
    confidence: NDArray[np.float32]
    measured: NDArray[np.bool_]
    """False for a label that a deep step trained on, or that its class cannot do without."""
    method: str


def hold_out(model: Model, label_features: LabelFeatures, progress: Progress = silent) -> HeldOut:
    prototypes, memory = label_features.labelled.prototypes, model.memory
    channel, confidence = model.heads.classify(prototypes)
    deep_trained = np.isin(label_features.places, model.deep_trained)
    measured = ~deep_trained
    entries = np.flatnonzero(memory.is_label)
    label, entry = _twins(prototypes, memory.prototypes[entries])
    label, entry = label[measured[label]], entry[measured[label]]
    keys = np.array([class_key(label.name) for label in label_features.labels])
    folds, method = _folds(keys, label_features.image, np.unique(keys[label]))
    lookup = channel_by_key(model.classes)
    truth = np.array([lookup.get(key, -1) for key in keys], int)

    for fold in track(np.unique(folds[label]), "Cross-validating", progress):
        rest = memory[np.delete(np.arange(len(memory)), entries[entry[folds[label] == fold]])]
        heads, tested = refit(model.heads, memory, rest), np.unique(label[folds[label] == fold])
        channel[tested], confidence[tested] = heads.classify(prototypes[tested])
        alive = [-1, *heads.first_channel.tolist(), *heads.taught_channel.tolist()]
        measured[tested] = np.isin(truth[tested], alive)
    channel[label_features.missed] = BACKGROUND
    left_out = (
        f"{deep_trained.sum():,} label(s) trained the network in a deep step, and are left out."
    )
    said = [method] * bool(len(label)) + [left_out] * bool(deep_trained.any())
    return HeldOut(channel, confidence, measured, " ".join(said))


def _twins(a: NDArray[np.float16], b: NDArray[np.float16]) -> NDArray[np.integer]:
    """(2, pairs): rows of `a` and of `b` that describe the same nucleus."""
    keys, others = nucleus_keys(a), nucleus_keys(b)
    order = others.argsort()
    same = np.flatnonzero(np.isin(keys, others))
    pairs = [np.array([same, order[np.searchsorted(others, keys[same], sorter=order)]])]
    # What another device described is not identical, only very close.
    rest = np.flatnonzero(~np.isin(others, keys))
    for start in range(0, len(rest), 256):
        rows = rest[start : start + 256]
        here, there = np.nonzero((widened(a) @ widened(b[rows]).T > _SAME_NUCLEUS).numpy())
        pairs.append(np.array([here, rows[there]]))
    return np.hstack(pairs)


def _folds(
    keys: NDArray[np.str_], image: NDArray[np.integer], trained: NDArray[np.str_]
) -> tuple[NDArray[np.integer], str]:
    images, folds = np.unique(image, return_inverse=True)
    folds %= _FOLDS
    confined = [
        key
        for key in trained
        if np.bincount(folds[keys == key]).max() > _LARGEST_FOLD * (keys == key).sum()
    ]
    for key in confined:
        own = np.flatnonzero(keys == key)
        folds[own] = np.random.default_rng(0).permutation(len(own)) % _FOLDS
    if len(images) <= 1:
        return folds, (
            "All labels are on one image, so they were held out at random. "
            "Expect lower figures on other images."
        )
    method = "Labels were held out by image."
    if confined:
        method += (
            f" Those of {', '.join(confined)} lie mostly on one image, and were held out at random."
        )
    return folds, method


def disputed(model: Model, label_features: LabelFeatures, held: HeldOut) -> NDArray[np.integer]:
    """The labels that the model, when not trained on them, is sure are wrong. Surest first."""
    lookup = channel_by_key(model.classes)
    truth = np.array(
        [lookup.get(class_key(label.name), -1) for label in label_features.labels], int
    )
    wrong = held.measured & ~label_features.missed & (truth >= 0) & (held.channel != truth)
    rows = np.flatnonzero(wrong & (held.confidence > _SURE))
    return rows[np.argsort(-held.confidence[rows])]
