"""ENDING-M's memory, kept as prototypes rather than as images.

It holds a sample of step 1's nuclei, the nuclei that users have labelled, and a sample of their
unlabelled tissue. A quick step trains on the memory and on nothing else, so a model can be
extended without the slides it was taught on, and a label's influence ends when its entry goes.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from napari_ending.core.nuclei.channels import UNKNOWN
from napari_ending.core.nuclei.labels import Source
from napari_ending.core.runtime.columns import Columns

LABELS_PER_CLASS = 1000
TISSUE_SAMPLE = 3000
_EARLIER_TISSUE = 1000


@dataclass(frozen=True)
class Memory(Columns):
    prototypes: NDArray[np.float16]
    channel: NDArray[np.int64]
    source: NDArray[np.uint8]
    label_id: NDArray[np.int64]
    """The id of the project's label behind each entry, or 0."""

    @classmethod
    def of(
        cls,
        prototypes: NDArray[np.float16],
        source: ArrayLike,
        channel: ArrayLike = UNKNOWN,
        label_id: ArrayLike = 0,
    ) -> "Memory":
        def column(values: ArrayLike, dtype: type) -> Any:
            return np.full(len(prototypes), values, dtype)

        columns = column(channel, np.int64), column(source, np.uint8), column(label_id, np.int64)
        return cls(prototypes, *columns)

    @property
    def is_label(self) -> NDArray[np.bool_]:
        return self.source > Source.TISSUE

    @property
    def labelled(self) -> "Memory":
        return self[self.is_label]

    @property
    def tissue(self) -> "Memory":
        return self[self.source == Source.TISSUE]

    @property
    def base(self) -> "Memory":
        return self[self.source == Source.BASE]

    @property
    def keys(self) -> NDArray[np.uint64]:
        return nucleus_keys(self.prototypes)

    def without(self, label_ids: Collection[int]) -> "Memory":
        return self[~np.isin(self.label_id, list(label_ids))]

    def updated(self, labelled: "Memory", tissue: "Memory") -> "Memory":
        """A new label replaces any on the same nucleus. New tissue displaces most of the old."""
        kept = self.labelled.without(labelled.label_id[labelled.label_id != 0])
        labels = Memory.joined([kept, labelled])[::-1]
        labels = labels[np.unique(labels.keys, return_index=True)[1]]
        # Over the limit, imported labels give way before those made one at a time.
        labels = labels[np.argsort(labels.source <= Source.IMPORT, kind="stable")]
        by_class = [labels[labels.channel == c][:LABELS_PER_CLASS] for c in set(labels.channel)]

        earlier = self.tissue[~np.isin(self.tissue.keys, tissue.keys)]
        earlier = earlier.sample(max(_EARLIER_TISSUE, TISSUE_SAMPLE - len(tissue)))
        fresh = tissue.sample(TISSUE_SAMPLE - len(earlier))
        return Memory.joined([self.base, *by_class, earlier, fresh])

    def sample(self, count: int) -> "Memory":
        """At random, yet the same nuclei whenever they are among those offered."""
        return self[np.unique(self.keys, return_index=True)[1][:count]]


def nucleus_keys(prototypes: NDArray[np.float16]) -> NDArray[np.uint64]:
    """A hash of each prototype, which tells one nucleus from another without its position."""
    bits = np.ascontiguousarray(prototypes).view(np.uint16)
    multipliers = np.random.PCG64(0).random_raw(bits.shape[1]) | np.uint64(1)
    return bits @ multipliers
