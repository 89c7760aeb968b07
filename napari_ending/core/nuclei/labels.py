"""A label: a person's word on the nucleus at one place."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_ending.core.images.slide import Slide
from napari_ending.core.runtime.errors import EndingError


class Source(IntEnum):
    """Where a label, or an entry of a model's memory, came from. The numbers are stored."""

    TISSUE = 1
    """Unlabelled."""
    PREDICTION = 2
    """Imported by version 0.1 from its own results. It teaches, but is no evidence in a review."""
    IMPORT = 3
    CLICK = 4
    ANSWER = 5
    """The model chose the nucleus, so it is no fair sample of its class."""
    REGION = 6
    """Unlabelled, and remembered because it lies in a fully labelled region."""


class Label(NamedTuple):
    """Held by position, never by a candidate's number, so that it outlives any network."""

    x: float
    y: float
    name: str
    source: Source = Source.CLICK
    id: int = 0
    """Set by a project, so that deleting the label there can remove it from a memory."""
    outline: shapely.Geometry | None = None
    """In full-resolution pixels. A click has none."""
    file: str = ""
    """The path of the file, or the name of the layer, that it was imported from."""


class Relabelling(NamedTuple):
    """The labels that one action adds, and those that they replace."""

    new: Sequence[Label]
    old: Sequence[Label]


def by_people(labels: Sequence[Label]) -> list[Label]:
    return [label for label in labels if label.source != Source.PREDICTION]


def points_of(labels: Sequence[Label]) -> NDArray[np.float64]:
    # From a generator, so that other threads get their turn meanwhile.
    return np.fromiter((v for label in labels for v in label[:2]), float).reshape(-1, 2)


def positions(slide: Slide, labels: Sequence[Label]) -> NDArray[np.float64]:
    """The labels' x and y, which must lie on the slide."""
    xy = points_of(labels)
    outside = np.flatnonzero(~((xy >= 0) & (xy <= slide.size)).all(1))
    if len(outside):
        (x, y), (width, height) = xy[outside[0]], slide.size
        raise EndingError(
            f"{len(outside)} of {len(xy)} labels lie outside {slide.name}, which is "
            f"{width} x {height} pixels. The first is at x={x:g}, y={y:g}."
        )
    return xy.clip(max=np.array(slide.size) - 0.01)
