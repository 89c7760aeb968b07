"""One pass of the frozen network: pixels to proposals, and each proposal to its prototype."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_ending.core.images.slide import Block, Box
from napari_ending.core.network.context import REACH_PX, context_of
from napari_ending.core.network.masked_mean import Masks
from napari_ending.core.network.measurements import measure, rings
from napari_ending.core.network.network import Network
from napari_ending.core.network.projection import Parts
from napari_ending.core.network.proposals import Proposals, propose
from napari_ending.core.network.refinement import refine, survivors
from napari_ending.core.runtime.devices import upload

# Two rings of eight rays, at the radii that halve the inner and outer halves of the area.
_RINGS = ((0.5, slice(0, None, 4)), (0.866, slice(2, None, 4)))


class Described(NamedTuple):
    """One image's proposals with their prototypes, on the CPU."""

    xy: Tensor
    radii: Tensor
    prototypes: Tensor
    context: Tensor


def describe(
    network: Network,
    rgb: Tensor,
    blocks: Sequence[Block],
    boxes: Sequence[Box] = (),
    clicks: Tensor | None = None,
) -> list[Described]:
    """The wanted proposals of each image of a batch. `propose` explains `boxes` and `clicks`.

    `blocks` holds the same images as their files have them, for the mask head.
    """
    proposals, joined = observe(network, rgb, boxes, clicks)
    xy, radii, _, is_wanted, image = proposals
    quality = torch.full_like(xy[:, 0], torch.nan)
    if network.mask_head:
        radii, quality = refine(network.mask_head, proposals, blocks, boxes)
    fields = [
        xy,
        radii,
        network.projection(joined),
        *(c[:, None] for c in (quality, is_wanted, image)),
    ]
    # In one table, so that the host waits for a GPU only once.
    table = torch.cat([field.float() for field in fields], 1).cpu()
    counts = table[:, -1].long().bincount(minlength=len(rgb)).tolist()
    described = []
    for rows in table.split(counts):
        xy, radii, prototypes, quality, is_wanted, _ = rows.split([f.shape[1] for f in fields], 1)
        wanted = is_wanted[:, 0].bool()
        if network.mask_head and clicks is None:
            wanted &= survivors(xy, radii, quality[:, 0])
        context = context_of(xy, prototypes, wanted)
        described.append(Described(xy[wanted], radii[wanted], prototypes[wanted].half(), context))
    return described


def observe(
    network: Network, rgb: Tensor, boxes: Sequence[Box] = (), clicks: Tensor | None = None
) -> tuple[Proposals, Tensor]:
    """A batch's proposals in and near `boxes`, and the input of `Projection` for each."""
    rows, columns = (-side % network.stride for side in rgb.shape[-2:])
    rgb = rgb.float()
    rgb = F.pad(rgb, (0, columns, 0, rows), value=255) if rows or columns else rgb
    clicks = None if clicks is None else upload(clicks, rgb.device)
    features, decoded, maps = network(rgb)
    if decoded.dtype == torch.float16 and not maps.sum().isfinite():
        raise FloatingPointError("the network overflowed half precision")
    proposals = propose(maps, clicks, boxes, REACH_PX)
    if not len(proposals.xy):
        return proposals, rgb.new_empty(0, len(network.projection.mean))
    pooled = network.pool(features, _masks(proposals))
    parts = Parts(network.p_out(pooled), measure(rgb, proposals), proposals.strength)
    return proposals, torch.cat(parts, 1)


def _masks(proposals: Proposals) -> Masks:
    xy = torch.cat([rings(proposals, proposals.radii * share, rays) for share, rays in _RINGS], 1)
    area = torch.cat([proposals.radii[:, rays] for _, rays in _RINGS], 1).square()
    return Masks(proposals.image, xy, area / area.sum(1, keepdim=True))
