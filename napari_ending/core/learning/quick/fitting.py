"""The second half of a quick step: heads that are a function of the memory and nothing else.

1. Whiten, so that every way in which nuclei differ counts for something.
2. Correct the base classes by their labels.
3. Teach each new class, from its labels and from pseudo-labels on the tissue and the bank.
4. Teach each class's subtypes in the same way, among that class's nuclei alone.

Each of the last three ends by making its labels stick.
"""

import itertools
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from napari_ending.core.learning.quick.label_enhancement import outsiders, rank
from napari_ending.core.learning.quick.regression import fit_sigmoid, fit_softmax
from napari_ending.core.learning.quick.settings import DEFAULTS, TYPICAL_CLICKS, Settings
from napari_ending.core.learning.quick.sticking import stick
from napari_ending.core.learning.quick.whitening import whitened
from napari_ending.core.model.head_inputs import Inputs
from napari_ending.core.model.heads import Heads, correctable_logits, in_turns
from napari_ending.core.model.memory import TISSUE_SAMPLE
from napari_ending.core.model.model import Model
from napari_ending.core.nuclei.channels import UNKNOWN, UNSEEN
from napari_ending.core.nuclei.class_tree import NO_PARENT
from napari_ending.core.runtime.progress import Progress, silent, track

_CORRECTION_SWEEPS = 3


class _Unlabelled(NamedTuple):
    """The nuclei that a head is fitted against."""

    tissue: Inputs
    ruled_out: Tensor
    """(tissue, channels): whether a fully labelled region says that it is not of that class."""
    bank: Inputs


def fit_heads(model: Model, progress: Progress = silent, settings: Settings = DEFAULTS) -> Heads:
    """Heads for the classes and the memory of `model`. Only its base heads are kept."""
    memory = model.memory
    heads = Heads.untaught(model.heads.first, model.heads.first_channel, len(model.channels))
    if not memory.is_label.any():
        return heads
    heads = whitened(heads, model.reference, settings)
    labels, unlabelled = heads.inputs(memory.labelled), _unlabelled(heads, model)
    # A subtype's label is also a label of its parent. A parent's says nothing about its subtypes.
    top, *lower = _paths(model)[memory.labelled.channel].T

    is_base = torch.isin(top, heads.first_channel)
    if is_base.any():
        heads = _corrected(heads, labels[is_base], top[is_base], unlabelled, settings)
    if not is_base.all():
        heads = _taught(
            heads,
            NO_PARENT,
            labels,
            top.masked_fill(is_base, UNKNOWN),
            unlabelled,
            progress,
            settings,
        )
    for parents, children in itertools.pairwise([top, *lower]):
        for parent in parents[children != UNKNOWN].unique().tolist():
            own = (parents == parent) & (children != UNKNOWN)
            within = _called(heads, parent, unlabelled)
            heads = _taught(heads, parent, labels[own], children[own], within, progress, settings)
    return heads


def _paths(model: Model) -> Tensor:
    """(channels, depth): each class's ancestors and then itself, followed by `UNKNOWN`."""
    paths = torch.full((len(model.channels), int(model.tree.depth.max()) + 1), UNKNOWN)
    for channel, path in enumerate(paths):
        lineage = model.tree.lineage(channel)
        # A base class is called at the top level, whatever it has been renamed.
        start = max((i for i, c in enumerate(lineage) if c in model.heads.first_channel), default=0)
        path[: len(lineage) - start] = torch.tensor(lineage[start:])
    return paths


def _unlabelled(heads: Heads, model: Model) -> _Unlabelled:
    tissue, bank = model.memory.unlabelled, heads.inputs(model.reference.bank)
    ruled_out = np.stack([tissue.ruled_out_of(c) for c in range(heads.channels)], 1)
    # What the base heads cannot name is of no old class, and may be of the one being taught.
    is_named = torch.from_numpy(heads.classify(bank).channel != UNSEEN)
    return _Unlabelled(heads.inputs(tissue), torch.from_numpy(ruled_out), bank[is_named])


def _called(heads: Heads, channel: int, nuclei: _Unlabelled) -> _Unlabelled:
    in_tissue = torch.from_numpy(heads.classify(nuclei.tissue).channel == channel)
    in_bank = torch.from_numpy(heads.classify(nuclei.bank).channel == channel)
    return _Unlabelled(nuclei.tissue[in_tissue], nuclei.ruled_out[in_tissue], nuclei.bank[in_bank])


