"""Step 1's loss: L = BCE(dense) + BCE(proposal) + L_c, and the proposal decoder's terms."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from napari_ending.core.learning.contrastive import contrastive_loss
from napari_ending.core.learning.step_one.targets import Targets
from napari_ending.core.network.backbone import Features
from napari_ending.core.network.channels import BACKGROUND, UNKNOWN, sum_clusters
from napari_ending.core.network.masked_mean import Masks
from napari_ending.core.network.network import Network
from napari_ending.core.network.proposal_decoder import ProposalMaps


def decoder_losses(maps: ProposalMaps, targets: Targets) -> dict[str, Tensor]:
    bce = F.binary_cross_entropy_with_logits
    known = targets.foreground_weight
    inside, truth = maps.foreground.sigmoid() * known, targets.foreground * known
    overlap = (2 * (inside * targets.foreground).sum() + 1) / (inside.sum() + truth.sum() + 1)
    miss = F.smooth_l1_loss(maps.offset, targets.offset, beta=0.5, reduction="none")
    return {
        "centre": 8 * bce(maps.centre, targets.centre, targets.centre_weight),
        "foreground": 3 * bce(maps.foreground, targets.foreground, known) + 1 - overlap,
        "offset": 0.3 * (miss * targets.offset_weight).sum() / (targets.offset_weight.sum() + 1),
    }


def class_losses(
    network: Network, heads: nn.Module, features: Features, targets: Targets
) -> dict[str, Tensor]:
    nuclei, pixels = len(targets.nucleus_xy), len(targets.pixel_xy)
    if min(nuclei, pixels) < 2:  # Batch normalisation needs two.
        return {}
    pooled = zip(
        network.pool(features, _masks(targets.nucleus_count, targets.nucleus_xy)),
        network.pool(features, _masks(targets.pixel_count, targets.pixel_xy)),
        strict=True,
    )
    p_out = network.p_out(Features(*map(torch.cat, pooled)))
    clusters = network.config.unseen_clusters
    proposal, dense = heads(p_out[:nuclei]), network.dense_logits(p_out[nuclei:])
    return {
        "proposal": 0.5 * class_bce(sum_clusters(proposal, clusters), targets.nucleus_channel),
        "dense": 0.2 * class_bce(sum_clusters(dense, clusters), targets.pixel_channel),
        "contrastive": 0.1 * contrastive_loss(proposal[:, :clusters]),
    }


def _masks(counts: Tensor, xy: Tensor) -> Masks:
    return Masks.evenly(torch.repeat_interleave(counts), xy)


def class_bce(logits: Tensor, channel: Tensor, weight: Tensor | None = None) -> Tensor:
    """Summed over channels. A nucleus of unknown class teaches only that it is not background."""
    channels = torch.arange(logits.shape[1], device=logits.device)
    truth = (channel[:, None] == channels).float()
    known = (channel[:, None] != UNKNOWN) | (channels == BACKGROUND)
    counted = known.float() if weight is None else known * weight[:, None]
    return F.binary_cross_entropy_with_logits(logits, truth, counted) * len(channels)
