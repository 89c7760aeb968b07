"""What heads read of a nucleus. Every array here has one row for each nucleus."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from napari_ending.core.nuclei.candidates import CONTEXT_SCALE, Seen

BIAS_INPUT = 10.0
"""Large, so that a penalty on the weights hardly restrains the bias."""


@dataclass(frozen=True)
class Inputs:
    """Nuclei, as a model's corrections and taught heads see them."""

    vectors: Tensor
    """A nucleus's look, then the base heads' opinion of it, then `BIAS_INPUT`."""
    look: Tensor
    """Its prototype and context, partly whitened and of unit length."""
    base_scores: Tensor
    """(nuclei, channels): the base heads' sigmoids, which are zero for taught classes."""

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, rows: Any) -> Inputs:
        return Inputs(self.vectors[rows], self.look[rows], self.base_scores[rows])

    def __add__(self, other: Inputs) -> Inputs:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Inputs(*map(torch.cat, pairs))


def with_bias(prototypes: NDArray[np.float16]) -> Tensor:
    """The input of the base heads."""
    return F.pad(torch.from_numpy(prototypes).float(), (0, 1), value=BIAS_INPUT)


def with_context(nuclei: Seen) -> Tensor:
    """(nuclei, 2 x width): each prototype beside its context."""
    context = torch.from_numpy(nuclei.context).float().div_(CONTEXT_SCALE)
    return torch.cat([torch.from_numpy(nuclei.prototypes).float(), context], 1)
