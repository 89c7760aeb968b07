"""One pass of the frozen network: pixels to proposals, and each proposal to its prototype."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from napari_ending.core.network.masked_mean import Masks
from napari_ending.core.network.measurements import measure, rings
from napari_ending.core.network.network import Network
from napari_ending.core.network.projection import Parts
from napari_ending.core.network.proposals import Proposals, propose

# Two rings of eight rays, at the radii that halve the inner and outer halves of the area.
_RINGS = ((0.5, slice(0, None, 4)), (0.866, slice(2, None, 4)))


class Described(NamedTuple):
    """One image's proposals with their prototypes, on the CPU."""

    xy: Tensor
    radii: Tensor
    anchor: Tensor
    prototypes: Tensor


def describe(network: Network, rgb: Tensor, clicks: Tensor | None = None) -> list[Described]:
    return [
        Described(*(t.cpu() for t in (p.xy, p.radii, p.anchor, network.projection(joined))))
        for p, joined in observe(network, rgb, clicks)
    ]


def observe(
    network: Network, rgb: Tensor, clicks: Tensor | None = None
) -> Iterator[tuple[Proposals, Tensor]]:
    """For each image of a batch, its proposals and the input of `Projection`."""
    rows, columns = (-side % network.stride for side in rgb.shape[-2:])
    rgb = torch.nn.functional.pad(rgb, (0, columns, 0, rows), value=255).float()
    features, _, maps = network(rgb)
    for image in range(len(rgb)):
        proposals = propose(maps[image, None], None if clicks is None else clicks.to(rgb.device))
        if not len(proposals.xy):
            yield proposals, rgb.new_empty(0, len(network.projection.mean))
            continue
        pooled = network.pool(features, _masks(proposals, image))
        measured = measure(rgb[image, None], proposals)
        parts = Parts(network.p_out(pooled), measured, proposals.strength)
        yield proposals, torch.cat(parts, 1)


def _masks(proposals: Proposals, image: int) -> Masks:
    xy = torch.cat([rings(proposals, proposals.radii * share, rays) for share, rays in _RINGS], 1)
    area = torch.cat([proposals.radii[:, rays] for _, rays in _RINGS], 1).square()
    index = torch.full((len(xy),), image, device=xy.device)
    return Masks(index, xy, area / area.sum(1, keepdim=True))
