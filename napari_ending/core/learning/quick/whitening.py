"""Partial whitening, fitted to the reference bank.

A prototype's strongest directions tell the base classes apart. A new class may differ only in weak
ones, which a ridge penalty would ignore. Whitening them fully would raise noise as much as signal.
"""

from dataclasses import replace

import torch

from napari_ending.core.learning.quick.settings import Settings
from napari_ending.core.model.head_inputs import with_context
from napari_ending.core.model.heads import Heads
from napari_ending.core.model.reference import Reference

_LEAST_VARIANCE = 1e-7
"""Directions in which the bank does not vary are dropped, as all context is if it has none."""


def whitened(heads: Heads, reference: Reference, settings: Settings) -> Heads:
    """Untaught `heads`, made to read a nucleus's look."""
    vectors = with_context(reference.bank).double()
    width = vectors.shape[1] // 2
    scale = torch.tensor([1, settings.context_weight]).repeat_interleave(width)
    variance, axes = torch.linalg.eigh((vectors * scale).T.cov())
    count = min(settings.components, int((variance > _LEAST_VARIANCE).sum()))
    variance, axes = variance.flip(0)[:count], axes.flip(1)[:, :count]
    whitening = scale[:, None] * axes / variance**settings.whitening
    inputs = len(variance) + len(heads.first_channel) + 1
    return replace(
        heads,
        centre=vectors.mean(0).float(),
        whitening=whitening.float().contiguous(),
        correction=torch.zeros(heads.channels, inputs),
        taught=torch.empty(0, inputs),
    )
