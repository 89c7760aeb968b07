"""Random crops that imitate other scanners, stains and sections, through torchvision."""

from dataclasses import replace

import imagecodecs
import torch
from torch import Tensor
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode, v2

from napari_ending.core.images.stains import STAIN_VECTORS, optical_density, to_pixels
from napari_ending.core.learning.training.example import Example

_GLASS = {tv_tensors.Image: 255, tv_tensors.Mask: 0}


def _jitter_stains(rgb: Tensor) -> Tensor:
    """Vary each stain's strength and hue, and the two stains' strength together."""
    strength = (0.2 * torch.randn(3, 1) + 0.2 * torch.randn(1)).exp()
    restain = STAIN_VECTORS.inverse() @ (strength * (STAIN_VECTORS + 0.06 * torch.randn(3, 3)))
    density = restain.T @ optical_density(rgb).flatten(1)
    return to_pixels(density).view(rgb.shape)


def _compress(rgb: Tensor) -> Tensor:
    """torchvision is withdrawing its own JPEG codec."""
    pixels, quality = rgb.permute(1, 2, 0).contiguous().numpy(), int(torch.randint(40, 96, ()))
    restored = imagecodecs.jpeg8_decode(imagecodecs.jpeg8_encode(pixels, quality))
    return torch.from_numpy(restored).permute(2, 0, 1).contiguous()


def _transpose(planes: Tensor) -> Tensor:
    return tv_tensors.wrap(planes.transpose(-1, -2), like=planes)


def _crop(size: int, padding: int) -> v2.Transform:
    return v2.RandomCrop(size, padding, pad_if_needed=True, fill=_GLASS)


def colour_augmentation() -> v2.Transform:
    """For (3, rows, columns) uint8 pixels; nothing moves."""
    return v2.Compose(
        [
            v2.RandomApply([v2.Lambda(_jitter_stains)], 0.85),
            v2.RandomApply([v2.ColorJitter(0.12, 0.2, 0.25)], 0.5),
            v2.RandomApply([v2.GaussianBlur(5, (0.3, 1.1))], 0.2),
            v2.RandomAdjustSharpness(2.5, 0.2),
            v2.RandomApply([v2.Lambda(_compress)], 0.2),
        ]
    )


class Augmentation:
    """Draws a random crop of an example, warped and restained."""

    def __init__(self, crop_px: int) -> None:
        rim = crop_px // 5
        warp = v2.RandomAffine(
            45,
            scale=(0.8, 1.25),
            shear=(-8, 8, -8, 8),
            interpolation=InterpolationMode.BILINEAR,
            fill=_GLASS,
        )
        warped = v2.Compose(
            [_crop(crop_px + 2 * rim, rim + rim // 2), warp, v2.CenterCrop(crop_px)]
        )
        self._geometry = v2.Compose(
            [
                # Warping blurs, so some crops stay as sharp as the images met in use.
                v2.RandomChoice([warped, _crop(crop_px, rim // 2)], [0.65, 0.35]),
                v2.RandomHorizontalFlip(),
                v2.RandomVerticalFlip(),
                v2.RandomApply([v2.Lambda(_transpose)]),
            ]
        )
        self._contrast = v2.RandomAutocontrast(0.15)
        self._colour = colour_augmentation()

    def __call__(self, example: Example) -> Example:
        image = tv_tensors.Image(self._contrast(example.rgb))
        rgb, ids = self._geometry(image, tv_tensors.Mask(example.ids))
        return replace(
            example,
            rgb=self._colour(rgb.as_subclass(Tensor).contiguous()),
            ids=ids.as_subclass(Tensor),
        )
