"""InSeg's settings. Benchmarks vary them; nothing else does."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from napari_ending.core.learning.deep.distillation import compatibility_distillation
from napari_ending.core.learning.deep.pixels import SampledPixels
from napari_ending.core.learning.deep.weight_fusion import fusion_share


@dataclass(frozen=True)
class Method:
    """The choices that define a deep step."""

    distillation: Callable[[SampledPixels], Tensor] = compatibility_distillation
    unknown_threshold: float = 0.8
    """τ_u."""
    pod_weight: float = 1e-4
    """λ."""
    drift_weight: float = 5.0
    fusion: Callable[[int, int], float] = fusion_share
    """α, from the numbers of old and new classes."""
    updates: int | None = None
    """In place of the number that the minutes choose."""
    most_harm: float = 0.0125
    """The greatest fall in an old class's F1 on held-out tissue. Elsewhere it can be half as much
    again, and is to stay under 0.02."""
    batch: int = 8
    learning_rate: float = 2e-3
    seed: int = 0
