"""The unlabelled nuclei that heads are fitted against: the user's tissue, and the bank."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from napari_ending.core.model.head_inputs import Inputs
from napari_ending.core.model.heads import Heads
from napari_ending.core.model.model import Model
from napari_ending.core.nuclei.channels import UNKNOWN, UNSEEN


class Unlabelled(NamedTuple):
    """Both samples, as heads see them."""

    tissue: Inputs
    ruled_out: Tensor
    """(tissue, channels): whether a fully labelled region says that it is not of that class."""
    bank: Inputs
    image: Tensor
    """(tissue,): the image that each nucleus is on."""
    labelled_images: int
    """How many images have labels of any class. They share a part of the tissue sample."""

    def as_if_alone(self, images: Tensor) -> Unlabelled:
        """Resampled so that one class's `images` have the share that they would without the others.

        Otherwise labels of another class, on other images, would make this one look rarer.
        """
        is_own = torch.isin(self.image, images)
        own, count = int(is_own.sum()), len(is_own)
        boost = min(self.labelled_images / len(images.unique()), count / 2 / max(own, 1))
        if boost <= 1:
            return self
        copies = torch.where(is_own, boost, (count - boost * own) / (count - own))
        rows = torch.searchsorted(copies.cumsum(0), torch.arange(count) + 0.5)
        return self.select(rows.clamp(max=count - 1), slice(None))

    def select(self, in_tissue: Tensor, in_bank: Tensor | slice) -> Unlabelled:
        return self._replace(
            tissue=self.tissue[in_tissue],
            ruled_out=self.ruled_out[in_tissue],
            bank=self.bank[in_bank],
            image=self.image[in_tissue],
        )


class Samples:
    """A model's tissue and bank, from which each level of its class tree takes its own."""

    def __init__(self, heads: Heads, model: Model) -> None:
        tissue, bank = model.memory.sampled, heads.inputs(model.reference.bank)
        ruled_out = np.stack([tissue.ruled_out_of(c) for c in range(heads.channels)], 1)
        # What the base heads cannot name is of no old class, and may be of the one being taught.
        is_named = heads.classify(bank).channel != UNSEEN
        self._all = Unlabelled(
            heads.inputs(tissue),
            torch.from_numpy(ruled_out),
            bank[is_named],
            torch.from_numpy(tissue.image),
            len(np.unique(model.memory.labelled.image)),
        )
        self._label, self._tree = tissue.channel, model.tree

    def at_the_top(self) -> Unlabelled:
        return self._all.select(torch.from_numpy(self._label == UNKNOWN), slice(None))

    def within(self, parent: int, heads: Heads) -> Unlabelled:
        """The nuclei called `parent`. A parent's label leaves the subtype unknown."""
        is_open = np.isin(self._label, [UNKNOWN, *self._tree.lineage(parent)])
        in_tissue = heads.classify(self._all.tissue).channel == parent
        in_bank = heads.classify(self._all.bank).channel == parent
        return self._all.select(torch.from_numpy(in_tissue & is_open), torch.from_numpy(in_bank))


def nuclei_to_obey(
    labels: Inputs, column: Tensor, tissue: Inputs, ruled_out: Tensor
) -> tuple[Inputs, Tensor]:
    """The labels and then the tissue that regions speak for, with the columns that each allows."""
    is_spoken_for = ruled_out.any(1)
    allowed = [F.one_hot(column, ruled_out.shape[1]).bool(), ~ruled_out[is_spoken_for]]
    return labels + tissue[is_spoken_for], torch.cat(allowed)
