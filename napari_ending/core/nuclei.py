"""Classified nuclei: what prediction gives."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_ending.core.classes import NucleusClass
from napari_ending.core.network.channels import BACKGROUND
from napari_ending.core.outlines import Floats, areas, vertices

_COLUMNS = ("xy", "radii", "channel", "confidence", "labelled")


@dataclass(frozen=True, repr=False)
class Nuclei:
    """Indexing selects nuclei, as in `nuclei[nuclei.confidence > 0.8]`."""

    xy: Floats
    """(n, 2) centres, in full-resolution pixels from the image's top-left corner."""
    radii: Floats
    channel: NDArray[np.uint8]
    """Indices into `channels`."""
    confidence: NDArray[np.float32]
    labelled: NDArray[np.bool_]
    """Whether the class is a person's label rather than the model's prediction."""
    channels: tuple[NucleusClass, ...]
    mpp: float

    def __len__(self) -> int:
        return len(self.xy)

    def __getitem__(self, index: Any) -> "Nuclei":
        return replace(self, **{name: getattr(self, name)[index] for name in _COLUMNS})

    def __repr__(self) -> str:
        return f"<Nuclei {self.counts}>"

    @staticmethod
    def joined(parts: Sequence["Nuclei"]) -> "Nuclei":
        columns: Any = {n: np.concatenate([getattr(part, n) for part in parts]) for n in _COLUMNS}
        return replace(parts[0], **columns)

    @property
    def classes(self) -> NDArray[np.str_]:
        return np.array([c.name for c in self.channels])[self.channel]

    @property
    def counts(self) -> dict[str, int]:
        totals = np.bincount(self.channel, minlength=len(self.channels)).tolist()
        return {c.name: totals[i] for i, c in enumerate(self.channels) if i != BACKGROUND}

    @property
    def outlines(self) -> Floats:
        """(n, 32, 2) polygons, in the coordinates of `xy`."""
        return vertices(self.xy, self.radii)

    @property
    def areas_um2(self) -> NDArray[np.floating]:
        return areas(self.radii.astype(np.float32)) * self.mpp**2
