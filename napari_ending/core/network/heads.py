"""The proposal heads: all that differs between two models that share a network.

Step 1's sigmoid heads (K unseen clusters, background, and one for each class) never change.
Corrections add a linear term to them. Each class taught later has a sigmoid head of its own,
which gives the odds of that class against all of step 1's together. A nucleus that no taught head
claims therefore keeps exactly the class it had.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from napari_ending.core.network.channels import BACKGROUND, FIRST_CLASS, sum_clusters

_BIAS_INPUT = 10.0
"""Large, so that a penalty on the weights hardly restrains the bias."""


class Calls(NamedTuple):
    channel: NDArray[np.uint8]
    confidence: NDArray[np.float32]
    """The probability that the candidate is a nucleus of that class."""


def head_inputs(prototypes: NDArray[np.float16]) -> Tensor:
    return F.pad(torch.from_numpy(prototypes), (0, 1), value=_BIAS_INPUT).float()


@dataclass(frozen=True)
class Heads:
    first: Tensor
    """(K + 1 + step 1's classes, inputs)."""
    first_channel: Tensor
    """The channel of each of those, with the K clusters as one. Merged classes share a channel."""
    correction: Tensor
    """(channels, inputs)."""
    taught: Tensor
    """(taught heads, inputs)."""
    taught_channel: Tensor

    @classmethod
    def from_step_one(cls, first: Tensor, classes: int) -> "Heads":
        channels = torch.arange(FIRST_CLASS + classes)
        correction = first.new_zeros(len(channels), first.shape[1])
        return cls(first, channels, correction, first[:0].clone(), channels[:0].clone())

    @property
    def channels(self) -> int:
        return len(self.correction)

    def first_logits(self, inputs: Tensor) -> Tensor:
        """Step 1's log scores, uncorrected. They are minus infinity for later classes."""
        clusters = len(self.first) - len(self.first_channel) + 1
        scores = sum_clusters(inputs @ self.first.T, clusters).clamp(min=-60).sigmoid()
        return self._by_channel(scores, self.first_channel).log()

    def probabilities(self, prototypes: NDArray[np.float16]) -> Tensor:
        """(n, channels), each row summing to one."""
        old, claims = self._evaluate(prototypes)
        return self._combine(old, claims)

    def classify(self, prototypes: NDArray[np.float16]) -> Calls:
        old, claims = self._evaluate(prototypes)
        as_nucleus = old.index_fill(1, torch.tensor([BACKGROUND]), 0).argmax(1)
        channel = torch.where(old[:, BACKGROUND] > 0.5, BACKGROUND, as_nucleus)
        choices = torch.cat([channel[:, None], self.taught_channel.expand(len(channel), -1)], 1)
        channel = choices.gather(1, claims.argmax(1, keepdim=True))
        confidence = self._combine(old, claims).gather(1, channel)[:, 0]
        # A few clicks say little about what is no nucleus at all, so step 1 has the word on that.
        confidence *= torch.where(claims.argmax(1) > 0, 1 - old[:, BACKGROUND], 1)
        return Calls(channel[:, 0].byte().numpy(), confidence.numpy())

    def _evaluate(self, prototypes: NDArray[np.float16]) -> tuple[Tensor, Tensor]:
        """Probabilities over channels under step 1's heads, and over [none, each taught head]."""
        inputs = head_inputs(prototypes)
        old = (self.first_logits(inputs) + inputs @ self.correction.T).softmax(1)
        return old, F.pad(inputs @ self.taught.T, (1, 0)).softmax(1)

    def _combine(self, old: Tensor, claims: Tensor) -> Tensor:
        return old * claims[:, :1] + self._by_channel(claims[:, 1:], self.taught_channel)

    def _by_channel(self, values: Tensor, channel: Tensor) -> Tensor:
        return values @ F.one_hot(channel, self.channels).float()
