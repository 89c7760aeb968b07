"""Teaching new classes, or the subtypes of one class: a sigmoid head each, and the local term."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_ending.core.learning.quick.label_enhancement import outsiders, rank
from napari_ending.core.learning.quick.regression import fit_sigmoid
from napari_ending.core.learning.quick.settings import TYPICAL_CLICKS, Settings
from napari_ending.core.learning.quick.sticking import stick
from napari_ending.core.learning.quick.unlabelled import Unlabelled, nuclei_to_obey
from napari_ending.core.model.head_inputs import Inputs
from napari_ending.core.model.heads import Heads
from napari_ending.core.model.logits import in_turns
from napari_ending.core.model.memory import TISSUE_SAMPLE
from napari_ending.core.nuclei.channels import UNKNOWN
from napari_ending.core.nuclei.class_tree import NO_PARENT
from napari_ending.core.runtime.progress import Progress, track


class Labels(NamedTuple):
    """The labelled nuclei at one level of the class tree."""

    inputs: Inputs
    channel: Tensor
    """`UNKNOWN` for a label of none of the classes being taught."""
    image: Tensor


def with_taught_heads(
    heads: Heads,
    parent: int,
    labels: Labels,
    others: Unlabelled,
    progress: Progress,
    settings: Settings,
) -> Heads:
    """`heads`, with one more for each class that has `labels`."""
    classes = labels.channel[labels.channel != UNKNOWN].unique()
    learning = track(classes.tolist(), "Learning", progress)
    rows = torch.stack([_head(c, labels, others, parent != NO_PARENT, settings) for c in learning])
    # The rarest has the first turn, or a common class would swallow one that lies within it.
    order = (others.tissue.vectors @ rows.T).sigmoid().sum(0).argsort(stable=True)
    classes, rows, turns = classes[order], rows[order], torch.arange(len(classes))

    column = ((labels.channel[:, None] == classes) * (turns + 1)).sum(1)
    known, allowed = nuclei_to_obey(
        labels.inputs, column, others.tissue, F.pad(others.ruled_out[:, classes], (1, 0))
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
    channel: int, labels: Labels, others: Unlabelled, is_subtype: bool, settings: Settings
) -> Tensor:
    is_own = labels.channel == channel
    others = others.as_if_alone(labels.image[is_own])
    own, rivals = labels.inputs.vectors[is_own], labels.inputs.vectors[~is_own]
    tissue, bank, ruled_out = (
        others.tissue.vectors,
        others.bank.vectors,
        others.ruled_out[:, channel],
    )
    scores = rank(own, tissue, bank, settings)
    in_tissue, in_bank = outsiders(scores, labels.image[is_own], ruled_out, is_subtype, settings)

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
