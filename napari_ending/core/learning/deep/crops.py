"""Where a deep step's crops come from. Most hold a label, and each class has an equal share."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence

import torch

from napari_ending.core.learning.deep.batches import BatchPlan, CropPlan, Window
from napari_ending.core.learning.deep.patches import Anchor, Patch

_REACH_PX = 112
"""A crop is drawn from within this distance of its anchor."""
_WITH_A_LABEL = 0.65
_WHOLE_CELL_UM2 = 120
_RESTAINED = 0.5
_TRANSPLANTED = 0.5


class CropPlanner:
    """Makes the cheap random choices. A plan holds all that another process needs for the rest."""

    def __init__(self, patches: Sequence[Patch], mpp: float, seed: int) -> None:
        self._mpp, self._random = mpp, random.Random(seed)
        unlabelled = [patch for patch in patches if patch.anchors and not patch.has_labels]
        self._unlabelled = unlabelled or [patch for patch in patches if patch.anchors]
        by_class = defaultdict(list)
        for patch in patches:
            for anchor in patch.anchors if patch.has_labels else ():
                by_class[anchor[0]].append((patch, anchor))
        self._by_class = list(by_class.values())
        self._whole_cells = _whole_cell_channels(patches, mpp)

    def plans(self, size: int) -> Iterator[BatchPlan]:
        """Without end."""
        while True:
            crops = [self._crop() for _ in range(size)]
            yield BatchPlan(crops, self._mpp, self._random.getrandbits(32))

    def _crop(self) -> CropPlan:
        choice, chance = self._random.choice, self._random.random
        tissue = choice(self._unlabelled)
        elsewhere = _around(tissue, choice(tissue.anchors))
        if chance() > _WITH_A_LABEL:
            return CropPlan(elsewhere)
        patch, anchor = choice(choice(self._by_class))
        if anchor[0] not in self._whole_cells:
            return CropPlan(_around(patch, anchor))
        return CropPlan(
            _around(patch, anchor),
            stained_like=tissue.rgb[:, ::4, ::4] if chance() < _RESTAINED else None,
            host=elsewhere if chance() < _TRANSPLANTED else None,
        )


def _around(patch: Patch, anchor: Anchor) -> Window:
    def span(at: float, side: int) -> slice:
        start = max(min(int(at) - _REACH_PX, side - 2 * _REACH_PX), 0)
        return slice(start, start + 2 * _REACH_PX)

    rows, columns = map(span, (anchor[2], anchor[1]), patch.ids.shape)
    return Window(patch.rgb[:, rows, columns], patch.ids[rows, columns], patch.painted)


def _whole_cell_channels(patches: Sequence[Patch], mpp: float) -> set[int]:
    """Only these are restained and transplanted. A nucleus is known partly by what surrounds it."""
    parts = []
    for patch in patches:
        painted = patch.painted
        pixels = torch.bincount(patch.ids.flatten(), minlength=len(painted.target))
        parts.append(torch.stack([painted.target, pixels])[:, painted.outlined & (pixels > 0)])
    channel, pixels = torch.cat(parts, 1)
    return {
        c
        for c in channel.unique().tolist()
        if pixels[channel == c].median() * mpp**2 > _WHOLE_CELL_UM2
    }
