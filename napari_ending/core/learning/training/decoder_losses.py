"""The proposal decoder's losses, on its centre, foreground and offset maps."""

from torch import Tensor
from torch.nn import functional as F

from napari_ending.core.learning.training.targets import Targets
from napari_ending.core.network.proposal_decoder import ProposalMaps

_CENTRE, _FOREGROUND, _OFFSET = 8.0, 3.0, 0.3
_HELD_OFFSETS = 10.0
"""Offsets decide the votes, and so which faint nuclei are found at all."""
_bce = F.binary_cross_entropy_with_logits


def decoder_losses(maps: ProposalMaps, targets: Targets) -> dict[str, Tensor]:
    known = targets.foreground_weight
    inside, truth = maps.foreground.sigmoid() * known, targets.foreground * known
    overlap = (2 * (inside * targets.foreground).sum() + 1) / (inside.sum() + truth.sum() + 1)
    return {
        "centre": _CENTRE * _bce(maps.centre, targets.centre, targets.centre_weight),
        "foreground": _FOREGROUND * _bce(maps.foreground, targets.foreground, known) + 1 - overlap,
        "offset": _offset_loss(maps.offset, targets.offset, targets.offset_weight),
    }


def decoder_distillation(maps: ProposalMaps, teacher: ProposalMaps, weight: Tensor) -> Tensor:
    """The same terms with the teacher's maps as targets. It is least where the two agree."""
    inside = teacher.foreground.sigmoid()
    centre = _CENTRE * _bce(maps.centre, teacher.centre.sigmoid(), weight)
    foreground = _FOREGROUND * _bce(maps.foreground, inside, weight)
    offset = _offset_loss(maps.offset, teacher.offset, weight * inside)
    return centre + foreground + _HELD_OFFSETS * offset


def decoder_disagreement(one: ProposalMaps, other: ProposalMaps) -> Tensor:
    """The same terms between two views of the same places. Each is the other's target."""
    centre = _CENTRE * disagreement(one.centre, other.centre).mean()
    foreground = _FOREGROUND * disagreement(one.foreground, other.foreground).mean()
    inside = one.foreground.minimum(other.foreground).sigmoid().detach()
    return centre + foreground + _offset_loss(one.offset, other.offset, inside)


def disagreement(logits: Tensor, other: Tensor) -> Tensor:
    """The mean of the two Kullback-Leibler divergences between two sigmoids."""
    return (logits.sigmoid() - other.sigmoid()) * (logits - other) / 2


def _offset_loss(offset: Tensor, truth: Tensor, weight: Tensor) -> Tensor:
    miss = F.smooth_l1_loss(offset, truth, beta=0.5, reduction="none")
    return _OFFSET * (miss * weight).sum() / (weight.sum() + 1)
