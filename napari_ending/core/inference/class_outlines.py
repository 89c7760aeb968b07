"""Redrawing classified nuclei with their classes' own mask heads. It reads their pixels again."""

from contextlib import suppress

import numpy as np
import torch
from numpy.typing import NDArray

from napari_ending.core.images.level import DamagedPixels
from napari_ending.core.images.slide import Block, Box, Slide
from napari_ending.core.images.tiling import Grid
from napari_ending.core.model.class_masks import ClassMask
from napari_ending.core.model.model import Model
from napari_ending.core.network.atlas import Atlas
from napari_ending.core.network.mask_head import SHARPNESS, sight_px
from napari_ending.core.network.refinement import sites_in
from napari_ending.core.nuclei.matching import Outlined
from napari_ending.core.nuclei.outlines import Floats


def class_outlines(
    model: Model, slide: Slide, nuclei: Outlined, channel: NDArray[np.integer]
) -> Floats:
    """The radii of `nuclei`. A channel that the model lacks is left as it is."""
    if not model.class_masks:
        return nuclei.radii
    grid, radii = Grid(slide, model.network.config.mpp), nuclei.radii.copy()
    # A subtype's own head comes after its parent's, and so has the last word.
    for mask in sorted(model.class_masks, key=lambda mask: model.tree.depth[mask.record.channel]):
        kin = np.flatnonzero(model.tree.kind_of[:, mask.record.channel])
        own = np.flatnonzero(np.isin(channel, kin))
        for members in grid.tiles_at(nuclei.xy[own]).values():
            rows = own[members]
            with suppress(DamagedPixels):  # Those near it keep the network's outlines.
                radii[rows] = _redrawn(mask, grid, nuclei.xy[rows], nuclei.radii[rows])
    return radii


def block_around(grid: Grid, xy: Floats, reach: float) -> tuple[Block, Box]:
    """The scan's pixels within `reach` of the points. Both are in the network's pixels."""
    corners = np.concatenate([xy.min(0), xy.max(0) + 1]).astype(int)
    box = grid.window(Box(*corners.tolist()), int(reach) + 1)
    return grid.slide.block(box, grid.shrink, SHARPNESS), box


def _redrawn(mask: ClassMask, grid: Grid, xy: Floats, radii: Floats) -> Floats:
    start = mask.start(torch.from_numpy(radii).float() / grid.shrink)
    block, box = block_around(grid, xy / grid.shrink, sight_px(start))
    local = torch.from_numpy(xy / grid.shrink - box[:2]).float()
    sites = sites_in([block], torch.zeros(len(xy), dtype=torch.long), local)
    redrawn = mask.head.redraw(Atlas.of_colours([block.rgb]), sites, start).radii.numpy()
    if mask.record.least_radius_px:  # A cell's edge is faint, and a single ray can go far astray.
        redrawn = np.median([np.roll(redrawn, step, 1) for step in (-1, 0, 1)], 0)
    return redrawn * grid.shrink
