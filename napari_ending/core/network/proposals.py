"""From the proposal decoder's maps to candidate nuclei.

Every foreground cell votes for the centre that its offset points to. Candidates are the peaks
where votes and the centre map agree. Each outline is then measured along rays, which end where
the foreground does or where the votes turn to another candidate: that parts touching nuclei.
The threshold is generous, since the background head can reject a candidate but not add one.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_ending.core.network.proposal_decoder import MAP_STRIDE, ProposalMaps
from napari_ending.core.outlines import DIRECTIONS, MAX_RADIUS_PX, RAYS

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
    xy: Tensor
    """(n, 2) centres, in input pixels from the corner."""
    radii: Tensor
    """(n, RAYS), in input pixels."""
    anchor: Tensor
    """(n, 2): the peak that each candidate grew from. It decides which tile owns the candidate."""
    strength: Tensor
    """(n, 3): the centre map, the votes and the foreground at that peak, each from 0 to 1."""


def propose(maps: Tensor, clicks: Tensor | None = None) -> Proposals:
    """Candidates in one image's stacked maps, (1, 4, rows, columns).

    With `clicks`, (n, 2), the result is instead one candidate at each click.
    """
    centre, foreground, offset = split = ProposalMaps.split(maps)
    rows, columns = maps.shape[-2:]
    axes = (torch.arange(n, device=maps.device) for n in (columns, rows))
    cells = (torch.stack(torch.meshgrid(*axes, indexing="xy")) + 0.5) * MAP_STRIDE
    pointed_at = (cells + offset[0]).permute(1, 2, 0)
    inside = foreground[0, 0].sigmoid()
    evidence = torch.stack([centre[0, 0].sigmoid(), _votes(pointed_at, inside), inside], -1)

    score = evidence[..., 0] ** (1 - _VOTE_SHARE) * evidence[..., 1] ** _VOTE_SHARE
    y, x = _one_for_each_cell(_peaks(score), score, split).T
    centres, anchor, strength = pointed_at[y, x], cells[:, y, x].T, evidence[y, x]
    if clicks is None:
        return Proposals(centres, _measure_rays(maps, centres), anchor, strength)
    radii = _measure_rays(maps, torch.cat([clicks, centres]))[: len(clicks)]
    # Where the decoder sees nothing, a disc of a small nucleus's size stands in.
    radii[radii.mean(1) < _MISSED_RADIUS_PX / 2] = _MISSED_RADIUS_PX
    return Proposals(clicks, radii, clicks, evidence.flatten(0, 1)[_cell(clicks, rows, columns)])


def _cell(xy: Tensor, rows: int, columns: int) -> Tensor:
    x, y = (xy / MAP_STRIDE).long().unbind(-1)
    return y.clamp(0, rows - 1) * columns + x.clamp(0, columns - 1)


def _votes(pointed_at: Tensor, inside: Tensor) -> Tensor:
    rows, columns = inside.shape
    voters = inside > 0.2
    cell = _cell(pointed_at[voters], rows, columns)
    votes = inside.new_zeros(rows * columns).index_add_(0, cell, inside[voters])
    padded = F.pad(votes.view(rows, columns), (2, 2, 2, 2))
    for _ in range(2):  # A binomial blur, of standard deviation one cell.
        padded = padded[:-2] + 2 * padded[1:-1] + padded[2:]
        padded = padded[:, :-2] + 2 * padded[:, 1:-1] + padded[:, 2:]
    return 1 - (padded / (-256 * _VOTES_OF_A_NUCLEUS)).exp()


def _peaks(score: Tensor) -> Tensor:
    padded = F.pad(score, (1, 1, 1, 1))
    highest = padded[:-2].maximum(padded[1:-1]).maximum(padded[2:])
    highest = highest[:, :-2].maximum(highest[:, 1:-1]).maximum(highest[:, 2:])
    return ((score == highest) & (score > _THRESHOLD)).nonzero()


def _one_for_each_cell(peaks: Tensor, score: Tensor, maps: ProposalMaps) -> Tensor:
    """The middle of a whole cell has several peaks. Only the highest of them stays."""
    outwards = torch.from_numpy(DIRECTIONS[::4]).to(score)
    xy = (peaks.flip(1) + 0.5) * MAP_STRIDE
    ring = _cell(xy[:, None] + _WHOLE_CELL_PX * outwards, *score.shape)
    inwards = -(maps.offset[0].flatten(1).T[ring] * outwards).sum(-1) > 0.15 * _WHOLE_CELL_PX
    large = (inwards & (maps.foreground.flatten()[ring] > 0)).sum(1) >= 6
    height = score[peaks.unbind(-1)]
    near = (xy[large, None] - xy).norm(dim=-1) <= 1.4 * _WHOLE_CELL_PX
    return peaks[~(near & (height[large, None] > height)).any(0)]


def _nearest_centre(centres: Tensor, rows: int, columns: int) -> Tensor:
    """For each cell, the index of the nearest centre within reach, or `len(centres)`."""
    count, reach = len(centres), _VOTE_REACH_CELLS
    span = torch.arange(-reach, reach + 1, device=centres.device)
    around = (centres[:, None] // MAP_STRIDE + torch.cartesian_prod(span, span) + 0.5) * MAP_STRIDE
    distance = (around - centres[:, None]).square().sum(-1)
    # One integer holds the distance and then the index, so that a minimum finds both.
    key = (distance * 8).long() * (count + 1) + torch.arange(count, device=centres.device)[:, None]
    nearest = key.new_full((rows * columns,), count)
    cell = _cell(around, rows, columns).flatten()
    return nearest.scatter_reduce_(0, cell, key.flatten(), "amin", include_self=False) % (count + 1)


def _measure_rays(maps: Tensor, centres: Tensor) -> Tensor:
    rows, columns = maps.shape[-2:]
    owner = _nearest_centre(centres, rows, columns)
    fields = maps[:, 1:].float().contiguous()
    directions = torch.from_numpy(DIRECTIONS).to(centres)
    extent = centres.new_tensor([columns, rows]) * MAP_STRIDE
    length = centres.new_full((len(centres) * RAYS,), _MIN_RADIUS_PX)
    live = torch.arange(len(length), device=centres.device)
    carried = torch.ones_like(length)
    for edges in _STAGES_PX:
        steps = ((edges[1:] + edges[:-1]) / 2).to(centres)
        nucleus = live // RAYS
        xy = centres[nucleus] + steps[:, None, None] * directions[live % RAYS]
        grid = 2 * xy[None] / extent - 1
        seen = F.grid_sample(fields, grid, padding_mode="border", align_corners=False)[0]
        vote = xy + seen[1:].permute(1, 2, 0)
        chosen = owner[_cell(vote, rows, columns)]
        near = (vote - centres[nucleus]).square().sum(-1) < (_VOTE_SLACK * steps[:, None]) ** 2
        mine = (chosen == nucleus) | (near & (chosen == len(centres)))
        mine &= ((xy >= 0) & (xy < extent)).all(-1)
        # A steep sigmoid, summed over the steps, places the edge between two of them.
        for inside in (3 * (seen[0] - _EDGE_LOGIT)).sigmoid() * mine:
            carried = carried.minimum(inside)
            length.index_add_(0, live, carried, alpha=float(edges[1] - edges[0]))
        live, carried = live[carried > 0.05], carried[carried > 0.05]
    return length.view(-1, RAYS)
