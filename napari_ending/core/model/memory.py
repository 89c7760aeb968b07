"""What a model has been taught: ENDING-M's memory, kept as prototypes rather than as images.

It holds the nuclei that people labelled, their fully labelled regions, and a sample of unlabelled
tissue from inside and outside those. Heads are fitted to the memory and the reference nuclei alone.
So a model can be extended without its slides, and a label's influence ends when its entry goes.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray

from napari_ending.core.nuclei.candidates import Located
from napari_ending.core.nuclei.channels import UNKNOWN
from napari_ending.core.nuclei.labels import Source
from napari_ending.core.nuclei.places import lowest_ranked, same_nucleus
from napari_ending.core.nuclei.regions import FULLY_LABELLED, Region

LABELS_PER_CLASS = 1000
TISSUE_SAMPLE = 3000
REGION_SAMPLE = 1000

_EARLIER_TISSUE = 1000
"""This much of the tissue sample is left to images that the latest step did not have."""


class CompleteRegion(NamedTuple):
    """An area in which every nucleus of one class has a label."""

    id: int
    image: int
    """The `Slide.key` of its image."""
    channel: int
    shape: shapely.Geometry
    lost_labels: bool = False
    """Whether some of the class's labels were over the limit, and are no longer remembered."""


@dataclass(frozen=True)
class Memory(Located):
    """One row for each remembered nucleus."""

    source: NDArray[np.uint8]
    channel: NDArray[np.int64]
    """A label's class. Other rows have `UNKNOWN`."""
    label_id: NDArray[np.int64]
    """The id of the label or region behind each row, or 0."""
    regions: tuple[CompleteRegion, ...] = ()

    @classmethod
    def of(
        cls,
        found: Located,
        source: ArrayLike,
        channel: ArrayLike = UNKNOWN,
        label_id: ArrayLike = 0,
    ) -> Memory:
        return cls(
            **vars(found),
            source=np.full(len(found), source, np.uint8),
            channel=np.full(len(found), channel, np.int64),
            label_id=np.full(len(found), label_id, np.int64),
        )

    @classmethod
    def empty(cls, width: int) -> Memory:
        return cls.of(Located.none(width), Source.TISSUE)

    @property
    def is_label(self) -> NDArray[np.bool_]:
        return self.channel != UNKNOWN

    @property
    def labelled(self) -> Memory:
        return self[self.is_label]

    @property
    def tissue(self) -> Memory:
        return self[self.source == Source.TISSUE]

    @property
    def sampled(self) -> Memory:
        """Each sampled nucleus once, with the channel of its label if it has one."""
        rest, labelled = self[~self.is_label], self.labelled
        itself, under_label = same_nucleus(rest, rest), same_nucleus(labelled, rest)
        channel = np.full(len(rest), UNKNOWN)
        channel[under_label[under_label >= 0]] = labelled.channel[under_label >= 0]
        _, first = np.unique(itself, return_index=True)
        return replace(rest, channel=channel[itself])[first]

    def ruled_out_of(self, channel: int) -> NDArray[np.bool_]:
        """Whether each row lies where every nucleus of that class has a label."""
        inside = np.zeros(len(self), bool)
        for region in self.regions:
            if region.channel == channel:
                own = self.image == region.image
                if region.lost_labels:  # Another region's sample may hold the nuclei of those.
                    own &= (self.source != Source.REGION) | (self.label_id == region.id)
                inside[own] |= Region(FULLY_LABELLED, region.shape).holds(self.xy[own])
        return inside

    def without(self, ids: Collection[int]) -> Memory:
        """Less these labels and regions."""
        regions = tuple(region for region in self.regions if region.id not in ids)
        return replace(self[~np.isin(self.label_id, list(ids))], regions=regions)

    def with_tissue(self, fresh: Memory, images: Collection[int]) -> Memory:
        """A fresh sample of `images` replaces their earlier tissue, and most of the rest."""
        earlier = self.tissue[~np.isin(self.tissue.image, list(images))]
        earlier = lowest_ranked(earlier, max(_EARLIER_TISSUE, TISSUE_SAMPLE - len(fresh)))
        fresh = lowest_ranked(fresh, TISSUE_SAMPLE - len(earlier))
        return Memory.joined([self[self.source != Source.TISSUE], earlier, fresh])

    def within_limits(self) -> Memory:
        """Sampled down, and in an order that does not depend on how it was put together."""
        labelled = lowest_ranked(self.labelled, len(self))
        # Over the limit, imported labels give way before those made one at a time.
        strongest_first = np.argsort(labelled.source <= Source.IMPORT, kind="stable")
        is_kept = np.ones(len(labelled), bool)
        for channel in np.unique(labelled.channel):
            own = strongest_first[labelled.channel[strongest_first] == channel]
            is_kept[own[LABELS_PER_CLASS:]] = False
        # Without their labels, these would count against their own class.
        rest = self[~self.is_label]
        rest = rest[same_nucleus(rest, labelled[~is_kept]) < 0]
        in_regions = lowest_ranked(rest[rest.source == Source.REGION], REGION_SAMPLE)
        tissue = lowest_ranked(rest.tissue, TISSUE_SAMPLE)
        cut_down = set(labelled.channel[~is_kept].tolist())
        regions = tuple(
            r._replace(lost_labels=True) if r.channel in cut_down else r for r in self.regions
        )
        return replace(Memory.joined([labelled[is_kept], tissue, in_regions]), regions=regions)

    @property
    def images_with_lost_labels(self) -> set[int]:
        return {region.image for region in self.regions if region.lost_labels}
