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

    @staticmethod
    def of(whitened: Tensor, scores: Tensor, base_scores: Tensor) -> Inputs:
        """`scores` has a column for each base head, and `base_scores` for each channel."""
        count, width = whitened.shape
        vectors = torch.empty(count, width + scores.shape[1] + 1)
        look = F.normalize(whitened, out=vectors[:, :width])
        vectors[:, width:-1] = scores / scores.sum(1, keepdim=True)
        vectors[:, -1] = BIAS_INPUT
        return Inputs(vectors, look, base_scores)


def as_scores(logits: Tensor) -> Tensor:
    """The base heads' sigmoids, in place. None is zero, which is the mark of a taught class."""
    return logits.clamp_(min=-60).sigmoid_()


def with_bias(prototypes: NDArray[np.float16]) -> Tensor:
    """The input of the base heads."""
    return F.pad(torch.from_numpy(prototypes).float(), (0, 1), value=BIAS_INPUT)


def with_context(nuclei: Seen) -> Tensor:
    """(nuclei, 2 x width): each prototype beside its context."""
    count, width = nuclei.prototypes.shape
    both = torch.empty(count, 2 * width)
    both[:, :width] = torch.from_numpy(nuclei.prototypes)
    both[:, width:].copy_(torch.from_numpy(nuclei.context)).div_(CONTEXT_SCALE)
    return both
