"""ENDING's contrastive loss, which makes the K unseen clusters differ from one another.

    L_c = -(1/K) Σ_j log( exp(o_j · o_j) / Σ_m exp(o_j · o_m) )

o_j holds cluster j's logits over the proposals, at unit length. As in MicroSeg, no gradient
passes through the second factor.
"""

import torch
from torch import Tensor
from torch.nn import functional as F


def contrastive_loss(cluster_logits: Tensor) -> Tensor:
    """`cluster_logits` is (proposals, K)."""
    o = F.normalize(cluster_logits.T, dim=1)
    return F.cross_entropy(o @ o.detach().T, torch.arange(len(o), device=o.device))
