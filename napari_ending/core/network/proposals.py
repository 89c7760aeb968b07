"""From the proposal decoder's maps to candidate nuclei.

Every foreground cell votes for the centre that its offset points to. Candidates are the peaks
where votes and the centre map agree. Each outline is then measured along rays, which end where
the foreground does or where the votes turn to another candidate: that parts touching nuclei.
The threshold is generous, since the background head can reject a candidate but not add one.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_ending.core.images.slide import Box
from napari_ending.core.network.proposal_decoder import MAP_STRIDE, ProposalMaps
from napari_ending.core.nuclei.outlines import DIRECTIONS, MAX_RADIUS_PX, RAYS

STRENGTH_WIDTH = 3

_THRESHOLD = 0.1
_VOTE_SHARE = 0.35
_VOTES_OF_A_NUCLEUS = 2.0
_VOTE_REACH_CELLS = 4
_WHOLE_CELL_PX = 14
"""A whole cell is foreground that points inwards at this distance, in most directions."""
_VOTE_SLACK = 0.6
"""A vote near no centre still counts if it misses by less than this share of the distance."""
_EDGE_LOGIT = -0.4
"""Outlines drawn at even odds come out slightly small."""
_MIN_RADIUS_PX = 1.5
_MISSED_RADIUS_PX = 6.0
# Distances along a ray, in stages: most rays end in the first, and take no part in the rest.
_STAGES_PX = (
    torch.arange(_MIN_RADIUS_PX, 7.6, 0.75),
    torch.arange(7.5, 13.6, 0.75),
    torch.arange(13.5, MAX_RADIUS_PX + 0.1, 1.5),
)


class Proposals(NamedTuple):
    """One image's candidate nuclei, before they have prototypes."""

    xy: Tensor
    """(n, 2) centres, in input pixels from the corner."""
    radii: Tensor
    """(n, RAYS), in input pixels."""
    strength: Tensor
    """(n, 3): the centre map, the votes and the foreground at each one's peak, each from 0 to 1."""
    is_wanted: Tensor
    """(n,): False for one that is there only as a neighbour of the others."""


def propose(
    maps: Tensor, clicks: Tensor | None = None, box: Box | None = None, reach_px: int = 0
) -> Proposals:
    """Candidates in one image's stacked maps, (1, 4, rows, columns).

    With `box`, those whose peak lies in it are wanted, and those within `reach_px` of it are kept.
    With `clicks`, (n, 2), one is made at each click. Those come first, and only they are wanted.
    """
    split = ProposalMaps.split(maps.contiguous())
    rows, columns = maps.shape[-2:]
    centre, inside = split.centre[0, 0].sigmoid(), split.foreground[0, 0].sigmoid()
    votes = _votes(split.offset[0], inside)
    y, x = _one_for_each_cell(*_peaks(centre, votes), split).T
    anchor = (torch.stack([x, y], 1) + 0.5) * MAP_STRIDE
    centres = anchor + split.offset[0][:, y, x].T
    if clicks is not None:
        centres, anchor = torch.cat([clicks, centres]), torch.cat([clicks, anchor])
    kept = torch.arange(len(anchor), device=maps.device)
    is_wanted = kept < len(anchor if clicks is None else clicks)
    if box:
        kept, is_wanted = kept[_is_in(box.grown(reach_px), anchor)], _is_in(box, anchor)

    radii, cell = _measure_rays(split, centres, kept), _cell(anchor[kept].T, rows, columns)
    if clicks is not None:
        # Where the decoder sees nothing, a disc of a small nucleus's size stands in.
        radii[is_wanted & (radii.mean(1) < _MISSED_RADIUS_PX / 2)] = _MISSED_RADIUS_PX
    strength = [centre.take(cell), _saturated(votes.take(cell)), inside.take(cell)]
    return Proposals(centres[kept], radii, torch.stack(strength, 1), is_wanted[kept])


def _is_in(box: Box, xy: Tensor) -> Tensor:
    low, high = xy.new_tensor(box).view(2, 2)
    return ((xy >= low) & (xy < high)).all(1)


def _cell(xy: Iterable[Tensor], rows: int, columns: int) -> Tensor:
    """The flat index of the cell at each x and y, which come as two tensors."""
    column, row = (
        (at / MAP_STRIDE).clamp_(0, side - 1).int()
        for at, side in zip(xy, (columns, rows), strict=True)
    )
    return column.add_(row, alpha=columns).long()


def _votes(offset: Tensor, inside: Tensor) -> Tensor:
    rows, columns = inside.shape
    x, y = ((torch.arange(n, device=inside.device) + 0.5) * MAP_STRIDE for n in (columns, rows))
    cell = _cell((offset[0] + x, offset[1] + y[:, None]), rows, columns)
    votes = torch.bincount(cell.flatten(), F.threshold(inside, 0.2, 0).flatten(), rows * columns)
    padded = F.pad(votes.view(rows, columns), (2, 2, 2, 2))
    for _ in range(2):  # A binomial blur, of standard deviation one cell.
        padded = (padded[:-2] + padded[2:]).add_(padded[1:-1], alpha=2)
        padded = (padded[:, :-2] + padded[:, 2:]).add_(padded[:, 1:-1], alpha=2)
    return padded / 256


