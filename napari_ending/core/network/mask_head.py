"""The mask head: it looks at the scan's own pixels along an outline's rays, and redraws it.

The decoder's maps have a cell for each µm, which is too coarse for an edge. This head reads only
pixels, unrolled round the centre, so it costs a few hundred samples for each nucleus, and it
suits any network. Pieces of one lobed nucleus are each redrawn as the whole of it.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from napari_ending.core.images.stains import optical_density
from napari_ending.core.network.atlas import Atlas
from napari_ending.core.nuclei.outlines import DIRECTIONS, MAX_RADIUS_PX
from napari_ending.core.runtime.devices import upload

SHARPNESS = 2
"""It reads this many pixels to each of the network's, where the scan has them."""

_STEPS = (0.15, 0.35, 0.5, 0.62, 0.73, 0.84, 0.95, 1.07, 1.2, 1.4, 1.65, 2.0)
"""Where each ray is read, in units of its reach."""
_WIDTH = 48
_DILATIONS = (1, 2, 4)
_LEAST_RADIUS_PX = 1.0
_AT_A_TIME_ON_CPU = 256
"""So that the work stays in the processor's cache."""


class Sites(NamedTuple):
    """Where some outlines' centres are in an `Atlas`."""

    image: Tensor
    xy: Tensor
    zoom: Tensor
    """(n, 2): the image's pixels to one of the network's."""

    def rows(self, which: Tensor | slice) -> Sites:
        return Sites(*(field[which] for field in self))

    def along_rays(self, distances: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From (n, steps, RAYS) in the network's pixels, to the arguments of an atlas's methods."""
        directions = self.zoom[..., None] * upload(DIRECTIONS.T, distances.device)
        x, y = (
            self.xy[:, axis, None, None].addcmul(distances, directions[:, axis, None])
            for axis in range(2)
        )
        return self.image, x, y


class Redrawn(NamedTuple):
    """What the mask head makes of some outlines."""

    radii: Tensor
    quality: Tensor
    """A logit of the new outline's overlap (IoU) with a true nucleus."""


class Mixer(nn.Linear):
    """Mixes each ray, of (n, RAYS, width), with the two that are `step` away."""

    def __init__(self, step: int) -> None:
        super().__init__(3 * _WIDTH, _WIDTH)
        self.step = step

    def forward(self, hidden: Tensor) -> Tensor:
        neighbours = [hidden.roll(self.step, 1), hidden, hidden.roll(-self.step, 1)]
        return F.relu(super().forward(torch.cat(neighbours, 2)))


class MaskHead(nn.Module):
    """Convolutions round the circle of rays. Untrained, it changes nothing."""

    def __init__(self) -> None:
        super().__init__()
        self.ray = nn.Linear(3 * len(_STEPS) + 2, _WIDTH)
        self.overall = nn.Linear(3, _WIDTH)
        self.mixers = nn.ModuleList(Mixer(step) for step in _DILATIONS)
        self.share = nn.Linear(_WIDTH, _WIDTH)
        self.stretch = nn.Linear(_WIDTH, 1)
        self.quality = nn.Sequential(nn.Linear(_WIDTH, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, 1))
        nn.init.zeros_(self.stretch.weight)
        nn.init.zeros_(self.stretch.bias)

    def forward(self, rgb: Tensor, radii: Tensor) -> Redrawn:
        """`rgb` is what `unrolled` gives for `radii`, which are in the network's pixels."""
        density, reach = optical_density(rgb), _reach(radii)
        darkness = density.mean((2, 3), True)
        density = density - darkness
        contrast = density.square().mean((1, 2, 3), True).sqrt() + 0.03
        size = reach.mean(1, True)
        shape = 3 * torch.stack([radii / reach, reach / size], 1).log()
        by_ray = torch.cat([(density / contrast).flatten(1, 2), shape], 1).mT
        overall = [contrast.flatten(1).log() + 1.5, 2 * size.log() - 3.5, darkness.mean((1, 2))]

        dtype = self.ray.weight.dtype
        shared = self.overall(torch.cat(overall, 1).to(dtype))
        hidden = F.relu(self.ray(by_ray.to(dtype)) + shared[:, None])
        for mixer, step in zip(self.mixers, _DILATIONS, strict=True):
            if step == _DILATIONS[-1]:
                hidden = hidden + self.share(hidden.mean(1, True))
            hidden = hidden + mixer(hidden)
        redrawn = radii * (self.stretch(hidden)[..., 0].float() / 2).clamp(-2, 2).exp()
        quality = self.quality(hidden.mean(1))[:, 0].float()
        return Redrawn(redrawn.clamp(_LEAST_RADIUS_PX, MAX_RADIUS_PX), quality)

    def redraw(self, pixels: Atlas, sites: Sites, radii: Tensor) -> Redrawn:
        at_a_time = _AT_A_TIME_ON_CPU if radii.is_cpu else max(len(radii), 1)
        parts = []
        for start in range(0, max(len(radii), 1), at_a_time):
            rows = slice(start, start + at_a_time)
            parts.append(self(unrolled(pixels, sites.rows(rows), radii[rows]), radii[rows]))
        return Redrawn(*map(torch.cat, zip(*parts, strict=True)))


def unrolled(pixels: Atlas, sites: Sites, radii: Tensor) -> Tensor:
    """The colours along each outline's rays, (n, 3, steps, RAYS)."""
    distances = _reach(radii)[:, None] * upload(_STEPS, radii.device)[:, None]
    return pixels.colours(*sites.along_rays(distances))


def sight_px(radii: Tensor) -> float:
    """How far from their centres the head reads, for any of these outlines."""
    return float(_reach(radii).max()) * _STEPS[-1]


def _reach(radii: Tensor) -> Tensor:
    """Partly the mean radius, so that a ray which stopped far too soon still sees the edge."""
    return radii.lerp(radii.mean(1, True), 0.3) + 1
