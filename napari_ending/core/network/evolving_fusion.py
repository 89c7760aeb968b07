"""Evolving fusion: a meta-net generates the 1x1 convolutions that compress f1 to f3.

    W_i = reshape(Linear(ReLU(Linear(g))))        k_i = W_i f_i

The paper's g is the mean of f4 over the image; here it is the mean around the nucleus. W_i is
linear, so it is applied after the masked mean, to one vector for each nucleus.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_BOTTLENECK = 4


class GeneratedConvolution(nn.Module):
    """W(g) = A_0 + Σ_j h_j(g) A_j, applied as a mixture so that W itself is never built."""

    def __init__(self, inputs: int, outputs: int, context: int) -> None:
        super().__init__()
        self.squeeze = nn.Linear(context, _BOTTLENECK)
        self.kernels = nn.Linear(inputs, (1 + _BOTTLENECK) * outputs, bias=False)
        # Keeps the four ReLUs alive at the start; a dead one would never recover.
        nn.init.constant_(self.squeeze.bias, 0.5)

    def forward(self, level: Tensor, g: Tensor) -> Tensor:
        mixture = F.pad(F.relu(self.squeeze(g)), (1, 0), value=1.0)
        responses = self.kernels(level).unflatten(-1, (1 + _BOTTLENECK, -1))
        return (mixture.unsqueeze(-1) * responses).sum(-2)


class FixedConvolution(nn.Module):
    """The paper's naive feature pyramid: the same 1x1 convolution for every nucleus."""

    def __init__(self, inputs: int, outputs: int, context: int) -> None:
        super().__init__()
        self.kernel = nn.Linear(inputs, outputs, bias=False)

    def forward(self, level: Tensor, g: Tensor) -> Tensor:
        return self.kernel(level)


class EvolvingFusion(nn.Module):
    """Compresses each of f1 to f3, with generated or fixed convolutions."""

    def __init__(self, widths: list[int], outputs: int, context: int, evolving: bool) -> None:
        super().__init__()
        convolution = GeneratedConvolution if evolving else FixedConvolution
        self.convolutions = nn.ModuleList(convolution(w, outputs, context) for w in widths)
        self.norms = nn.ModuleList(nn.BatchNorm1d(outputs) for _ in widths)

    def forward(self, levels: list[Tensor], g: Tensor) -> Tensor:
        """Vectors of f1 to f3, each (n, channels), to k1 to k3 as (n, 3, outputs)."""
        parts = zip(self.convolutions, self.norms, levels, strict=True)
        return torch.stack([norm(convolve(level, g)) for convolve, norm, level in parts], 1)
