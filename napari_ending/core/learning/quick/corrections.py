"""Correcting the base classes: a linear term on their logits, and then the local term."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_ending.core.learning.quick.regression import fit_softmax
from napari_ending.core.learning.quick.settings import Settings
from napari_ending.core.learning.quick.sticking import stick
from napari_ending.core.learning.quick.unlabelled import Unlabelled, nuclei_to_obey
from napari_ending.core.model.head_inputs import Inputs
from napari_ending.core.model.heads import Heads, correctable_logits

_CORRECTION_SWEEPS = 3


def with_corrections(
    heads: Heads,
    labels: Inputs,
    channel: Tensor,
    pulls: Tensor,
    others: Unlabelled,
    settings: Settings,
) -> Heads:
    """Labels of base classes pull against the base heads' own opinion of the other nuclei.

    One that `pulls` leaves out only has to stay in its class.
    """
    of_labels, of_tissue, of_bank = map(correctable_logits, (labels, others.tissue, others.bank))
    targets = [
        F.one_hot(channel, heads.channels),
        of_tissue.masked_fill(others.ruled_out, -torch.inf).softmax(1),
        of_bank.softmax(1),
    ]
    weights = [
        pulls.float(),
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
    known, allowed = nuclei_to_obey(
        labels, channel, others.tissue, others.ruled_out & of_tissue.isfinite()
    )
    logits = correctable_logits(known) + known.vectors @ correction.T
    head_start = 0.49 * settings.margin * ~pulls  # They are pushed only if they would lose.
    logits[torch.arange(len(labels)), channel] += head_start
    anchors, pushes = stick(known.look, logits, allowed, settings.margin)
    return replace(heads, correction=correction, anchors=anchors, pushes=pushes)
