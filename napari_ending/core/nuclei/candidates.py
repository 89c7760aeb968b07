"""Candidate nuclei with their prototypes: all that is kept of a tile once the network has run."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from napari_ending.core.nuclei.outlines import RAYS, Floats
from napari_ending.core.runtime.columns import Columns

CONTEXT_SCALE = 127
"""Context is kept in one byte for each number, since caches and model files are full of it."""


class Seen(Protocol):
    """Any table of nuclei as a network saw them: all that heads need to classify them."""

    @property
    def prototypes(self) -> NDArray[np.float16]: ...
    @property
    def context(self) -> NDArray[np.int8]: ...


@dataclass(frozen=True)
class Candidates(Columns):
    """What the network proposes as nuclei, before the heads accept and classify them."""

    xy: Floats
    """(n, 2) centres, in full-resolution pixels from the image's top-left corner."""
    radii: NDArray[np.float16]
    """(n, RAYS), in full-resolution pixels."""
    prototypes: NDArray[np.float16]
    """(n, width)."""
    context: NDArray[np.int8]
    """(n, width): the mean prototype of each one's neighbourhood, times `CONTEXT_SCALE`."""

    @classmethod
    def none(cls, width: int) -> Candidates:
        vectors = np.empty((0, width), np.float16)
        return cls(
            np.empty((0, 2)), np.empty((0, RAYS), np.float16), vectors, vectors.astype(np.int8)
        )


@dataclass(frozen=True)
class Located(Candidates):
    """Candidates from any number of images."""

    image: NDArray[np.int64]
    """The `Slide.key` of each one's image."""

    @staticmethod
    def on(image: int, found: Candidates) -> Located:
        keys = np.full(len(found), image, np.int64)
        return Located(found.xy, found.radii, found.prototypes, found.context, keys)

    @classmethod
    def none(cls, width: int) -> Located:
        return Located.on(0, Candidates.none(width))


def as_context(means: NDArray[np.floating]) -> NDArray[np.int8]:
    """Means of prototypes, in the form in which context is kept."""
    return (means.astype(np.float32) * CONTEXT_SCALE).round().clip(-127, 127).astype(np.int8)
