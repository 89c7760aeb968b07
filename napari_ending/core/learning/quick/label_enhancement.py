"""Label enhancement: targets for the nuclei that nobody labelled.

ENDING gives them the previous model's pseudo-labels. Without that, a head taught in a new
laboratory learns the laboratory. But the pseudo-labels are wrong for every unlabelled member of
the new class, which may be one nucleus in a thousand or half the tissue. So each new class first
estimates which unlabelled nuclei are its own, and only the rest keep their pseudo-label.

The estimate is positive-unlabelled learning. A rough head ranks clicks above tissue. If a share R
of the clicks and a share Q of the tissue score above some level, the class is at most Q / R of the
tissue. With that prevalence π, the cut is the level with the best expected F1, 2πR / (π + Q).
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_ending.core.learning.quick.regression import fit_sigmoid
from napari_ending.core.model.heads import Heads, head_inputs
from napari_ending.core.model.memory import Memory
from napari_ending.core.nuclei.labels import Source

TYPICAL_CLICKS = 20

_RIDGE = 0.8
_ORIGIN_WEIGHT = 1.5
_ORIGIN_PRIOR = 3.0
"""As if this many more clicks had been spread evenly over the tissue."""
_OTHER_LABEL_WEIGHT = 0.5
_RECALL_LEVELS = torch.tensor([0.35, 0.5, 0.65])
_PREVALENCE_POWER = 1.3
"""Q / R counts look-alikes too, and they outnumber the class more as it gets rarer."""
_HALF_THE_TISSUE_CLICKS = 8
"""A class with fewer clicks is held to less, since a handful cannot show that it is common."""
_MOST_CALLED = 1.5
"""In prevalences. Beyond this, a class that is hard to tell apart gains little and costs much."""
_SHARPNESS = 5.0
_ANSWER_SLOPE = 1.5
"""Log odds for each unit of the rough head's score, near the cut."""


def membership(heads: Heads, labelled: Memory, channel: int, tissue: Tensor) -> Tensor:
    """For each row of `tissue` (head inputs), how surely it belongs to `channel`, from 0 to 1."""
    own = torch.from_numpy(labelled.channel == channel)
    clicks = int(own.sum())
    truth = F.pad(own.float(), (0, len(tissue)))
    weight = F.pad(torch.where(own, 1, _OTHER_LABEL_WEIGHT), (0, len(tissue)), value=0)
    weight[len(own) :] = clicks / len(tissue)
    inputs = torch.cat([head_inputs(labelled.prototypes), tissue])
    ridge = _RIDGE * (clicks / TYPICAL_CLICKS) ** 0.5
    head, left_out = fit_sigmoid(inputs, truth, weight, ridge)

    by_origin = _origin_log_odds(heads.first_logits(inputs).softmax(1), truth, len(own))
    left_out = (left_out + _ORIGIN_WEIGHT * by_origin)[: len(own)]
    scores = tissue @ head + _ORIGIN_WEIGHT * by_origin[len(own) :]
    ranked = scores.sort(descending=True).values
    asked = torch.from_numpy(labelled.source == Source.ANSWER)
    fair = own & ~asked if (own & ~asked).sum() >= 3 else own
    cut = _cut_from_clicks(left_out[fair], ranked)
    if asked.any():
        cut = _cut_from_answers(left_out[asked], own[asked].float(), ranked, cut)
    most = 0.95 * clicks**2 / (clicks**2 + _HALF_THE_TISSUE_CLICKS**2)
    cut = cut.maximum(ranked[int(most * len(ranked))])
    return (_SHARPNESS * (scores - cut)).sigmoid()


def _origin_log_odds(origin: Tensor, is_click: Tensor, labels: int) -> Tensor:
    """How much more often clicks than tissue come from each row's old class, itself left out.

    A new class usually comes out of one old class, or out of the unseen head. Nuclei that the
    previous model puts elsewhere are then unlikely to belong to it.
    """
    in_tissue = origin[labels:].mean(0) + 1e-3
    others = is_click @ origin - is_click[:, None] * origin + _ORIGIN_PRIOR * in_tissue
    ratio = others / others.sum(1, keepdim=True) / in_tissue
    return (origin * ratio).sum(1).log()


def _cut_from_clicks(clicks: Tensor, ranked: Tensor) -> Tensor:
    # Medians throughout, so that a few wrong clicks move nothing.
    middle = clicks.quantile(0.5)
    spread = 1.48 * (clicks - middle).abs().quantile(0.5)
    normal = middle + spread * torch.special.ndtri(1 - _RECALL_LEVELS)
    levels = (normal + clicks.quantile(1 - _RECALL_LEVELS)) / 2
    above = ((ranked[:, None] > levels).sum(0) + 1) / len(ranked)
    prevalence = (above / _RECALL_LEVELS).log().mean().exp().clamp(max=0.9) ** _PREVALENCE_POWER
    recall = ((clicks[:, None] - ranked) / (0.3 * spread + 0.05)).sigmoid().mean(0)
    most = ranked[int(min(_MOST_CALLED * prevalence, 0.99) * len(ranked))]
    return _best_f1(ranked, recall * prevalence, prevalence).maximum(most)


def _cut_from_answers(answers: Tensor, truth: Tensor, ranked: Tensor, cut: Tensor) -> Tensor:
    """Questions are chosen without knowing their answers, so they show the odds at each score."""
    even_odds = cut + torch.linspace(-4, 4, 161)
    logits = _ANSWER_SLOPE * (answers - even_odds[:, None])
    misfit = F.binary_cross_entropy_with_logits(logits, truth.expand_as(logits), reduction="none")
    best = even_odds[(misfit.sum(1) + (even_odds - cut - 0.4) ** 2).argmin()]
    found = (_ANSWER_SLOPE * (ranked - best)).sigmoid().cumsum(0) / len(ranked)
    trust = len(answers) / (len(answers) + TYPICAL_CLICKS)
    return torch.lerp(cut, _best_f1(ranked, found, found[-1]), trust)


def _best_f1(ranked: Tensor, found: Tensor, prevalence: Tensor) -> Tensor:
    """`found` is the share of the tissue that is of the class and ranks at least this high."""
    called = torch.arange(1, len(ranked) + 1) / len(ranked)
    return ranked[(found / (prevalence + called)).argmax()]
