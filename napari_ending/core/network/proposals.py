"""From the proposal decoder's maps to candidate nuclei.

Every foreground cell votes for the centre that its offset points to. Candidates are the peaks
where votes and the centre map agree. Each outline is then measured along rays, which end where
the foreground does or where the votes turn to another candidate: that parts touching nuclei.
The threshold is generous, since the background head can reject a candidate but not add one.

A whole batch is worked at once, since the host must wait for a GPU at every step whose size
depends on the data. There are five such steps, each a call of `nonzero`.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_ending.core.images.slide import Box
from napari_ending.core.network.proposal_decoder import MAP_STRIDE
from napari_ending.core.network.sampling import sample
from napari_ending.core.nuclei.outlines import DIRECTIONS, MAX_RADIUS_PX, RAYS
from napari_ending.core.runtime.devices import upload

STRENGTH_WIDTH = 3

_THRESHOLD = 0.1
_VOTE_SHARE = 0.35
_VOTES_OF_A_NUCLEUS = 2.0
_WHOLE_VOTE = 4096
_VOTE_REACH_CELLS = 4
WHOLE_CELL_PX = 14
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
_NOBODY = 2**20 - 1
"""In place of the index of a centre."""


class Proposals(NamedTuple):
    """A batch's candidate nuclei, before they have prototypes."""

    xy: Tensor
    """(n, 2) centres, in input pixels from the corner."""
    radii: Tensor
    """(n, RAYS), in input pixels."""
    strength: Tensor
    """(n, 3): the centre map, the votes and the foreground at each one's peak, each from 0 to 1."""
    is_wanted: Tensor
    """(n,): False for one that is there only as a neighbour of the others."""
    image: Tensor
    """(n,): the place in the batch of each one's image, in rising order."""


class _Peaks(NamedTuple):
    """Places where a nucleus may be."""

    image: Tensor
    xy: Tensor
    """(n, 2) in input pixels: the middle of a cell, or a click."""
    centres: Tensor
    """(n, 2): where each points to."""
    stands: Tensor
    """False for one that has given way to a higher peak in the same cell."""


def propose(
    maps: Tensor, clicks: Tensor | None = None, boxes: Sequence[Box] = (), reach_px: int = 0
) -> Proposals:
    """Candidates in the stacked maps of a batch, (images, 4, rows, columns).

    With `boxes`, one for each image, those whose peak lies in the box are wanted, and those within
    `reach_px` of it are kept. With `clicks`, (n, 2) on a single image, one is made at each click.
    Those come first, and only they are wanted.
    """
    planes = maps.float().transpose(0, 1).contiguous()
    centre, inside = planes[0].sigmoid(), planes[1].sigmoid()
    votes = _votes(planes[2:], inside)
    peaks = _peaks(_score(centre, votes), planes)
    if clicks is not None:
        stands = peaks.stands.new_ones(len(clicks))
        made = _Peaks(peaks.image.new_zeros(len(clicks)), clicks, clicks, stands)
        peaks = _Peaks(*map(torch.cat, zip(made, peaks, strict=True)))
    count = len(peaks.xy)
    is_wanted = torch.arange(count, device=maps.device) < (count if clicks is None else len(clicks))
    is_kept = peaks.stands
    if boxes:
        is_wanted = is_in(boxes, peaks.image, peaks.xy)
        is_kept = is_kept & is_in([box.grown(reach_px) for box in boxes], peaks.image, peaks.xy)
    kept = is_kept.nonzero()[:, 0]
    image, is_wanted = peaks.image[kept], is_wanted[kept]

    radii = _measure_rays(planes[1:], peaks, kept)
    if clicks is not None:
        # Where the decoder sees nothing, a disc of a small nucleus's size stands in.
        is_missed = is_wanted & (radii.mean(1) < _MISSED_RADIUS_PX / 2)
        radii.masked_fill_(is_missed[:, None], _MISSED_RADIUS_PX)
    cell = _cell(image, peaks.xy[kept].T, centre.shape)
    strength = [_at(centre, cell), _saturated(_at(votes, cell)), _at(inside, cell)]
    return Proposals(peaks.centres[kept], radii, torch.stack(strength, 1), is_wanted, image)


