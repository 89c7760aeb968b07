"""The one meaning of "the same nucleus".

A position belongs to the nucleus whose outline holds it. So a label, kept as a position, and a
nucleus that another device or network found, known by its centre, are matched by the same rule.
Only a person's click is allowed to miss the outline, by `CLICK_TOLERANCE_UM`.

Positions are (n, 2) arrays of x and y in the pixels of one image, and -1 stands for no match.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.spatial import KDTree

from napari_ending.core.nuclei.labels import Label, points_of
from napari_ending.core.nuclei.outlines import RAYS, Floats

CLICK_TOLERANCE_UM = 1.0
MISSED_RADIUS_UM = 2.0
"""A click on nothing stands for a disc of this radius, so that a second click finds its label."""

Indices = NDArray[np.intp]

_NEAREST_TRIED = 6


class Outlined(Protocol):
    """Any table of star-convex outlines."""

    @property
    def xy(self) -> Floats: ...
    @property
    def radii(self) -> Floats: ...


class Outlines(NamedTuple):
    """Outlines with nothing else known about them."""

    xy: Floats
    radii: Floats


def nucleus_at(points: Floats, nuclei: Outlined, tolerance_px: float = 0) -> Indices:
    """For each point, the nucleus that holds it. Of several, the one that it is most central in."""
    if not len(nuclei.xy) or not len(points):
        return np.full(len(points), -1)
    nearby, distance, edge = _nearby(points, nuclei)
    is_held = distance <= edge + tolerance_px
    best = np.where(is_held, distance / edge, np.inf).argmin(1)
    return np.where(is_held.any(1), nearby[np.arange(len(points)), best], -1)


def outranked(nuclei: Outlined, rank: Floats) -> NDArray[np.bool_]:
    """Whether each holds the centre of one of higher rank, or has its own held by one."""
    result = np.zeros(len(rank), bool)
    if len(rank):
        nearby, distance, edge = _nearby(nuclei.xy, nuclei)
        held, column = np.nonzero(distance <= edge)
        holder = nearby[held, column]
        result[held[rank[holder] > rank[held]]] = True
        result[holder[rank[held] > rank[holder]]] = True
    return result


def nucleus_clicked(clicks: Floats, nuclei: Outlined, mpp: float) -> Indices:
    """For each click, the nucleus that it means."""
    return nucleus_at(clicks, nuclei, CLICK_TOLERANCE_UM / mpp)


def holds_any(nuclei: Outlined, points: Floats) -> NDArray[np.bool_]:
    """For each nucleus, whether one of the points belongs to it."""
    if len(nuclei.xy) and len(points):
        # The points may be a whole slide's, and the nuclei one tile's.
        reach = float(nuclei.radii.max())
        is_near = (points >= nuclei.xy.min(0) - reach) & (points <= nuclei.xy.max(0) + reach)
        points = points[is_near.all(1)]
    return np.isin(np.arange(len(nuclei.xy)), nucleus_at(points, nuclei))


def drawn_outline_at(labels: Sequence[Label]) -> Callable[[Floats], Indices]:
    """A function from points to the last label whose drawn outline holds each."""
    tree = shapely.STRtree([label.outline for label in labels])

    def holders(points: Floats) -> Indices:
        holder = np.full(len(points), -1)
        if len(tree):
            point, label = tree.query(shapely.points(points), "intersects")
            np.maximum.at(holder, point, label)
        return holder

    return holders


def distinct(points: Floats) -> Indices:
    """The first row of each different point, in order of x and then of y."""
    # As complex numbers, since NumPy holds the GIL while it sorts rows.
    return np.unique(points[:, 0] + 1j * points[:, 1], return_index=True)[1]


def label_of_each(labels: Sequence[Label], nuclei: Outlined) -> Indices:
    """For each nucleus, the label that lies in it, or else whose drawn outline holds it."""
    label = drawn_outline_at(labels)(nuclei.xy)
    clicked = nucleus_at(points_of(labels), nuclei)
    label[clicked[clicked >= 0]] = np.flatnonzero(clicked >= 0)
    return label


def pair_up(a: Outlined, b: Outlined) -> tuple[Indices, Indices]:
    """Rows of `a` and of `b`, one to one, in which either outline holds the other's centre."""
    in_a = np.append(np.arange(len(a.xy)), nucleus_at(b.xy, a))
    in_b = np.append(nucleus_at(a.xy, b), np.arange(len(b.xy)))
    return _closest_first(a.xy, b.xy, in_a, in_b)


def pair_clicks(clicks: Floats, nuclei: Outlined, mpp: float) -> tuple[Indices, Indices]:
    """Rows of `clicks` and of `nuclei`, one to one. A nucleus keeps its most central click."""
    meant = nucleus_clicked(clicks, nuclei, mpp)
    return _closest_first(clicks, nuclei.xy, np.arange(len(clicks)), meant)


def _nearby(points: Floats, nuclei: Outlined) -> tuple[Indices, Floats, Floats]:
    """Each point's nearest nuclei, and how far it and their edge are from their centres."""
    ranks = range(1, min(len(nuclei.xy), _NEAREST_TRIED) + 1)
    _, nearby = KDTree(nuclei.xy).query(points, k=list(ranks))
    dx, dy = (points[:, None] - nuclei.xy[nearby]).transpose(2, 0, 1)
    ray = np.round(np.arctan2(dy, dx) * RAYS / (2 * np.pi)).astype(int) % RAYS
    return nearby, np.hypot(dx, dy), nuclei.radii[nearby, ray]


def _closest_first(a: Floats, b: Floats, in_a: Indices, in_b: Indices) -> tuple[Indices, Indices]:
    """Of the possible pairs, as many as share no row."""
    possible = np.stack([in_a, in_b], 1)[(in_a >= 0) & (in_b >= 0)]
    distance = np.linalg.norm(a[possible[:, 0]] - b[possible[:, 1]], axis=1)
    partner_of, taken = dict[int, int](), set[int]()
    for row_a, row_b in possible[distance.argsort(kind="stable")].tolist():
        if row_a not in partner_of and row_b not in taken:
            partner_of[row_a] = row_b
            taken.add(row_b)
    pairs = np.array(sorted(partner_of.items()), np.intp).reshape(-1, 2)
    return pairs[:, 0], pairs[:, 1]
