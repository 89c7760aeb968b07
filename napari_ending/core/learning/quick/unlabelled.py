"""The unlabelled nuclei that heads are fitted against: the user's tissue, and the bank."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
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


class Samples:
    """A model's tissue and bank, from which each level of its class tree takes its own."""

    def __init__(self, heads: Heads, model: Model) -> None:
        tissue, bank = model.memory.sampled, heads.inputs(model.reference.bank)
        ruled_out = np.stack([tissue.ruled_out_of(c) for c in range(heads.channels)], 1)
        # What the base heads cannot name is of no old class, and may be of the one being taught.
        is_named = heads.classify(bank).channel != UNSEEN
        self._all = Unlabelled(heads.inputs(tissue), torch.from_numpy(ruled_out), bank[is_named])
        self._label, self._tree = tissue.channel, model.tree

    def at_the_top(self) -> Unlabelled:
        return self._select(self._label == UNKNOWN, slice(None))

    def within(self, parent: int, heads: Heads) -> Unlabelled:
        """The nuclei called `parent`. A parent's label leaves the subtype unknown."""
        is_open = np.isin(self._label, [UNKNOWN, *self._tree.lineage(parent)])
        in_tissue = heads.classify(self._all.tissue).channel == parent
        return self._select(in_tissue & is_open, heads.classify(self._all.bank).channel == parent)

    def _select(
        self, in_tissue: NDArray[np.bool_], in_bank: NDArray[np.bool_] | slice
    ) -> Unlabelled:
        tissue, ruled_out, bank = self._all
        return Unlabelled(tissue[in_tissue], ruled_out[torch.from_numpy(in_tissue)], bank[in_bank])


def nuclei_to_obey(
    labels: Inputs, column: Tensor, tissue: Inputs, ruled_out: Tensor
) -> tuple[Inputs, Tensor]:
    """The labels and then the tissue that regions speak for, with the columns that each allows."""
    is_spoken_for = ruled_out.any(1)
    allowed = [F.one_hot(column, ruled_out.shape[1]).bool(), ~ruled_out[is_spoken_for]]
    return labels + tissue[is_spoken_for], torch.cat(allowed)
