"""From all that is known of a nucleus to its prototype: a short vector of unit length.

Principal components keep the few-click accuracy of the full vector at 40% of its size,
and a slide's cache holds one prototype for every nucleus.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Parts[T](NamedTuple):
    """The three sources of a prototype."""

    p_out: T
    measurements: T
    strength: T


_VARIANCE_SHARE = Parts(p_out=1.0, measurements=0.7, strength=0.1)


class Projection(nn.Module):
    """Standardises the parts, and keeps their principal components."""

    mean: Tensor
    scale: Tensor
    components: Tensor

    def __init__(self, widths: Parts[int], outputs: int) -> None:
        super().__init__()
        self._widths = widths
        self.register_buffer("mean", torch.zeros(sum(widths)))
        self.register_buffer("scale", torch.ones(sum(widths)))
        self.register_buffer("components", torch.zeros(sum(widths), outputs))

    def forward(self, joined: Tensor) -> Tensor:
        """`joined` holds `Parts` side by side, one row for each nucleus."""
        return F.normalize((joined - self.mean) * self.scale @ self.components).half()

    def fit(self, joined: Tensor) -> None:
        shares = [
            torch.full((width,), share / width)
            for width, share in zip(self._widths, _VARIANCE_SHARE, strict=True)
        ]
        self.mean = joined.mean(0)
        self.scale = torch.cat(shares).sqrt() / (joined.std(0) + 1e-3)
        scaled = (joined - self.mean) * self.scale
        strongest = torch.linalg.eigh(scaled.T @ scaled).eigenvectors.flip(1)
        outputs = self.components.shape[1]
        self.components = F.pad(strongest, (0, outputs - strongest.shape[1])).contiguous()
