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
from napari_ending.core.model.heads import Heads
from napari_ending.core.model.logits import correctable_logits

_CORRECTION_SWEEPS = 3
_BARE_LEAD = 0.1


def with_corrections(
    heads: Heads,
    labels: Inputs,
    channel: Tensor,
    is_of_subtype: Tensor,
    others: Unlabelled,
    settings: Settings,
) -> Heads:
    """Labels of base classes pull against the base heads' own opinion of the other nuclei.

    Where they already call a subtype's parent, its label must not draw more nuclei into that class.
    It only has to stay there.
    """
    is_right = torch.from_numpy(heads.classify(labels).channel) == channel
    pulls = ~(is_of_subtype & is_right)
    if not pulls.any():
        return heads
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
    needs_a_lead = F.pad(pulls, (0, len(known) - len(labels)), value=True)
    margin = torch.where(needs_a_lead, settings.margin, _BARE_LEAD)
    anchors, pushes = stick(known.look, logits, allowed, margin)
    return replace(heads, correction=correction, anchors=anchors, pushes=pushes)
