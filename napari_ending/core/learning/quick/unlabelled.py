"""The unlabelled nuclei that heads are fitted against: the user's tissue, and the bank."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from napari_ending.core.model.head_inputs import Inputs
from napari_ending.core.model.heads import Heads
from napari_ending.core.model.model import Model
from napari_ending.core.nuclei.channels import UNSEEN


class Unlabelled(NamedTuple):
    """Both samples, as heads see them."""

    tissue: Inputs
    ruled_out: Tensor
    """(tissue, channels): whether a fully labelled region says that it is not of that class."""
    bank: Inputs


def unlabelled_of(heads: Heads, model: Model) -> Unlabelled:
    tissue, bank = model.memory.unlabelled, heads.inputs(model.reference.bank)
    ruled_out = np.stack([tissue.ruled_out_of(c) for c in range(heads.channels)], 1)
    # What the base heads cannot name is of no old class, and may be of the one being taught.
    is_named = torch.from_numpy(heads.classify(bank).channel != UNSEEN)
    return Unlabelled(heads.inputs(tissue), torch.from_numpy(ruled_out), bank[is_named])


def among_those_called(heads: Heads, channel: int, nuclei: Unlabelled) -> Unlabelled:
    in_tissue = torch.from_numpy(heads.classify(nuclei.tissue).channel == channel)
    in_bank = torch.from_numpy(heads.classify(nuclei.bank).channel == channel)
    return Unlabelled(nuclei.tissue[in_tissue], nuclei.ruled_out[in_tissue], nuclei.bank[in_bank])


def nuclei_to_obey(
    labels: Inputs, column: Tensor, tissue: Inputs, ruled_out: Tensor
) -> tuple[Inputs, Tensor]:
    """The labels and then the tissue that regions speak for, with the columns that each allows."""
    is_spoken_for = ruled_out.any(1)
    allowed = [F.one_hot(column, ruled_out.shape[1]).bool(), ~ruled_out[is_spoken_for]]
    return labels + tissue[is_spoken_for], torch.cat(allowed)
