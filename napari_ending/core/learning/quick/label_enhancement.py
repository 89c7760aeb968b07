"""Label enhancement: pseudo-labels for the nuclei that nobody labelled.

ENDING gives them the previous model's. Without that, a head taught in a new laboratory learns the
laboratory. But those are wrong for every unlabelled member of the new class, which may be one
nucleus in a thousand or half the tissue. So a rough head first ranks unlabelled nuclei by their
likeness to the class's labels. Those that rank low count against it, and the rest are left out.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_ending.core.learning.quick.regression import fit_sigmoid
from napari_ending.core.learning.quick.settings import TYPICAL_CLICKS, Settings


class Scores(NamedTuple):
    """A rough head's logits."""

    labels: Tensor
    """Each as if it had been left out of the fit."""
    tissue: Tensor
    bank: Tensor


def rank(labels: Tensor, tissue: Tensor, bank: Tensor, settings: Settings) -> Scores:
    """Score input vectors by what tells one class's labels from the tissue and the bank."""
    growth = (len(labels) / TYPICAL_CLICKS) ** 0.5
    inputs, sizes = torch.cat([labels, tissue, bank]), [len(labels), len(tissue), len(bank)]
    weights = [1, *(TYPICAL_CLICKS * growth / max(size, 1) for size in sizes[1:])]
    weight = torch.tensor(weights).repeat_interleave(torch.tensor(sizes))
    truth = F.pad(torch.ones(len(labels)), (0, len(tissue) + len(bank)))
    fit = fit_sigmoid(inputs, truth, weight, settings.ranking_ridge * growth**0.5)
    return Scores(fit.left_out_of_positives(labels), tissue @ fit.head, bank @ fit.head)


def outsiders(
    scores: Scores, images: Tensor, ruled_out: Tensor, is_subtype: bool, settings: Settings
) -> tuple[Tensor, Tensor]:
    """Which nuclei of the tissue, and of the bank, are taken to be outside the class.

    If a share R of the labels and a share Q of the tissue score above the class's edge, the class
    is at most Q / R of the tissue. The commoner it is, the more of its members lie below that
    edge, so the lower a nucleus must score to count against it. `images` has each label's image.
    """
    edge = scores.labels.quantile(settings.edge_quantile)
    open_tissue = scores.tissue[~ruled_out]
    prior = settings.subtype_prior if is_subtype else settings.prior
    above = int((open_tissue > edge).sum()) / (len(open_tissue) + prior)
    most = min(1.0, (len(scores.labels) / settings.enough_clicks) ** 2)
    share = min(most, settings.largest_share, above / (1 - settings.edge_quantile))
    fall = settings.common_fall * share
    # One tile may hold nothing but the class, so the bank gives way only within a parent.
    bank_fall = fall * share if is_subtype else 0.0
    # Labels from one image are more alike than their class is, so its members elsewhere rank low.
    label_shares = images.unique(return_counts=True)[1] / len(images)
    bank_fall = max(bank_fall, most * settings.one_image_gap * float(label_shares.square().sum()))

    def below(logits: Tensor, level: Tensor) -> Tensor:
        place = logits.argsort(descending=True, stable=True).argsort()
        return (logits < level) | (place >= most * len(logits))

    return below(scores.tissue, edge - fall - settings.gap), below(scores.bank, edge - bank_fall)
