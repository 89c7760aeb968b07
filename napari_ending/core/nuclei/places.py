"""Where nuclei are: on which image, and at what position. That holds on any device and network."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from napari_ending.core.nuclei.candidates import Located
from napari_ending.core.nuclei.matching import Indices, Outlines, nucleus_at
from napari_ending.core.nuclei.outlines import Floats
from napari_ending.core.runtime.columns import Columns

_RANK_GRID_PX = 4
"""Positions are rounded to this, so that a nucleus nearly always ranks alike on any device."""


@dataclass(frozen=True)
class Places(Columns):
    """The centres of nuclei on any number of images."""

    image: NDArray[np.int64]
    """The `Slide.key` of each one's image."""
    xy: Floats
    """(n, 2), in full-resolution pixels."""

    @classmethod
    def none(cls) -> Places:
        return cls(np.empty(0, np.int64), np.empty((0, 2)))


def same_nucleus(places: Places | Located, nuclei: Located) -> Indices:
    """For each place, the row of `nuclei` that is on its image and holds it, or -1."""
    rows = np.full(len(places), -1)
    for image in np.intersect1d(places.image, nuclei.image):
        own, there = places.image == image, np.flatnonzero(nuclei.image == image)
        holder = nucleus_at(places.xy[own], Outlines(nuclei.xy[there], nuclei.radii[there]))
        rows[own] = np.append(there, -1)[holder]
    return rows


def lowest_ranked[Table: Located](table: Table, count: int) -> Table:
    """A fair sample, whose members and order do not depend on the order that they came in."""
    column, row = (table.xy // _RANK_GRID_PX).astype(np.int64).T
    ranks = random_ranks(table.image, row, column)
    return table[np.lexsort((*table.xy.T, ranks))[:count]]


def random_ranks(*keys: ArrayLike) -> NDArray[np.uint64]:
    """Numbers that look random, but are the same whenever the whole-number keys are."""
    state = np.zeros(1, np.uint64)
    for key in keys:  # The mixing function of SplitMix64.
        state = state + np.asarray(key).astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        state ^= state >> np.uint64(31)
    return state
