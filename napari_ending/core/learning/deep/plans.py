"""Where a deep step's crops come from. Most hold a label, and each class has an equal share."""

import random
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from napari_ending.core.learning.deep.patches import Anchor, Patch
from napari_ending.core.learning.training import chance
from napari_ending.core.learning.training.augmentation import random_warps
from napari_ending.core.learning.training.crops import Cuts
from napari_ending.core.nuclei.outlines import WHOLE_CELL_UM2

CROP_PX = 160

_JITTER_PX = 48
_WITH_A_LABEL = 0.65
_RESTAINED = 0.5
_TRANSPLANTED = 0.5

_Place = tuple[int, Anchor]
"""The index of a patch, and a place in it."""


class Plan(NamedTuple):
    """What the crops of one update are made of."""

    cuts: Cuts
    hosts: Cuts
    """For each crop, other tissue."""
    is_restained: Tensor
    """Whether the crop is to take its host's stain."""
    is_transplanted: Tensor
    """Whether its outlined cells are to be moved into its host."""

    def first(self, count: int) -> Plan:
        rows = slice(count)
        cuts, hosts = self.cuts.rows(rows), self.hosts.rows(rows)
        return Plan(cuts, hosts, self.is_restained[rows], self.is_transplanted[rows])


class Planner:
    """Makes the choices that need no pixels."""

    def __init__(self, patches: Sequence[Patch], mpp: float, seed: int) -> None:
        self._patches, self._mpp, self._random = patches, mpp, random.Random(seed)
        usable = [index for index, patch in enumerate(patches) if patch.anchors]
        unlabelled = [index for index in usable if not patches[index].has_labels] or usable
        sample = [index for index in unlabelled if patches[index].is_sample_tissue]
        self._unlabelled = [unlabelled, unlabelled, sample or unlabelled]
        """A third of these crops at least are of the sample tissue."""
        by_class = defaultdict(list)
        for index, patch in enumerate(patches):
            for anchor in patch.anchors if patch.has_labels else ():
                by_class[anchor.channel].append((index, anchor))
        self._by_class = list(by_class.values())

    def plan(self, size: int) -> Plan:
        choice = self._random.choice
        places = [
            choice(choice(self._by_class))
            if self._random.random() < _WITH_A_LABEL
            else self._elsewhere()
            for _ in range(size)
        ]
        # A nucleus is known partly by what surrounds it, so only whole cells are moved.
        area_um2 = torch.tensor([anchor.drawn_area for _, anchor in places]) * self._mpp**2
        is_cell = area_um2 > WHOLE_CELL_UM2
        return Plan(
            self._cuts(places),
            self._cuts([self._elsewhere() for _ in range(size)]),
            is_restained=is_cell & chance.flags(_RESTAINED, size),
            is_transplanted=is_cell & chance.flags(_TRANSPLANTED, size),
        )

    def _elsewhere(self) -> _Place:
        index = self._random.choice(self._random.choice(self._unlabelled))
        return index, self._random.choice(self._patches[index].anchors)

    def _cuts(self, places: Sequence[_Place]) -> Cuts:
        """Round those places, and as far as may be within their patches."""
        xy = torch.tensor([(anchor.x, anchor.y) for _, anchor in places])
        size = torch.tensor([self._patches[index].ids.shape[::-1] for index, _ in places])
        inset = (size / 2).clamp(max=CROP_PX / 2)
        centre = xy.clamp(inset, size - inset) + _JITTER_PX * (chance.uniform(*xy.shape) - 0.5)
        image = torch.tensor([index for index, _ in places])
        return Cuts(image, centre.round(), random_warps(len(places)))
