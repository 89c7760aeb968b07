"""Carrying the heads and the memory from the old network's prototypes to the new one's.

Both are fitted on the user's own nuclei, as the two networks describe them.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from napari_ending.core import outlines
from napari_ending.core.classes import NOT_A_NUCLEUS, class_key
from napari_ending.core.images.tiling import Tile
from napari_ending.core.labels import outlining
from napari_ending.core.learning.deep.patches import Patch
from napari_ending.core.learning.evidence import Lesson
from napari_ending.core.learning.regression import fit_softmax
from napari_ending.core.model import Model
from napari_ending.core.network.channels import BACKGROUND, sum_clusters
from napari_ending.core.network.heads import Heads, head_inputs
from napari_ending.core.progress import Progress, track
from napari_ending.core.scanner import Scanner

_SAME_NUCLEUS_UM = 2.0
_MAX_PAIRS = 30_000
_MAP_RIDGE = 0.3
_HEAD_RIDGE = 0.01
_TEMPERATURE = 2.0
"""Softens a head's scores, so that its confident ones are carried over too."""

Prototypes = NDArray[np.float16]


class _Sample(NamedTuple):
    old: Prototypes
    new: Prototypes
    """Of the same nuclei, which no label has reshaped."""
    real: Prototypes
    """Candidates that the labels show to be nuclei."""
    false: Prototypes
    """Candidates that only the new network proposes, where every nucleus is accounted for."""


def carry_over(
    model: Model, before: Scanner, after: Scanner, patches: Sequence[Patch], progress: Progress
) -> Model:
    """`model` on the network of `after`, saying as nearly as it can what it said before."""
    places = {
        (id(patch.lesson), tile): (patch.lesson, tile)
        for patch in patches
        for tile in before.grid(patch.lesson.specimen.slide).tiles(patch.bounds)
    }
    parts, pairs = [], 0
    for lesson, tile in track(places.values(), "Carrying the memory over", progress):
        if pairs < _MAX_PAIRS:
            parts.append(_compare(before, after, lesson, tile))
            pairs += len(parts[-1].old)
    sample = _Sample(*map(np.concatenate, zip(*parts, strict=True)))
    memory = replace(model.memory, prototypes=_mapped(model.memory.prototypes, sample))
    # The memory's nuclei stand in for the laboratories that the user has no slides from.
    sample = sample._replace(
        old=np.concatenate([sample.old, model.memory.prototypes]),
        new=np.concatenate([sample.new, memory.prototypes]),
    )
    return replace(model, network=after.network, heads=_carried(model.heads, sample), memory=memory)


def _compare(before: Scanner, after: Scanner, lesson: Lesson, tile: Tile) -> _Sample:
    old, new = (next(scanner.scan(lesson.specimen, [tile]))[1] for scanner in (before, after))
    in_old, in_new = outlines.pair_up(old.xy, new.xy, _SAME_NUCLEUS_UM / lesson.specimen.slide.mpp)
    nuclei = [label for label in lesson.labels if class_key(label.name) != NOT_A_NUCLEUS]
    redrawn = outlining(nuclei)(new.xy) >= 0
    points = np.reshape([(label.x, label.y) for label in nuclei], (-1, 2))
    real = redrawn | np.isin(np.arange(len(new)), outlines.hit(points, new.xy, new.radii, 0))
    false = lesson.is_fully_labelled(new.xy) & ~real & ~np.isin(np.arange(len(new)), in_new)
    same = ~redrawn[in_new]
    return _Sample(
        old.prototypes[in_old[same]],
        new.prototypes[in_new[same]],
        new.prototypes[real],
        new.prototypes[false],
    )


def _mapped(prototypes: Prototypes, sample: _Sample) -> Prototypes:
    """Ridge regression from old to new, which leaves alone any direction that it cannot see."""
    old, new = (torch.from_numpy(side).float() for side in (sample.old, sample.new))
    ridge = _MAP_RIDGE * torch.eye(old.shape[1])
    forward = torch.linalg.solve(old.T @ old + ridge, old.T @ new + ridge)
    return F.normalize(torch.from_numpy(prototypes).float() @ forward).half().numpy()


def _carried(heads: Heads, sample: _Sample) -> Heads:
    old, new, real, false = (head_inputs(prototypes) / _TEMPERATURE for prototypes in sample)
    clusters = len(heads.first) - len(heads.first_channel) + 1

    def change(row: Tensor, is_background: bool = False) -> Tensor:
        inputs, scores = new, (old @ row).sigmoid()
        if is_background:
            inputs = torch.cat([new, real, false])
            scores = torch.cat([scores, torch.zeros(len(real)), torch.ones(len(false))])
        targets, offsets = (
            torch.stack([1 - scores, scores], 1),
            F.pad(inputs @ row[:, None], (1, 0)),
        )
        return fit_softmax(inputs, targets, torch.ones(len(inputs)), offsets, [1], _HEAD_RIDGE)[1]

    summed = sum_clusters(heads.first.T, clusters).T
    unseen, *others = (change(row, index == BACKGROUND) for index, row in enumerate(summed))
    correction, taught = heads.correction.clone(), heads.taught.clone()
    for row in (*correction, *taught):
        row += change(row)
    first = heads.first + torch.stack([unseen / clusters] * clusters + others)
    return replace(heads, first=first, correction=correction, taught=taught)
