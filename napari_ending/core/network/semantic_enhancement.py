"""Semantic enhancement: p_b = MLP(M(k1) + M(k2) + M(k3)), appended to the prototype."""

from torch import Tensor, nn


class SemanticEnhancement(nn.Module):
    """The MLP that blends the three fused levels."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.blend = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))

    def forward(self, fused: Tensor) -> Tensor:
        """Masked means of k1 to k3, (n, 3, width), to p_b, (n, width)."""
        return self.blend(fused.sum(1))
