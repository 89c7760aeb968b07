"""Random warps and colours that imitate other sections, stains and scanners.

Each works on a whole batch, on any device. The random numbers are drawn on the host, so every
device sees the same crops.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_ending.core.images.stains import STAIN_VECTORS, optical_density, to_pixels
from napari_ending.core.learning.training import chance
from napari_ending.core.runtime.devices import upload

_WARPED = 0.65
"""Warping blurs, so the other crops stay as sharp as the images met in use."""
_CAST = 0.09
"""The spread of each colour's log gain, as from another lamp or white balance."""


def random_turns(count: int) -> Tensor:
    """(count, 2, 2): the flips and quarter turns, which move every pixel onto a pixel."""
    signs = chance.integers(2, count, 2, 1) * 2.0 - 1
    return signs * torch.where(chance.flags(0.5, count, 1, 1), torch.eye(2), 1 - torch.eye(2))


def random_warps(count: int) -> Tensor:
    """(count, 2, 2): a turn and, for most, any rotation with a little scaling and shear."""
    angle = chance.uniform(count) * math.pi / 2
    rotation = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(-1, 2, 2)
    stretch = torch.eye(2) + chance.uniform(count, 2, 2, low=-0.1, high=0.1)
    warp = rotation @ stretch * chance.uniform(count, 1, 1, low=-0.22, high=0.22).exp()
    return torch.where(chance.flags(_WARPED, count, 1, 1), warp, torch.eye(2)) @ random_turns(count)


def restained(rgb: Tensor) -> Tensor:
    """Other stains and another lamp for each of (n, 3, rows, columns), in 0 to 255."""
    count = len(rgb)
    strength = (0.22 * chance.normal(count, 3, 1) + 0.22 * chance.normal(count, 1, 1)).exp()
    stains = strength * (STAIN_VECTORS + 0.06 * chance.normal(count, 3, 3))
    restain = torch.where(chance.flags(0.85, count, 1, 1), stains, STAIN_VECTORS)
    mixing = (STAIN_VECTORS.inverse() @ restain).mT
    saturation = torch.where(
        chance.flags(0.5, count, 1, 1), chance.uniform(count, 1, 1, low=0.7, high=1.3), 1
    )
    mixing = torch.full((3, 3), 1 / 3).lerp(torch.eye(3), saturation) @ mixing
    cast = _CAST * (chance.normal(count, 3, 1) + 0.7 * chance.normal(count, 1, 1) + 0.3)
    cast = cast * chance.flags(0.6, count, 1, 1)
    density = optical_density(rgb).flatten(2)
    density = torch.baddbmm(upload(cast, rgb.device), upload(mixing, rgb.device), density)
    return to_pixels(density).view(rgb.shape)


def refocused(rgb: Tensor) -> Tensor:
    """Some of the images are blurred, and some sharpened."""
    count = len(rgb)
    amount = chance.uniform(count, 1, 1, 1, low=-0.8, high=1.0) * chance.flags(0.4, count, 1, 1, 1)
    blurred = F.avg_pool2d(rgb, 3, 1, 1, count_include_pad=False)
    return rgb.lerp(blurred, upload(amount, rgb.device)).clamp_(0, 255)
