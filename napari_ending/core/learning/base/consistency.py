"""Losses between two views of one place, so that calls hold still under shifts, turns and casts."""

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_ending.core.learning.base.batches import SHIFT_PX, Batch
from napari_ending.core.learning.training import chance
from napari_ending.core.learning.training.decoder_losses import decoder_disagreement
from napari_ending.core.network.masked_mean import Masks, masked_mean
from napari_ending.core.network.proposal_decoder import MAP_STRIDE, ProposalMaps
from napari_ending.core.runtime.devices import upload

_POINTS = 400
_RIVALS = 2048
_TEMPERATURE = 0.2


def map_disagreement(maps: Tensor, batch: Batch) -> Tensor:
    """Of the decoder's maps, at random points that both views hold."""
    pairs, side = len(batch.turn), batch.rgb.shape[-1]
    in_second = upload(
        (chance.uniform(pairs, _POINTS, 2) - 0.5) * (side - 4 * SHIFT_PX), maps.device
    )
    in_first = in_second @ batch.turn.mT + batch.shift[:, None]
    xy = torch.stack([in_first, in_second], 1).view(-1, 1, 2) + side / 2
    crop = torch.arange(len(xy), device=maps.device) // _POINTS
    values = masked_mean(maps, MAP_STRIDE, Masks.evenly(crop, xy))
    first, second = (ProposalMaps.split(v.mT) for v in values.view(pairs, 2, _POINTS, -1).unbind(1))
    return decoder_disagreement(first, second._replace(offset=batch.turn @ second.offset))


def same_nuclei(batch: Batch) -> tuple[Tensor, Tensor]:
    """The rows, in the first view and in the second, of each nucleus that both hold."""
    key, order = ((batch.nuclei.image // 2 << 32) + batch.nucleus_id).sort(stable=True)
    first = (key[1:] == key[:-1]).nonzero()[:, 0]
    return order[first], order[first + 1]


def identity_loss(first: Tensor, second: Tensor) -> Tensor:
    """A nucleus's features must pick out its own in the other view, from among the rest.

    Long training on a few classes would otherwise discard what a later class needs.
    """
    first, second = first[:_RIVALS], second[:_RIVALS]
    mean = first.mean(0)
    similarity = F.normalize(first - mean) @ F.normalize(second - mean).T / _TEMPERATURE
    return F.cross_entropy(similarity, torch.arange(len(first), device=first.device))
