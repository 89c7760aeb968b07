"""Base training's class loss: L = BCE(dense) + BCE(proposal) + L_c."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from napari_ending.core.learning.base.contrastive import contrastive_loss
from napari_ending.core.learning.training.targets import Targets
from napari_ending.core.network.backbone import Features
from napari_ending.core.network.network import Network
from napari_ending.core.network.unseen_clusters import sum_clusters
from napari_ending.core.nuclei.channels import BACKGROUND, UNKNOWN


def class_losses(
    network: Network, heads: nn.Module, features: Features, targets: Targets
) -> dict[str, Tensor]:
    nuclei, pixels = len(targets.nucleus_xy), len(targets.pixel_xy)
    if min(nuclei, pixels) < 2:  # Batch normalisation needs two.
        return {}
    pooled = zip(
        network.pool(features, targets.nuclei),
        network.pool(features, targets.pixels),
        strict=True,
    )
    p_out = network.p_out(Features(*map(torch.cat, pooled)))
    clusters = network.config.unseen_clusters
    proposal = heads(p_out[:nuclei])
    dense = network.dense_head[-1](network.dense_features(p_out[nuclei:]))
    return {
        "proposal": 0.5 * class_bce(sum_clusters(proposal, clusters), targets.nucleus_channel),
        "dense": 0.2 * class_bce(sum_clusters(dense, clusters), targets.pixel_channel),
        "contrastive": 0.1 * contrastive_loss(proposal[:, :clusters]),
    }


def class_bce(logits: Tensor, channel: Tensor, weight: Tensor | None = None) -> Tensor:
    """Summed over channels. A nucleus of unknown class teaches only that it is not background."""
    channels = torch.arange(logits.shape[1], device=logits.device)
    truth = (channel[:, None] == channels).float()
    known = (channel[:, None] != UNKNOWN) | (channels == BACKGROUND)
    counted = known.float() if weight is None else known * weight[:, None]
    return F.binary_cross_entropy_with_logits(logits, truth, counted) * len(channels)
