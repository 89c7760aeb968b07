"""The order of the heads' outputs: unseen, background, then the classes as they were added."""

import torch
from torch import Tensor

UNSEEN = 0
BACKGROUND = 1
FIRST_CLASS = 2
UNKNOWN = -1
"""As a target: a nucleus, of a class that nobody recorded."""


def sum_clusters(logits: Tensor, clusters: int) -> Tensor:
    """z_u = Σ_j z_j: the K unseen clusters, which come first, become one channel."""
    return torch.cat([logits[:, :clusters].sum(1, keepdim=True), logits[:, clusters:]], 1)


def spread_clusters(rows: Tensor, clusters: int) -> Tensor:
    """From a row of weights for each channel: the unseen row is shared equally among K clusters."""
    return torch.cat([rows[:1].expand(clusters, -1) / clusters, rows[1:]])