def is_in(boxes: Sequence[Box], image: Tensor, xy: Tensor) -> Tensor:
    """Whether each point lies in the box of its image."""
    low, high = upload(boxes, xy.device)[image].split(2, 1)
    return ((xy >= low) & (xy < high)).all(1)


def _cell(image: Tensor, xy: Iterable[Tensor], shape: Sequence[int]) -> Tensor:
    """The flat index of the cell at each x and y, in a map of (images, rows, columns)."""
    _, rows, columns = shape
    column, row = (
        (at / MAP_STRIDE).clamp_(0, side - 1).int()
        for at, side in zip(xy, (columns, rows), strict=True)
    )
    return column.add(row.add_(image.int() * rows), alpha=columns).long()


def _at(values: Tensor, cell: Tensor) -> Tensor:
    """`values.take(cell)`, which Apple's GPUs lack."""
    return values.flatten().gather(0, cell.flatten()).view(cell.shape)


def _votes(offset: Tensor, inside: Tensor) -> Tensor:
    image, row, column = (torch.arange(n, device=inside.device) for n in inside.shape)
    x, y = (column + 0.5) * MAP_STRIDE, (row[:, None] + 0.5) * MAP_STRIDE
    cell = _cell(image.view(-1, 1, 1), (offset[0] + x, offset[1] + y), inside.shape)
    votes = torch.zeros_like(inside)
    # In whole numbers, so that the sums are the same in whatever order a GPU adds them.
    weight = F.threshold(inside, 0.2, 0).mul_(_WHOLE_VOTE).round_()
    votes.view(-1).scatter_add_(0, cell.flatten(), weight.flatten())
    padded = F.pad(votes, (2, 2, 2, 2))
    for _ in range(2):  # A binomial blur, of standard deviation one cell.
        padded = (padded[:, :-2] + padded[:, 2:]).add_(padded[:, 1:-1], alpha=2)
        padded = (padded[..., :-2] + padded[..., 2:]).add_(padded[..., 1:-1], alpha=2)
    return padded / (256 * _WHOLE_VOTE)


def _saturated(votes: Tensor) -> Tensor:
    return 1 - (votes / -_VOTES_OF_A_NUCLEUS).exp_()


def _score(centre: Tensor, votes: Tensor) -> Tensor:
    """The logarithm of a weighted geometric mean. The floor keeps it off the slow path for zero."""
    of_centre, of_votes = centre.clamp(min=1e-9).log_(), _saturated(votes).clamp_(min=1e-9).log_()
    return of_centre.lerp_(of_votes, _VOTE_SHARE)


def _peaks(score: Tensor, planes: Tensor) -> _Peaks:
    padded = F.pad(score, (1, 1, 1, 1), value=-math.inf)
    highest = padded[:, :-2].maximum(padded[:, 1:-1]).maximum(padded[:, 2:])
    highest = highest[..., :-2].maximum(highest[..., 1:-1]).maximum(highest[..., 2:])
    image, row, column = (score >= highest.clamp_(min=math.log(_THRESHOLD))).nonzero().T
    xy = (torch.stack([column, row], 1) + 0.5) * MAP_STRIDE
    centres = xy + planes[2:, image, row, column].T
    return _Peaks(image, xy, centres, _highest_in_its_cell(image, xy, score, planes))


def _highest_in_its_cell(image: Tensor, xy: Tensor, score: Tensor, planes: Tensor) -> Tensor:
    """The middle of a whole cell has several peaks. Only the highest of them stands."""
    outwards = upload(DIRECTIONS, xy.device)[::4]
    ring = _cell(image[:, None], (xy[:, None] + WHOLE_CELL_PX * outwards).unbind(-1), score.shape)
    foreground, dx, dy = (_at(plane, ring) for plane in planes[1:])
    inwards = -(dx * outwards[:, 0] + dy * outwards[:, 1]) > 0.15 * WHOLE_CELL_PX
    large = ((inwards & (foreground > 0)).sum(1) >= 6).nonzero()[:, 0]
    if not len(large):
        return torch.ones_like(image, dtype=torch.bool)
    # Each peak of a whole cell spreads its height over a disc, and covers any that is lower.
    cell = _cell(image, xy.T, score.shape)
    height = _at(score, cell)
    around = xy[large, None] + upload(_disc(1.4 * WHOLE_CELL_PX), xy.device)
    disc = _cell(image[large, None], around.unbind(-1), score.shape)
    spread = height[large, None].expand_as(disc)
    cover = score.flatten().scatter_reduce(0, disc.flatten(), spread.flatten(), "amax")
    return _at(cover, cell) <= height


