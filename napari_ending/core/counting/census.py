"""Every counted nucleus of one image, in about 25 bytes each, so that a cohort's can be kept."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_ending.core.inference.prediction import NucleusStream
from napari_ending.core.nuclei.class_tree import is_kind_of
from napari_ending.core.nuclei.outlines import RAYS, Floats
from napari_ending.core.runtime.columns import Columns


@dataclass(frozen=True)
class Census(Columns):
    """Where each nucleus is, what it is called, and what else it might be."""

    xy: NDArray[np.float32]
    radius_px: NDArray[np.float16]
    channel: NDArray[np.uint8]
    labelled: NDArray[np.bool_]
    probabilities: NDArray[np.float16]
    """(nuclei, the model's channels)."""
    names: tuple[str, ...]
    """Of the model's channels, and then of classes that only labels have."""

    @property
    def radii(self) -> Floats:
        """Each nucleus as a circle."""
        return np.broadcast_to(self.radius_px[:, None], (len(self), RAYS))

    def is_called(self, name: str) -> NDArray[np.bool_]:
        """Whether each is given that class, or one of its subtypes."""
        return self._kinds_of(name)[self.channel]

    def probability_of(self, name: str) -> NDArray[np.float64]:
        """With its subtypes."""
        own = self._kinds_of(name)[: self.probabilities.shape[1]]
        return self.probabilities[:, own].sum(1, dtype=np.float64).clip(0, 1)

    def _kinds_of(self, name: str) -> NDArray[np.bool_]:
        return np.array([is_kind_of(one, name) for one in self.names])


def take_census(stream: NucleusStream) -> Census:
    """This reads the stream to its end."""
    parts = [
        Census(
            xy=nuclei.xy.astype(np.float32),
            radius_px=nuclei.radii.mean(1).astype(np.float16),
            channel=nuclei.channel,
            labelled=nuclei.labelled,
            probabilities=stream.model.heads.probabilities(found).half().numpy(),
            names=tuple(c.name for c in nuclei.channels),
        )
        for nuclei, found in stream.with_candidates()
    ]
    return Census.joined(parts)
