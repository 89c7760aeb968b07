"""Compatibility-inspired distillation, as InSeg's figure draws it.

With r the teacher's probabilities and p the student's, L = -mean Σ_c q_c log p_c, where

    backward, on a pixel of no new class:   q = r
    forward, on a pixel of new class k:     q_k = r_background + r_unknown, and q_c = r_c if old

SampledPixels labelled unknown are in neither set.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_ending.core.learning.deep.pixels import SampledPixels
from napari_ending.core.nuclei.channels import FIRST_CLASS, UNSEEN


def compatibility_distillation(pixels: SampledPixels) -> Tensor:
    q = torch.where(pixels.of_new_class[:, None], forward_targets(pixels), pixels.teacher)
    loss = F.cross_entropy(pixels.logits, q, reduction="none")
    return (loss * (pixels.target != UNSEEN)).mean()


def forward_targets(pixels: SampledPixels) -> Tensor:
    """The teacher's output, with its background and unknown entries given to the true class."""
    moved = pixels.teacher[:, :FIRST_CLASS].sum(1, keepdim=True)
    old = F.pad(pixels.teacher[:, FIRST_CLASS:], (FIRST_CLASS, 0))
    return old.scatter_add(1, pixels.target.clamp(min=0)[:, None], moved)
