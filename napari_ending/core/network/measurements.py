"""Shape and stain measurements, which join the learnt features in a prototype.

Features trained on three classes may discard what a fourth needs, such as the colour of the
cytoplasm, which stain augmentation teaches the network to ignore. Measurements keep it.
"""

import torch
from torch import Tensor

from napari_ending.core.images.stains import STAIN_VECTORS, optical_density
from napari_ending.core.network.proposals import Proposals
from napari_ending.core.network.sampling import sample
from napari_ending.core.nuclei.outlines import DIRECTIONS
from napari_ending.core.runtime.devices import upload

_INSIDE = (0.2, 0.45, 0.65, 0.85)
"""Rings within the nucleus, as fractions of its radius."""
_OUTSIDE_PX = (2.0, 4.5, 9.0)
"""Rings beyond its edge: two in the cytoplasm and one among its neighbours."""

WIDTH = 35


def rings(proposals: Proposals, radii: Tensor, rays: slice = slice(None)) -> Tensor:
    """The points, (n, ..., rays, 2), at distances `radii`, (n, ..., RAYS), from each centre."""
    directions = upload(DIRECTIONS, radii.device)[rays]
    centres = proposals.xy.view(len(radii), *[1] * (radii.ndim - 1), 2)
    return centres + radii[..., rays, None] * directions


def measure(rgb: Tensor, proposals: Proposals) -> Tensor:
    """A batch, (images, 3, rows, columns) in 0 to 255, to (n, WIDTH)."""
    return torch.cat([_shape(proposals.radii), _stains(rgb, proposals)], 1)


def _shape(radii: Tensor) -> Tensor:
    """Size, and the harmonics of the outline: elongation, lobes and roughness."""
    angles = torch.arange(radii.shape[1], device=radii.device) * 2 * torch.pi / radii.shape[1]
    waves = angles[:, None] * torch.arange(2, 6, device=radii.device)
    relative = radii / radii.mean(1, keepdim=True)
    harmonics = torch.hypot(relative @ waves.cos(), relative @ waves.sin()) / radii.shape[1]
    widths = radii + radii.roll(radii.shape[1] // 2, 1)
    sizes = torch.stack([radii.square().mean(1).sqrt(), widths.amin(1), widths.amax(1)], 1)
    roughness = (relative - relative.roll(1, 1)).abs().mean(1, keepdim=True)
    return torch.cat([sizes.log(), harmonics.sqrt(), roughness], 1)


def _stains(rgb: Tensor, proposals: Proposals) -> Tensor:
    radii = proposals.radii[:, None]
    inner = radii * upload(_INSIDE, radii.device)[:, None]
    outer = radii + upload(_OUTSIDE_PX, radii.device)[:, None]
    xy = rings(proposals, torch.cat([inner, outer], 1), slice(None, None, 2)).permute(1, 2, 0, 3)
    rows, columns = rgb.shape[-2:]
    x, y = 2 * xy.flatten(0, 1).permute(2, 0, 1)
    planes = rgb.transpose(0, 1)
    pixels = sample(planes, proposals.image, x / columns - 1, y / rows - 1, "reflection")
    # (stain, ring, ray, nucleus): with nuclei last, every reduction runs over whole rows.
    stains = upload(STAIN_VECTORS.inverse(), xy.device).T @ optical_density(pixels).flatten(1)
    stains = stains.view(3, *xy.shape[:3])
    nucleus, near, far = stains[:, :4].flatten(1, 2), stains[:, 4:6].flatten(1, 2), stains[:, 6]
    core, rim = stains[:, :2].mean((1, 2)), stains[:, 3].mean(1)
    grain = (stains[:, 1:4] - stains[:, 1:4].roll(1, 2)).abs().mean((1, 2))

    def log_variance(values: Tensor) -> Tensor:
        squares = (values - values.mean(1, keepdim=True)).square_().sum(1)
        return (squares / (values.shape[1] - 1) + 1e-4).log()

    return torch.cat(
        [
            nucleus.mean(1),
            log_variance(nucleus),
            (grain + 1e-2).log(),
            core - rim,
            nucleus.amax(1) - nucleus.mean(1),
            nucleus.amin(1) - nucleus.mean(1),
            near.mean(1),
            log_variance(near),
            near.mean(1) - far.mean(1),
        ]
    ).T
