"""What a class's mask head learns from: people's outlines, and nuclei that are to stay as found.

People redraw the outlines that were worst. Taught those alone, a head would spoil the rest. Whole
cells are the exception, since every one of their outlines is to change.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely
import torch
from torch import Tensor

from napari_ending.core.exchange.labelled_images import LabelledImage
from napari_ending.core.images.slide import Block
from napari_ending.core.images.tiling import Grid
from napari_ending.core.inference.class_outlines import block_around
from napari_ending.core.inference.detector import Detector
from napari_ending.core.learning.training import chance
from napari_ending.core.learning.training.mask_training import OutlinePairs, pair_with_mask
from napari_ending.core.model.model import Model
from napari_ending.core.network.atlas import Atlas
from napari_ending.core.network.mask_head import SHARPNESS, sight_px
from napari_ending.core.network.refinement import sites_in
from napari_ending.core.nuclei import outlines
from napari_ending.core.nuclei.candidates import Candidates
from napari_ending.core.nuclei.labels import Label
from napari_ending.core.nuclei.matching import drawn_outline_at
from napari_ending.core.nuclei.outlines import MAX_RADIUS_PX, WHOLE_CELL_UM2

_MOST_OUTLINES = 300
_MOST_UNCHANGED = 200
_HALF_TRUSTED = 40
"""This many drawn outlines weigh as much as all the unchanged ones."""
_COPIES = 8
_JITTER_PX = 1.0
_WHOLE_CELL_START = 0.85
"""Of the median radius."""


class DrawnLabel(NamedTuple):
    """A label that has an outline."""

    image: LabelledImage
    label: Label

    @property
    def shape(self) -> shapely.Geometry:
        return self.label.outline

    @property
    def place(self) -> tuple[int, float, float]:
        return self.image.slide.key, self.label.y, self.label.x


class Examples(NamedTuple):
    """What `train_mask_head` takes, and the radius that the found outlines were widened to."""

    pixels: Atlas
    pairs: OutlinePairs
    chances: Tensor
    least_radius_px: float


def examples_for(
    detector: Detector, model: Model, channel: int, drawn: Sequence[DrawnLabel]
) -> Examples:
    chosen = [drawn[row] for row in chance.some_of(len(drawn), _MOST_OUTLINES)]
    area_um2 = float(np.median([one.shape.area * one.image.slide.mpp**2 for one in drawn]))
    radius_px = min((area_um2 / np.pi) ** 0.5 / model.network.config.mpp, MAX_RADIUS_PX)
    # A base class is of nuclei, however large the few that were redrawn.
    is_whole_cell = area_um2 > WHOLE_CELL_UM2 and channel not in model.heads.first_channel
    least = _WHOLE_CELL_START * radius_px if is_whole_cell else 0.0

    blocks, parts, weights = list[Block](), list[OutlinePairs](), list[Tensor]()

    def add(block: Block, pairs: OutlinePairs, weight: float) -> None:
        sites = pairs.sites._replace(image=pairs.sites.image + len(blocks))
        blocks.append(block)
        parts.append(pairs._replace(sites=sites))
        weights.append(torch.full((len(pairs.found),), weight / len(pairs.found)))

    others = []
    for image in {id(one.image): one.image for one in chosen}.values():
        grid, own = detector.grid(image.slide), [one for one in chosen if one.image is image]
        tiles = list(grid.tiles_at(np.array([(one.label.x, one.label.y) for one in own])))
        found = Candidates.joined([part for _, part in detector.detect(image.cached_slide, tiles)])
        for one in own:
            inside = found[shapely.contains_xy(one.shape, *found.xy.T)]
            add(*_drawn_pairs(grid, one, inside, least), weight=len(drawn) / len(chosen))
        is_own = model.tree.kind_of[model.heads.classify(found).channel, channel]
        rest = found[is_own & (drawn_outline_at(image.labels)(found.xy) < 0)]
        others += [(grid, xy, radii) for xy, radii in zip(rest.xy, rest.radii, strict=True)]
    unchanged = [] if least else chance.some_of(len(others), _MOST_UNCHANGED)
    for row in unchanged:
        add(*_unchanged_pair(*others[row]), weight=_HALF_TRUSTED / len(unchanged))
    pixels = Atlas.of_colours([block.rgb for block in blocks])
    return Examples(pixels, OutlinePairs.joined(parts), torch.cat(weights), least)


def _drawn_pairs(
    grid: Grid, drawn: DrawnLabel, inside: Candidates, least_radius_px: float
) -> tuple[Block, OutlinePairs]:
    """For each candidate in the outline, or else for a disc at its middle."""
    xy, radii = inside.xy, inside.radii
    if not len(inside):
        xy = np.array([(drawn.label.x, drawn.label.y)])
        radii = np.full((1, outlines.RAYS), (drawn.shape.area / np.pi) ** 0.5)
    found = (torch.from_numpy(radii).float() / grid.shrink).clamp(least_radius_px, MAX_RADIUS_PX)
    block, box = block_around(grid, xy / grid.shrink, max(sight_px(found), MAX_RADIUS_PX))
    mask = np.zeros(np.multiply(box.size[::-1], SHARPNESS), np.int32)
    shape = shapely.transform(drawn.shape, lambda at: (at / grid.shrink - box[:2]) * SHARPNESS)
    outlines.paint_shape(mask, shape, 1)
    local = torch.from_numpy(xy / grid.shrink - box[:2]).float().repeat(_COPIES, 1)
    local += _JITTER_PX * chance.normal(*local.shape)
    pairs = pair_with_mask(torch.from_numpy(mask), local, found.repeat(_COPIES, 1), SHARPNESS, 1)
    return block, pairs._replace(sites=sites_in([block], pairs.sites.image, local))


def _unchanged_pair(
    grid: Grid, xy: outlines.Floats, radii: outlines.Floats
) -> tuple[Block, OutlinePairs]:
    found = torch.from_numpy(radii[None]).float() / grid.shrink
    block, box = block_around(grid, xy[None] / grid.shrink, sight_px(found))
    local = torch.from_numpy(xy[None] / grid.shrink - box[:2]).float()
    sites = sites_in([block], torch.zeros(1, dtype=torch.long), local)
    return block, OutlinePairs(sites, found, found, torch.from_numpy(outlines.areas(found.numpy())))
