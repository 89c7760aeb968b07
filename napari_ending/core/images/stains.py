"""Haematoxylin and eosin, by colour deconvolution (Ruifrok and Johnston, 2001)."""

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from napari_ending.core.images.level import Pixels

_H_AND_E = F.normalize(torch.tensor([[0.65, 0.70, 0.29], [0.22, 0.80, 0.56]]))

STAIN_VECTORS = torch.cat([_H_AND_E, F.normalize(torch.linalg.cross(*_H_AND_E)[None])])
"""Rows: the RGB optical density of haematoxylin, of eosin, and of what neither explains."""


def optical_density(rgb: Tensor) -> Tensor:
    """Pixels in 0 to 255, to a density that is 0 for clear glass."""
    return -((rgb.float() + 1) / 256).log()


def to_pixels(density: Tensor) -> Tensor:
    return (-density).exp_().mul_(256).sub_(1).clamp_(0, 255)


def tint_of(rgb: Pixels) -> Pixels:
    """How much less green a pixel has than red and blue. Both stains absorb green most."""
    red, green, blue = cv2.split(rgb)
    return np.asarray(cv2.subtract(cv2.addWeighted(red, 0.5, blue, 0.5, 0), green), np.uint8)
