"""Candidate nuclei with their prototypes: all that is kept of a tile once the network has run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_ending.core.outlines import RAYS, Floats


@dataclass(frozen=True)
class Candidates:
    xy: Floats
    """(n, 2) centres, in full-resolution pixels from the image's top-left corner."""
    radii: NDArray[np.float16]
    """(n, RAYS), in full-resolution pixels."""
    prototypes: NDArray[np.float16]
    """(n, width)."""

    def __len__(self) -> int:
        return len(self.xy)

    def __getitem__(self, index: Any) -> "Candidates":
        return Candidates(self.xy[index], self.radii[index], self.prototypes[index])

    @classmethod
    def none(cls, width: int) -> "Candidates":
        return cls(
            np.empty((0, 2)), np.empty((0, RAYS), np.float16), np.empty((0, width), np.float16)
        )

    @classmethod
    def joined(cls, parts: Sequence["Candidates"]) -> "Candidates":
        return cls(
            np.concatenate([part.xy for part in parts]),
            np.concatenate([part.radii for part in parts]),
            np.concatenate([part.prototypes for part in parts]),
        )
