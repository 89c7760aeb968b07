"""Classified nuclei: what prediction gives."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from napari_ending.core.images.verdict import Verdict
from napari_ending.core.nuclei.channels import BACKGROUND
from napari_ending.core.nuclei.class_tree import tree_of, with_subtypes
from napari_ending.core.nuclei.classes import NucleusClass
from napari_ending.core.nuclei.outlines import Floats, areas, vertices
from napari_ending.core.runtime.columns import Columns


@dataclass(frozen=True, repr=False)
class Nuclei(Columns):
    """The nuclei of one image, with a row of each array for each nucleus.

    Example:
        >>> sure = nuclei[nuclei.confidence > 0.8]
        >>> sure.counts, sure.areas_um2.mean()
    """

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
    verdict: Verdict = field(default_factory=Verdict)
    """On the image that they were found in."""

    def __repr__(self) -> str:
        return f"<Nuclei {self.counts}>"

    @property
    def classes(self) -> NDArray[np.str_]:
        return np.array([c.name for c in self.channels])[self.channel]

    @property
    def counts(self) -> dict[str, int]:
        """The number called each class. A nucleus of a subtype counts only under the subtype."""
        counts = np.bincount(self.channel, minlength=len(self.channels)).tolist()
        order = tree_of(self.channels).in_order()
        return {self.channels[i].name: counts[i] for i in order if i != BACKGROUND}

    @property
    def totals(self) -> dict[str, int]:
        """The number in each class, with its subtypes included."""
        return with_subtypes(self.counts)

    @property
    def outlines(self) -> Floats:
        """(n, 32, 2) polygons, in the coordinates of `xy`."""
        return vertices(self.xy, self.radii)

    @property
    def areas_um2(self) -> NDArray[np.floating]:
        return areas(self.radii) * self.mpp**2
