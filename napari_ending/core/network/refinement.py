"""What the mask head does to proposals: it redraws them, rejects some, and joins pieces.

Prototypes are pooled within the decoder's outlines beforehand, so it changes none of them.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from napari_ending.core.images.slide import Block, Box
from napari_ending.core.network.atlas import Atlas
from napari_ending.core.network.mask_head import MaskHead, Sites
from napari_ending.core.network.proposals import WHOLE_CELL_PX, Proposals, is_in
from napari_ending.core.nuclei.matching import Outlines, outranked
from napari_ending.core.runtime.devices import upload

_JOIN_REACH_PX = 24
"""Candidates this far outside a tile's box are redrawn too, so that pieces join across seams."""
_LEAST_QUALITY = 0.1
_SURE_CENTRE = 0.5
"""The decoder's word stands from this height of its centre map. A deep step may have taught it to
find things that the mask head knows nothing of."""


def refine(
    head: MaskHead, proposals: Proposals, blocks: Sequence[Block], boxes: Sequence[Box]
) -> tuple[Tensor, Tensor]:
    """Each proposal's radii, and their expected IoU: 0 if it is rejected, NaN if not redrawn."""
    device = proposals.xy.device
    is_tried = proposals.radii.mean(1) < WHOLE_CELL_PX
    if boxes:
        near = [box.grown(_JOIN_REACH_PX) for box in boxes]
        is_tried &= is_in(near, proposals.image, proposals.xy)
    rows = is_tried.nonzero()[:, 0]
    pixels = Atlas.of_colours([block.rgb for block in blocks]).to(device)
    sites = sites_in(blocks, proposals.image[rows], proposals.xy[rows])
    redrawn, logit = head.redraw(pixels, sites, proposals.radii[rows])

    is_good = logit.sigmoid() >= _LEAST_QUALITY
    otherwise = torch.where(proposals.strength[rows, 0] < _SURE_CENTRE, 0, torch.nan)
    radii, quality = proposals.radii.clone(), torch.full_like(proposals.xy[:, 0], torch.nan)
    radii[rows] = torch.where(is_good[:, None], redrawn, radii[rows])
    quality[rows] = torch.where(is_good, logit.sigmoid(), otherwise)
    return radii, quality


def sites_in(blocks: Sequence[Block], block: Tensor, xy: Tensor) -> Sites:
    """`xy` is in the network's pixels, from the corner of the box that each block covers."""
    placements = np.array([(*one.corner, *one.zoom) for one in blocks], np.float32)
    corner, zoom = upload(placements, xy.device)[block].split(2, 1)
    return Sites(block, corner + zoom * xy, zoom)


def survivors(xy: Tensor, radii: Tensor, quality: Tensor) -> Tensor:
    """Whether each of one image's proposals is neither rejected nor a piece of a better one."""
    is_piece = outranked(Outlines(xy.numpy(), radii.numpy()), quality.numpy())
    return (quality != 0) & ~torch.from_numpy(is_piece)
