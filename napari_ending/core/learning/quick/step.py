"""The quick step: the network stays frozen, and heads are fitted to the memory's prototypes.

Only heads that the changed labels bear on are fitted again. The others stay frozen, as ENDING's
old heads do.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from napari_ending.core.learning.quick.label_enhancement import TYPICAL_CLICKS, membership
from napari_ending.core.learning.quick.label_features import LabelFeatures
from napari_ending.core.learning.quick.regression import fit_softmax
from napari_ending.core.model.heads import Heads, head_inputs, widened
from napari_ending.core.model.memory import Memory
from napari_ending.core.model.model import Model, Step
from napari_ending.core.nuclei.channels import UNSEEN
from napari_ending.core.nuclei.classes import NucleusClass, channel_by_key, class_key, with_classes
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.progress import Progress, silent, track

# Weights are in labels: the whole tissue sample counts for as much as this many of them.
_TEACHING = {"tissue": 500.0, "step_one": 30.0, "ridge": 0.25}
_CORRECTING = {"tissue": 30.0, "step_one": 30.0, "ridge": 0.1}


class _Settled(NamedTuple):
    targets: Tensor
    """For each nucleus of the memory's tissue. A row is all zeros where nothing is settled."""
    channels: set[int]
    """Those being taught."""


def quick_step(
    model: Model,
    label_features: LabelFeatures,
    *,
    withdrawn: Collection[int] = (),
    new_classes: Sequence[NucleusClass] = (),
    progress: Progress = silent,
) -> Model:
    """A model that also knows `evidence`, and no longer the labels whose ids are `withdrawn`.

    A class that the model lacks is added, with its colour from `new_classes` if it is there.
    """
    names = [label.name for label in label_features.labels]
    used = set(map(class_key, set(names))) - set(channel_by_key(model.classes))
    chosen = [c for c in new_classes if class_key(c.name) in used]
    classes = with_classes([*model.classes, *chosen], names)
    channels = channel_by_key(classes)
    labelled = Memory.of(
        label_features.labelled.prototypes,
        [label.source for label in label_features.labels],
        [channels[class_key(name)] for name in names],
        [label.id for label in label_features.labels],
    )
    memory = model.memory.without(withdrawn).updated(labelled, label_features.tissue)
    if not len(memory.labelled) and not len(model.memory.labelled):
        raise EndingError("There are no labels to learn from.")

    added = len(classes) - len(model.classes)
    heads = replace(model.heads, correction=F.pad(model.heads.correction, (0, 0, 0, added)))
    settled = _settled(heads, memory, label_features, channels)
    heads = refit(heads, model.memory, memory, progress, settled)
    step = Step(kind="quick step", summary=_summary(model, classes, memory))
    return model.after(step, heads=heads, classes=classes, memory=memory)


def _settled(
    heads: Heads, memory: Memory, label_features: LabelFeatures, channels: dict[str, int]
) -> _Settled | None:
    """In a fully labelled region, a nucleus without a label is of no class that is being taught.

    It keeps its pseudo-label among the others.
    """
    if not label_features.settled:
        return None
    names = [label.name for label in label_features.labels]
    known = label_features.settled | dict(zip(label_features.keys.tolist(), names, strict=True))
    targets = heads.probabilities(memory.tissue.prototypes)
    labelled = {channels[class_key(name)] for name in set(names)}
    targets[:, sorted(labelled)] = 0
    targets[:, UNSEEN] += 1 - targets.sum(1)
    for row, key in zip(targets, memory.tissue.keys.tolist(), strict=True):
        if key not in label_features.settled:
            row.zero_()
        elif name := known[key]:
            row.zero_()[channels[class_key(name)]] = 1
    return _Settled(targets, labelled)


def refit(
    heads: Heads,
    before: Memory,
    memory: Memory,
    progress: Progress = silent,
    settled: _Settled | None = None,
) -> Heads:
    """Bring `heads`, which were fitted to `before`, into line with `memory`."""
    added, removed = _only_in(memory, before), _only_in(before, memory)
    named = {*added.channel.tolist(), *removed.channel.tolist()}
    first = set(heads.first_channel.tolist())
    if settled:
        named |= settled.channels - first
    if named & first:
        heads = replace(heads, correction=_fit_corrections(heads, memory))
    taught = (set(range(heads.channels)) - first) | set(heads.taught_channel.tolist())
    # A new label bears on its own class, and on any that would claim its nucleus. One that has
    # gone may have shaped any head.
    claims = heads.probabilities(added.prototypes) > 0.25
    corrections = torch.from_numpy(np.isin(added.channel, list(first)))
    renewable = taught & {*memory.labelled.channel.tolist()}
    claiming = {c for c in renewable if claims[:, c].any()}
    corrected = {c for c in claiming if claims[corrections, c].any()}
    changed = taught if len(removed) else (taught & named) | corrected
    return _fit_taught(heads, memory, changed, claiming - changed, settled, progress)