def _corrected(
    heads: Heads, labels: Inputs, channel: Tensor, others: _Unlabelled, settings: Settings
) -> Heads:
    """Labels of base classes pull against the base heads' own opinion of the other nuclei."""
    of_labels, of_tissue, of_bank = map(correctable_logits, (labels, others.tissue, others.bank))
    targets = [
        F.one_hot(channel, heads.channels),
        of_tissue.masked_fill(others.ruled_out, -torch.inf).softmax(1),
        of_bank.softmax(1),
    ]
    weights = [
        torch.ones(len(labels)),
        torch.full((len(of_tissue),), settings.each(settings.anchor_weight, len(of_tissue))),
        torch.full((len(of_bank),), settings.each(settings.anchor_weight, len(of_bank))),
    ]
    correction = fit_softmax(
        (labels + others.tissue + others.bank).vectors,
        torch.cat(targets),
        torch.cat(weights),
        torch.cat([of_labels, of_tissue, of_bank]),
        heads.first_channel.unique().tolist(),
        settings.correction_ridge,
        _CORRECTION_SWEEPS,
    )
    known, allowed = _to_obey(
        labels, channel, others.tissue, others.ruled_out & of_tissue.isfinite()
    )
    logits = correctable_logits(known) + known.vectors @ correction.T
    anchors, pushes = stick(known.look, logits, allowed, settings.margin)
    return replace(heads, correction=correction, anchors=anchors, pushes=pushes)


def _taught(
    heads: Heads,
    parent: int,
    labels: Inputs,
    channel: Tensor,
    others: _Unlabelled,
    progress: Progress,
    settings: Settings,
) -> Heads:
    """`heads`, with one more for each class in `channel`. A label of none of them has `UNKNOWN`."""
    classes = channel[channel != UNKNOWN].unique()
    rows = torch.stack(
        [
            _head(
                labels.vectors[channel == c],
                labels.vectors[channel != c],
                others,
                c,
                parent != NO_PARENT,
                settings,
            )
            for c in track(classes.tolist(), "Learning", progress)
        ]
    )
    # The rarest has the first turn, or a common class would swallow one that lies within it.
    order = (others.tissue.vectors @ rows.T).sigmoid().sum(0).argsort(stable=True)
    classes, rows, turns = classes[order], rows[order], torch.arange(len(classes))

    column = ((channel[:, None] == classes) * (turns + 1)).sum(1)
    known, allowed = _to_obey(
        labels, column, others.tissue, F.pad(others.ruled_out[:, classes], (1, 0))
    )
    anchors, pushes = stick(
        known.look, in_turns(known.vectors @ rows.T, turns), allowed, settings.margin
    )
    return replace(
        heads,
        taught=torch.cat([heads.taught, rows]),
        taught_channel=torch.cat([heads.taught_channel, classes]),
        taught_parent=torch.cat([heads.taught_parent, torch.full_like(classes, parent)]),
        taught_turn=torch.cat([heads.taught_turn, turns]),
        anchors=torch.cat([heads.anchors, anchors]),
        pushes=torch.block_diag(heads.pushes, pushes[:, 1:] - pushes[:, :1]),
    )


def _head(
    own: Tensor,
    rivals: Tensor,
    others: _Unlabelled,
    channel: int,
    is_subtype: bool,
    settings: Settings,
) -> Tensor:
    """One class's head, from the input vectors of its `own` labels and of other classes'."""
    tissue, bank, ruled_out = (
        others.tissue.vectors,
        others.bank.vectors,
        others.ruled_out[:, channel],
    )
    scores = rank(own, tissue, bank, settings)
    in_tissue, in_bank = outsiders(scores, ruled_out, is_subtype, settings)

    label = settings.label_weight / (len(own) * TYPICAL_CLICKS) ** 0.5
    nucleus = settings.each(settings.tissue_weight, len(tissue))
    # Corrections are the hardest cases. At full weight they would drag the head, so each counts as
    # one nucleus of tissue here, and the local term obeys them.
    rival = min(label, settings.tissue_weight / max(TISSUE_SAMPLE, len(rivals)))
    weight = torch.cat(
        [
            torch.full((len(own),), label),
            torch.full((len(rivals),), rival),
            torch.where(ruled_out, max(label, nucleus), nucleus * in_tissue),
            settings.each(settings.bank_weight, len(bank)) * in_bank,
        ]
    )
    inputs, weight = torch.cat([own, rivals, tissue, bank])[weight > 0], weight[weight > 0]
    truth = F.pad(torch.ones(len(own)), (0, len(inputs) - len(own)))
    return fit_sigmoid(inputs, truth, weight, settings.ridge).head


def _to_obey(
    labels: Inputs, column: Tensor, tissue: Inputs, ruled_out: Tensor
) -> tuple[Inputs, Tensor]:
    """The labels and then the tissue that regions speak for, with the columns that each allows."""
    is_spoken_for = ruled_out.any(1)
    allowed = [F.one_hot(column, ruled_out.shape[1]).bool(), ~ruled_out[is_spoken_for]]
    return labels + tissue[is_spoken_for], torch.cat(allowed)
