"""Future-class awareness: background that resembles known nuclei is labelled unknown.

    s(x) = mean over classes c of cos(F(x), v_c)        unknown if s(x) ≥ τ_u

F is the last feature of the teacher's decoder, and v_c its running mean over the pixels of class c.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_ending.core.nuclei.channels import BACKGROUND, FIRST_CLASS, UNSEEN


class FutureAwareness:
    """Keeps each class's running mean feature, and relabels background by it.

    It works on the CPU, so that what it has learnt outlasts a GPU that fails.
    """

    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        self._sums = torch.zeros(())
        self._background = self._relabelled = 0

    @property
    def share_relabelled(self) -> float:
        return self._relabelled / max(self._background, 1)

    def relabel(self, features: Tensor, target: Tensor, channels: int) -> Tensor:
        members = target[:, None] == torch.arange(FIRST_CLASS, channels)
        # A cosine ignores length, so a running sum serves as the running mean.
        self._sums = self._sums + members.T.float() @ features
        prototypes = F.normalize(self._sums[self._sums.any(1)])
        similarity = (F.normalize(features) @ prototypes.T).mean(1)
        background = target == BACKGROUND
        unknown = background & (similarity >= self._threshold)
        self._background += int(background.sum())
        self._relabelled += int(unknown.sum())
        return torch.where(unknown, UNSEEN, target)