def _only_in(one: Memory, other: Memory) -> Memory:
    here, there = (m.keys + m.channel.astype(np.uint64) for m in (one.labelled, other.labelled))
    return one.labelled[~np.isin(here, there)]


def _fit_corrections(heads: Heads, memory: Memory) -> Tensor:
    """Labels of base training's classes pull against its pseudo-labels on all the other nuclei."""
    labelled = memory.labelled[np.isin(memory.labelled.channel, heads.first_channel)]
    if not len(labelled):
        return torch.zeros_like(heads.correction)
    inputs, weight = _stack(torch.ones(len(labelled)), labelled, memory, _CORRECTING)
    offsets = heads.first_logits(inputs)
    targets = offsets.softmax(1)
    targets[: len(labelled)] = F.one_hot(torch.from_numpy(labelled.channel), heads.channels)
    free = heads.first_channel.unique().tolist()
    return fit_softmax(inputs, targets, weight, offsets, free, _CORRECTING["ridge"])


def _fit_taught(
    heads: Heads,
    memory: Memory,
    changed: set[int],
    neighbours: set[int],
    settled: _Settled | None,
    progress: Progress,
) -> Heads:
    """Replace the heads of these channels. A class with no labels left has no head.

    `neighbours` only give way to another taught class, so they keep their own pseudo-labels.
    """
    stale, called = sorted(changed | neighbours), heads.call(widened(memory.tissue.prototypes))
    keep = ~torch.isin(heads.taught_channel, torch.tensor(stale, dtype=torch.long))
    heads = replace(heads, taught=heads.taught[keep], taught_channel=heads.taught_channel[keep])
    labelled = memory.labelled
    counts = Counter(labelled.channel.tolist())
    fresh = [channel for channel in stale if counts[channel]]
    if not fresh:
        return heads

    # Beyond the first few, a class's labels count for less, or many clicks would outvote the
    # tissue about how common the class is.
    label_weight = torch.tensor([TYPICAL_CLICKS / counts[c] for c in labelled.channel.tolist()])
    inputs, weight = _stack(label_weight.sqrt().clamp(max=1), labelled, memory, _TEACHING)
    tissue = slice(len(labelled), len(labelled) + len(memory.tissue))
    frozen = F.pad(inputs @ heads.taught.T, (1, 0)).logsumexp(1)

    # Column 0 stands for all the frozen heads together: the previous model's pseudo-label.
    targets = torch.zeros(len(inputs), 1 + len(fresh))
    for column, channel in enumerate(track(fresh, "Learning", progress), 1):
        targets[: len(labelled), column] = torch.from_numpy(labelled.channel == channel)
        if channel in neighbours:
            targets[tissue, column] = torch.from_numpy(called == channel)
        elif len(memory.tissue):
            targets[tissue, column] = membership(heads, labelled, channel, inputs[tissue])
    if settled:
        known = settled.targets.any(1)
        targets[tissue][known, 1:], weight[tissue][known] = settled.targets[known][:, fresh], 1
    targets /= targets.sum(1, keepdim=True).clamp(min=1)
    targets[:, 0] = 1 - targets.sum(1)

    offsets = F.pad(frozen[:, None], (0, len(fresh)))
    free = list(range(1, 1 + len(fresh)))
    rows = fit_softmax(inputs, targets, weight, offsets, free, _TEACHING["ridge"])
    return replace(
        heads,
        taught=torch.cat([heads.taught, rows[1:]]),
        taught_channel=torch.cat([heads.taught_channel, torch.tensor(fresh)]),
    )


def _stack(
    label_weight: Tensor, labelled: Memory, memory: Memory, totals: dict[str, float]
) -> tuple[Tensor, Tensor]:
    """Head inputs and weights for labels, then tissue, then base training's nuclei."""
    tissue, old = memory.tissue, memory.base
    # Base training's unseen nuclei may well be of the class that is being taught.
    old = old[old.channel != UNSEEN]
    unlabelled = torch.from_numpy(~np.isin(tissue.keys, memory.labelled.keys))
    weights = [
        label_weight,
        unlabelled * (totals["tissue"] / max(len(tissue), totals["tissue"])),
        torch.full((len(old),), totals["step_one"] / max(len(old), 1)),
    ]
    return head_inputs(Memory.joined([labelled, tissue, old]).prototypes), torch.cat(weights)


def _summary(model: Model, classes: Sequence[NucleusClass], memory: Memory) -> str:
    added = ", ".join(c.name for c in classes[len(model.classes) :])
    count = len(memory.labelled)
    return (
        f"{f'Added {added}' if added else 'Corrected'} ({count:,} label{'s' * (count != 1)} in all)"
    )
