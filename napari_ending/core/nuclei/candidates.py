"""Candidate nuclei with their prototypes: all that is kept of a tile once the network has run."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_ending.core.nuclei.outlines import RAYS, Floats
from napari_ending.core.runtime.columns import Columns


@dataclass(frozen=True)
class Candidates(Columns):
    """What the network proposes as nuclei, before the heads accept and classify them."""

    xy: Floats
    """(n, 2) centres, in full-resolution pixels from the image's top-left corner."""
    radii: NDArray[np.float16]
    """(n, RAYS), in full-resolution pixels."""
    prototypes: NDArray[np.float16]
    """(n, width)."""
    context: NDArray[np.float16]
    """(n, width): the mean prototype of each one's neighbourhood."""

    @classmethod
    def none(cls, width: int) -> "Candidates":
        vectors = np.empty((0, width), np.float16)
        return cls(np.empty((0, 2)), np.empty((0, RAYS), np.float16), vectors, vectors)