def _saturated(votes: Tensor) -> Tensor:
    return 1 - (votes / -_VOTES_OF_A_NUCLEUS).exp_()


def _peaks(centre: Tensor, votes: Tensor) -> tuple[Tensor, Tensor]:
    """The row and column of each peak, and its height."""
    # The logarithm of a weighted geometric mean. The floor keeps it off the slow path for zero.
    score = (
        centre.clamp(min=1e-9).log_().lerp_(_saturated(votes).clamp_(min=1e-9).log_(), _VOTE_SHARE)
    )
    padded = F.pad(score, (1, 1, 1, 1), value=-math.inf)
    highest = padded[:-2].maximum(padded[1:-1]).maximum(padded[2:])
    highest = highest[:, :-2].maximum(highest[:, 1:-1]).maximum(highest[:, 2:])
    peaks = (score >= highest.clamp_(min=math.log(_THRESHOLD))).nonzero()
    return peaks, score[peaks.unbind(1)]


def _one_for_each_cell(peaks: Tensor, height: Tensor, maps: ProposalMaps) -> Tensor:
    """The middle of a whole cell has several peaks. Only the highest of them stays."""
    outwards = torch.from_numpy(DIRECTIONS[::4]).to(height)
    xy = (peaks.flip(1) + 0.5) * MAP_STRIDE
    ring = _cell((xy[:, None] + _WHOLE_CELL_PX * outwards).unbind(-1), *maps.centre.shape[-2:])
    inwards = -(maps.offset[0].flatten(1).T[ring] * outwards).sum(-1) > 0.15 * _WHOLE_CELL_PX
    large = (inwards & (maps.foreground.take(ring) > 0)).sum(1) >= 6
    near = (xy[large, None] - xy).norm(dim=-1) <= 1.4 * _WHOLE_CELL_PX
    return peaks[~(near & (height[large, None] > height)).any(0)]


def _nearest_centre(centres: Tensor, rows: int, columns: int) -> Tensor:
    """For each cell, the index of the nearest centre within reach, or `len(centres)`."""
    count, reach = len(centres), _VOTE_REACH_CELLS
    span = torch.arange(-reach, reach + 1, device=centres.device)
    x, y = (centres.T[..., None] // MAP_STRIDE + span + 0.5) * MAP_STRIDE
    distance = (x - centres[:, :1]).square()[:, None] + (y - centres[:, 1:]).square()[..., None]
    # One integer holds the distance and then the index, so that a minimum finds both.
    key = (distance * 8).long().flatten(1) * (count + 1) + torch.arange(count, device=x.device)[
        :, None
    ]
    cell = _cell(torch.broadcast_tensors(x[:, None], y[..., None]), rows, columns).flatten()
    best = key.new_zeros(rows * columns).scatter_reduce_(
        0, cell, key.flatten(), "amin", include_self=False
    )
    return torch.full_like(best, count).scatter_(0, cell, best.take(cell) % (count + 1))


def _measure_rays(maps: ProposalMaps, centres: Tensor, wanted: Tensor) -> Tensor:
    rows, columns = maps.centre.shape[-2:]
    owner = _nearest_centre(centres, rows, columns)
    fields = torch.cat([maps.foreground, maps.offset], 1)
    width, height = columns * MAP_STRIDE, rows * MAP_STRIDE
    # One column for each ray that is still inside its nucleus.
    nucleus = wanted.repeat_interleave(RAYS)
    directions = torch.from_numpy(DIRECTIONS).to(centres).repeat(len(wanted), 1)
    rays = torch.cat([centres[nucleus], directions], 1).T.contiguous()
    length = centres.new_full(nucleus.shape, _MIN_RADIUS_PX)
    live, carried = torch.arange(len(length), device=length.device), torch.ones_like(length)
    for edges in _STAGES_PX:
        if not len(live):
            break
        steps = ((edges[1:] + edges[:-1]) / 2).to(centres)[:, None]
        x, y = rays[0].addcmul(steps, rays[2]), rays[1].addcmul(steps, rays[3])
        grid = torch.stack([x * (2 / width) - 1, y * (2 / height) - 1], -1)
        logit, dx, dy = F.grid_sample(fields, grid[None], "bilinear", "border", False)[0]
        chosen = owner.take(_cell((dx.add_(x), dy.add_(y)), rows, columns))
        miss = dx.sub_(rays[0]).square_().add_(dy.sub_(rays[1]).square_())
        mine = (chosen == nucleus) | (
            (chosen == len(centres)) & (miss < (_VOTE_SLACK * steps) ** 2)
        )
        mine &= x.minimum(y).minimum((width - x).minimum(height - y)) >= 0
        # A steep sigmoid, summed over the steps, places the edge between two of them.
        total = torch.zeros_like(carried)
        for inside in logit.sub_(_EDGE_LOGIT).mul_(3).sigmoid_().mul_(mine):
            carried = carried.minimum(inside)
            total += carried
        length.index_add_(0, live, total, alpha=float(edges[1] - edges[0]))
        going = (carried > 0.05).nonzero()[:, 0]
        live, carried, nucleus, rays = (
            t.index_select(-1, going) for t in (live, carried, nucleus, rays)
        )
    return length.view(-1, RAYS)
