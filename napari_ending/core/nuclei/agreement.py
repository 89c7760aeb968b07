"""What several labels on one nucleus come to: one label if they agree, and else a conflict.

A class agrees with its subtypes. Of the labels made by clicking only the latest counts, since it is
the same person's last word. Learning, scores, counts, exports and the canvas all follow this.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from napari_ending.core.nuclei.class_tree import is_kind_of
from napari_ending.core.nuclei.labels import Label, Source, points_of
from napari_ending.core.nuclei.matching import (
    CLICK_TOLERANCE_UM,
    MISSED_RADIUS_UM,
    Indices,
    Outlined,
    Outlines,
    distinct,
    drawn_outline_at,
    nucleus_clicked,
)
from napari_ending.core.nuclei.outlines import Floats


class Agreement(NamedTuple):
    """Some labels, sorted out. Rows are positions among the labels that were given."""

    labels: list[Label]
    """One for each nucleus whose labels agree, with the finest class and any outline."""
    rows: list[int]
    """The label that each of those takes its place from."""
    conflicts: list[list[int]]
    """The rows on each nucleus whose labels disagree."""


def agree(labels: Sequence[Label], found: Outlined, mpp: float) -> Agreement:
    """`labels` are one image's, oldest first. `found` must hold the model's nuclei under them."""
    agreed, conflicts = {}, []
    for rows in by_nucleus(labels, found, mpp):
        if len(rows) == 1:
            agreed[rows[0]] = labels[rows[0]]
            continue
        standing = _standing(rows, labels)
        finest = max((labels[row].name for row in standing), key=lambda name: name.count(":"))
        if all(is_kind_of(finest, labels[row].name) for row in standing):
            row = max(standing, key=lambda row: (labels[row].outline is not None, row))
            agreed[row] = labels[row]._replace(name=finest)
        else:
            conflicts.append(standing)
    rows = sorted(agreed)
    return Agreement([agreed[row] for row in rows], rows, conflicts)


def by_nucleus(labels: Sequence[Label], found: Outlined, mpp: float) -> list[list[int]]:
    """The rows of the labels on each nucleus. A drawn outline overrules the model's."""
    if not labels:
        return []
    pairs = np.concatenate([_outlines_alike(labels), _clicks_alike(labels, found, mpp)])
    graph = coo_array((np.ones(len(pairs), bool), pairs.T), (len(labels),) * 2)
    groups: dict[int, list[int]] = {}
    for row, nucleus in enumerate(connected_components(graph, directed=False)[1].tolist()):
        groups.setdefault(nucleus, []).append(row)
    return list(groups.values())


def describe_claim(label: Label) -> str:
    """Such as "stromal (a.csv)"."""
    origin = Path(label.file).name or ("clicked" if label.source >= Source.CLICK else "imported")
    return f"{label.name} ({origin})"


def _standing(rows: list[int], labels: Sequence[Label]) -> list[int]:
    """Those that no later click has replaced, nor any person's label where they are predictions."""
    imported = [row for row in rows if labels[row].source == Source.IMPORT]
    clicked = [row for row in rows if labels[row].source >= Source.CLICK]
    return imported + clicked[-1:] or rows[-1:]


def _outlines_alike(labels: Sequence[Label]) -> Indices:
    """Pairs of drawn outlines, each of which holds the other's centre."""
    drawn = np.flatnonzero([label.outline is not None for label in labels])
    tree = shapely.STRtree([labels[row].outline for row in drawn.tolist()])
    held = set(
        zip(
            *tree.query(shapely.points(points_of(labels)[drawn]), "intersects").tolist(),
            strict=True,
        )
    )
    mutual = [(a, b) for a, b in held if a < b and (b, a) in held]
    return drawn[np.array(mutual, np.intp).reshape(-1, 2)]


def _clicks_alike(labels: Sequence[Label], found: Outlined, mpp: float) -> Indices:
    """Pairs of a click and the drawn outline, or another click, that means the same nucleus."""
    clicks = np.flatnonzero([label.outline is None for label in labels])
    xy = points_of(labels)[clicks]
    rows = distinct(found.xy)
    centres = found.xy[rows]
    meant = nucleus_clicked(xy, Outlines(centres, found.radii[rows]), mpp)
    is_found = meant >= 0

    outline_at = drawn_outline_at(labels)
    partner = outline_at(xy)
    is_plain = partner < 0
    outside = is_found & is_plain
    partner[outside] = outline_at(centres[meant[outside]])
    free = is_found & (partner < 0)
    _, first, nucleus = np.unique(meant[free], return_index=True, return_inverse=True)
    partner[free] = clicks[free][first[nucleus]]

    # Clicks this close are meant for one thing, even if the edge of an outline runs between them.
    close = _pairs_within(MISSED_RADIUS_UM / mpp, xy[is_plain], clicks[is_plain])
    alone = partner < 0
    on_nothing = _pairs_within(
        (MISSED_RADIUS_UM + CLICK_TOLERANCE_UM) / mpp, xy[alone], clicks[alone]
    )
    return np.concatenate([np.stack([clicks, partner], 1)[~alone], close, on_nothing])


def _pairs_within(reach_px: float, xy: Floats, rows: Indices) -> Indices:
    return rows[KDTree(xy).query_pairs(reach_px, output_type="ndarray")]
