"""The unseen head is K clusters, whose logits come first and are summed into one channel."""

import torch
from torch import Tensor


def sum_clusters(logits: Tensor, clusters: int) -> Tensor:
    """z_u = Σ_j z_j: the K unseen clusters, which come first, become one channel."""
    return torch.cat([logits[:, :clusters].sum(1, keepdim=True), logits[:, clusters:]], 1)


def spread_clusters(rows: Tensor, clusters: int) -> Tensor:
    """From a row of weights for each channel: the unseen row is shared equally among K clusters."""
    return torch.cat([rows[:1].expand(clusters, -1) / clusters, rows[1:]])
