"""Carrying the base heads, the memory and the reference nuclei over to a new network.

All are fitted on the user's own nuclei, as the two networks describe them. The other heads need no
carrying, since the quick step that follows fits them afresh.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from napari_ending.core.exchange.labelled_images import LabelledImage
from napari_ending.core.images.tiling import Tile
from napari_ending.core.inference.detector import Detector
from napari_ending.core.learning.deep.patches import Patch
from napari_ending.core.learning.deep.places import HeldOut
from napari_ending.core.learning.deep.teacher import Teacher
from napari_ending.core.learning.quick.regression import fit_softmax
from napari_ending.core.learning.training.prototype_map import fit_map, mapped, outlined_alike
from napari_ending.core.model.head_inputs import with_bias
from napari_ending.core.model.heads import Heads
from napari_ending.core.model.model import Model
from napari_ending.core.network.unseen_clusters import spread_clusters
from napari_ending.core.nuclei import outlines
from napari_ending.core.nuclei.channels import BACKGROUND, FIRST_CLASS, UNSEEN
from napari_ending.core.nuclei.matching import label_of_each
from napari_ending.core.nuclei.regions import in_any
from napari_ending.core.runtime.progress import Progress, track

_MAX_PAIRS = 30_000
_HEAD_RIDGE = 0.01
_FAINT_UM2 = 60
_TEMPERATURE = 2.0
"""Softens a head's scores, so that its confident ones are carried over too."""


Prototypes = NDArray[np.float16]


class _Sample(NamedTuple):
    """The nuclei that heads are fitted on."""

    old: Prototypes
    new: Prototypes
    """Of the nuclei that both networks outline alike."""
    novel: Prototypes
    """Candidates that only the new network has."""
    truth: NDArray[np.float32]
    """(novel, channels): what step 1's heads should say of those, or NaN if nothing is known."""


def carry_over(
    model: Model,
    teacher: Teacher,
    before: Detector,
    after: Detector,
    patches: Sequence[Patch],
    held_out: HeldOut,
    progress: Progress,
) -> Model:
    """`model` on the network of `after`, saying as nearly as it can what it said before."""
    places = {
        (id(patch.labelled_image), tile): (patch.labelled_image, tile)
        for patch in patches
        for tile in before.grid(patch.labelled_image.slide).tiles(patch.bounds)
    }
    parts, pairs = [], 0
    for labelled_image, tile in track(places.values(), "Carrying the memory over", progress):
        if pairs < _MAX_PAIRS:
            parts.append(_compare(teacher, before, after, labelled_image, tile, held_out))
            pairs += len(parts[-1].old)
    sample = _Sample(*map(np.concatenate, zip(*parts, strict=True)))
    forward = fit_map(sample.old, sample.new)
    memory, reference = mapped(model.memory, forward), mapped(model.reference, forward)
    # Fitting on stored nuclei too keeps the heads right on tissue that the user lacks.
    sample = sample._replace(
        old=np.concatenate([sample.old, model.reference.bank.prototypes, model.memory.prototypes]),
        new=np.concatenate([sample.new, reference.bank.prototypes, memory.prototypes]),
    )
    heads = _carried(model.heads, sample)
    return replace(model, network=after.network, heads=heads, memory=memory, reference=reference)


def _compare(
    teacher: Teacher,
    before: Detector,
    after: Detector,
    labelled_image: LabelledImage,
    tile: Tile,
    held_out: HeldOut,
) -> _Sample:
    old, new = (
        next(detector.detect(labelled_image.cached_slide, [tile]))[1]
        for detector in (before, after)
    )
    old, new = (found[~held_out.holds(labelled_image.slide.key, found.xy)] for found in (old, new))
    in_old, in_new = outlined_alike(old, new)
    novel = new[np.setdiff1d(np.arange(len(new)), in_new)]

    label = label_of_each(labelled_image.labels, novel)
    # The network was taught to find more only of the classes with labels.
    truth = np.tile(np.where(teacher.is_labelled, np.nan, 0), (len(novel), 1)).astype(np.float32)
    truth[:, :FIRST_CLASS] = np.nan
    # But faint nuclei come and go with any change. Counted as false, they would take others along.
    truth[outlines.areas(novel.radii) * labelled_image.slide.mpp**2 < _FAINT_UM2] = np.nan
    one_hot = np.eye(truth.shape[1])
    truth[in_any(labelled_image.regions_complete_for(teacher.new_names), novel.xy)] = one_hot[
        BACKGROUND
    ]
    for row in np.flatnonzero(label >= 0):
        channel = teacher.channel_of(labelled_image.labels[label[row]])
        truth[row] = one_hot[UNSEEN if teacher.is_new[channel] else channel]
    return _Sample(old.prototypes[in_old], new.prototypes[in_new], novel.prototypes, truth)


def _carried(heads: Heads, sample: _Sample) -> Heads:
    old, new, novel = (with_bias(prototypes) / _TEMPERATURE for prototypes in sample[:3])
    truth = torch.from_numpy(sample.truth)

    def change(row: Tensor, on_novel: Tensor) -> Tensor:
        known = ~on_novel.isnan()
        inputs = torch.cat([new, novel[known]])
        scores = torch.cat([(old @ row).sigmoid(), on_novel[known]])
        targets = torch.stack([1 - scores, scores], 1)
        offsets = F.pad(inputs @ row[:, None], (1, 0))
        return fit_softmax(inputs, targets, torch.ones(len(inputs)), offsets, [1], _HEAD_RIDGE)[1]

    changes = torch.stack(
        [*map(change, heads.first_summed, truth.T[heads.first_channel], strict=True)]
    )
    first = heads.first + spread_clusters(changes, heads.clusters)
    return Heads.untaught(first, heads.first_channel, heads.channels)
