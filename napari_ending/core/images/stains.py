"""Haematoxylin and eosin, by colour deconvolution (Ruifrok and Johnston, 2001)."""

import torch
from torch import Tensor
from torch.nn import functional as F

_H_AND_E = F.normalize(torch.tensor([[0.65, 0.70, 0.29], [0.22, 0.80, 0.56]]))

STAIN_VECTORS = torch.cat([_H_AND_E, F.normalize(torch.linalg.cross(*_H_AND_E)[None])])
"""Rows: the RGB optical density of haematoxylin, of eosin, and of what neither explains."""


def optical_density(rgb: Tensor) -> Tensor:
    """Pixels in 0 to 255, to a density that is 0 for clear glass."""
    return -((rgb.float() + 1) / 256).log()


def match_stain(rgb: Tensor, reference: Tensor) -> Tensor:
    """Scale each colour's density to that of `reference`. Both are (3, rows, columns) uint8."""
    density, wanted = optical_density(rgb), optical_density(reference)
    gain = (wanted.square().mean((1, 2)) / (density.square().mean((1, 2)) + 1e-6)).sqrt()
    return to_pixels(density * gain.clamp(0.5, 2).view(3, 1, 1))


def to_pixels(density: Tensor) -> Tensor:
    return (256 * (-density).exp() - 1).clamp(0, 255).round().byte()