def _disc(radius_px: float) -> Tensor:
    """(n, 2): the steps, in pixels, from a cell to each cell within that distance."""
    reach = int(radius_px / MAP_STRIDE)
    span = torch.arange(-reach, reach + 1.0) * MAP_STRIDE
    steps = torch.cartesian_prod(span, span)
    return steps[steps.norm(dim=1) <= radius_px]


def _nearest_centre(peaks: _Peaks, shape: Sequence[int]) -> Tensor:
    """For each cell, the index of the nearest standing centre within reach, or `_NOBODY`."""
    centres, reach = peaks.centres, _VOTE_REACH_CELLS
    span = torch.arange(-reach, reach + 1, device=centres.device)
    x, y = ((centres.T[..., None] / MAP_STRIDE).floor() + span + 0.5) * MAP_STRIDE
    distance = (x - centres[:, :1]).square()[:, None] + (y - centres[:, 1:]).square()[..., None]
    # One integer holds the distance and then the index, so that a minimum finds both.
    # It has 32 bits, since Apple's GPUs cannot take the minimum of more before macOS 15.
    index = torch.arange(len(centres), dtype=torch.int32, device=centres.device)
    key = (distance * 8).int().flatten(1) * (_NOBODY + 1) + index[:, None]
    too_far = 2**30 + 2**29 + _NOBODY
    key.masked_fill_(~peaks.stands[:, None], too_far)
    cell = _cell(peaks.image.view(-1, 1, 1), (x[:, None], y[..., None]), shape)
    best = key.new_full([math.prod(shape)], too_far)
    return best.scatter_reduce_(0, cell.flatten(), key.flatten(), "amin").bitwise_and_(_NOBODY)


def _measure_rays(planes: Tensor, peaks: _Peaks, kept: Tensor) -> Tensor:
    """(kept, RAYS), from the planes of the foreground and the offset."""
    device, shape = planes.device, planes.shape[1:]
    if not len(kept):
        return planes.new_empty(0, RAYS)
    owner = _nearest_centre(peaks, shape)
    width, height = shape[2] * MAP_STRIDE, shape[1] * MAP_STRIDE
    # One column for each ray that is still inside its nucleus.
    nucleus = kept.repeat_interleave(RAYS)
    directions = upload(DIRECTIONS, device).repeat(len(kept), 1)
    rays = torch.cat([peaks.centres[nucleus], directions], 1).T.contiguous()
    image, nucleus = peaks.image[nucleus].int(), nucleus.int()
    length = planes.new_full(nucleus.shape, _MIN_RADIUS_PX)
    live, carried = torch.arange(len(length), device=device), torch.ones_like(length)
    for stage, edges in enumerate(_STAGES_PX):
        if stage:
            going = (carried > 0.05).nonzero()[:, 0]
            if not len(going):
                break
            live, carried, nucleus, image, rays = (
                t.index_select(-1, going) for t in (live, carried, nucleus, image, rays)
            )
        steps = upload((edges[1:] + edges[:-1]) / 2, device)[:, None]
        x, y = rays[0].addcmul(steps, rays[2]), rays[1].addcmul(steps, rays[3])
        logit, dx, dy = sample(planes, image, x * (2 / width) - 1, y * (2 / height) - 1, "border")
        chosen = _at(owner, _cell(image, (dx.add_(x), dy.add_(y)), shape))
        miss = dx.sub_(rays[0]).square_().add_(dy.sub_(rays[1]).square_())
        mine = (chosen == nucleus) | ((chosen == _NOBODY) & (miss < (_VOTE_SLACK * steps) ** 2))
        mine &= x.minimum(y).minimum((width - x).minimum(height - y)) >= 0
        # A steep sigmoid, summed over the steps, places the edge between two of them.
        total = torch.zeros_like(carried)
        for inside in logit.sub_(_EDGE_LOGIT).mul_(3).sigmoid_().mul_(mine):
            carried = carried.minimum(inside)
            total += carried
        length.index_add_(0, live, total, alpha=float(edges[1] - edges[0]))
    return length.view(-1, RAYS)
