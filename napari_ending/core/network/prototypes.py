"""One pass of the frozen network: pixels to proposals, and each proposal to its prototype."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_ending.core.images.slide import Box
from napari_ending.core.network.context import REACH_PX, context_of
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
    prototypes: Tensor
    context: Tensor


def describe(
    network: Network, rgb: Tensor, boxes: Sequence[Box | None] = (), clicks: Tensor | None = None
) -> list[Described]:
    described = []
    for proposals, joined in observe(network, rgb, boxes, clicks):
        fields = proposals.xy, proposals.radii, network.projection(joined), proposals.is_wanted
        xy, radii, prototypes, wanted = (field.cpu() for field in fields)
        context = context_of(xy, prototypes, wanted)
        described.append(Described(xy[wanted], radii[wanted], prototypes[wanted], context))
    return described


def observe(
    network: Network, rgb: Tensor, boxes: Sequence[Box | None] = (), clicks: Tensor | None = None
) -> Iterator[tuple[Proposals, Tensor]]:
    """For each image of a batch, the proposals in and near its box, and `Projection`'s input."""
    rows, columns = (-side % network.stride for side in rgb.shape[-2:])
    rgb = (F.pad(rgb, (0, columns, 0, rows), value=255) if rows or columns else rgb).float()
    clicks = None if clicks is None else clicks.to(rgb.device)
    features, _, maps = network(rgb)
    for image in range(len(rgb)):
        proposals = propose(maps[image, None], clicks, boxes[image] if boxes else None, REACH_PX)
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
