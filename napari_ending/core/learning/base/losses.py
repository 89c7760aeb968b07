"""Base training's class loss: L = BCE(dense) + BCE(proposal) + L_c."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from napari_ending.core.learning.base.batches import Batch
from napari_ending.core.learning.base.consistency import identity_loss, same_nuclei
from napari_ending.core.learning.base.contrastive import contrastive_loss
from napari_ending.core.learning.base.recipe import Schedule
from napari_ending.core.learning.training.decoder_losses import disagreement
from napari_ending.core.network.backbone import Features
from napari_ending.core.network.network import Network
from napari_ending.core.network.unseen_clusters import sum_clusters
from napari_ending.core.nuclei.channels import BACKGROUND, UNKNOWN


def class_losses(
    network: Network, heads: nn.Module, features: Features, batch: Batch, schedule: Schedule
) -> dict[str, Tensor]:
    nuclei, pixels = len(batch.nucleus_channel), len(batch.pixel_channel)
    if min(nuclei, pixels) < 2:  # Batch normalisation needs two.
        return {}
    pooled = zip(
        network.pool(features, batch.nuclei), network.pool(features, batch.pixels), strict=True
    )
    p_out = network.p_out(Features(*map(torch.cat, pooled)))
    clusters = network.config.unseen_clusters
    proposal = heads(p_out[:nuclei])
    logits = sum_clusters(proposal, clusters)
    dense = network.dense_head[-1](network.dense_features(p_out[nuclei:]))
    losses = {
        "proposal": 0.5 * class_bce(logits, batch.nucleus_channel),
        "dense": 0.2 * class_bce(sum_clusters(dense, clusters), batch.pixel_channel),
        "contrastive": 0.1 * contrastive_loss(proposal[:, :clusters]),
    }
    first, second = same_nuclei(batch)
    if len(first):
        between_views = disagreement(logits[first], logits[second]).sum(1).mean()
        losses["class consistency"] = 0.5 * schedule.consistency * between_views
        losses["identity"] = schedule.identity * identity_loss(p_out[first], p_out[second])
    return losses


def class_bce(logits: Tensor, channel: Tensor, weight: Tensor | None = None) -> Tensor:
    """Summed over channels. A nucleus of unknown class teaches only that it is not background."""
    channels = torch.arange(logits.shape[1], device=logits.device)
    truth = (channel[:, None] == channels).float()
    known = (channel[:, None] != UNKNOWN) | (channels == BACKGROUND)
    counted = known.float() if weight is None else known * weight[:, None]
    return F.binary_cross_entropy_with_logits(logits, truth, counted) * len(channels)
