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

from napari_ending.core.network.unseen_clusters import sum_clusters
from napari_ending.core.nuclei.channels import BACKGROUND, FIRST_CLASS

_BIAS_INPUT = 10.0
"""Large, so that a penalty on the weights hardly restrains the bias."""


class Calls(NamedTuple):
    """The class that a model gives each nucleus."""

    channel: NDArray[np.uint8]
    confidence: NDArray[np.float32]
    """The probability that the candidate is a nucleus of that class."""


def widened(prototypes: NDArray[np.float16]) -> Tensor:
    return torch.from_numpy(prototypes).float()


def head_inputs(prototypes: NDArray[np.float16]) -> Tensor:
    return F.pad(widened(prototypes), (0, 1), value=_BIAS_INPUT)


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
    def from_base_training(cls, first: Tensor, classes: int) -> "Heads":
        channels = torch.arange(FIRST_CLASS + classes)
        correction = first.new_zeros(len(channels), first.shape[1])
        return cls(first, channels, correction, first[:0].clone(), channels[:0].clone())

    @property
    def channels(self) -> int:
        return len(self.correction)

    @property
    def clusters(self) -> int:
        return len(self.first) - len(self.first_channel) + 1

    @property
    def first_summed(self) -> Tensor:
        """One row for each of `first_channel`."""
        return sum_clusters(self.first.T, self.clusters).T

    def first_logits(self, inputs: Tensor) -> Tensor:
        """(n, channels): step 1's log scores, uncorrected, and minus infinity for later classes."""
        return self._first_scores(self._rows[0] @ inputs.T).log().T

    def probabilities(self, prototypes: NDArray[np.float16]) -> Tensor:
        """(n, channels), each row summing to one."""
        return self._combine(*self._evaluate(widened(prototypes))).T.contiguous()

    def call(self, prototypes: Tensor) -> NDArray[np.uint8]:
        """The channel of each of the `widened` prototypes."""
        return self._decide(*self._evaluate(prototypes))[0]

    def classify(self, prototypes: NDArray[np.float16]) -> Calls:
        old, claims = self._evaluate(widened(prototypes))
        channel, claimed = self._decide(old, claims)
        confidence = self._combine(old, claims).numpy()[channel, np.arange(len(channel))]
        # A few clicks say little about what is no nucleus at all, so step 1 has the word on that.
        return Calls(channel, confidence * (1 - claimed * old[BACKGROUND].numpy()))

    # Below, each column is a nucleus, since torch is slow over a short last axis.

    @property
    def _rows(self) -> tuple[Tensor, Tensor, Tensor]:
        """Step 1's heads with the clusters summed, the corrections, and [none, taught heads]."""
        return self.first_summed, self.correction, F.pad(self.taught, (0, 0, 1, 0))

    def _evaluate(self, prototypes: Tensor) -> tuple[Tensor, Tensor]:
        """Probabilities over channels under step 1's heads, and logits of [none, taught heads]."""
        rows = torch.cat(parts := self._rows)
        logits = torch.addmm(_BIAS_INPUT * rows[:, -1:], rows[:, :-1], prototypes.T)
        first, correction, claims = logits.split([len(part) for part in parts])
        return (self._first_scores(first).log_() + correction).softmax(0), claims

    def _decide(self, old: Tensor, claims: Tensor) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
        # The background wins only with over half, so a nucleus torn between classes stays.
        votes = old.numpy().copy()
        votes[BACKGROUND] = votes[BACKGROUND] > 0.5
        claim = claims.numpy().argmax(0)
        claimed = np.append(0, self.taught_channel.numpy())[claim]
        return np.where(claim, claimed, votes.argmax(0)).astype(np.uint8), claim > 0

    def _first_scores(self, logits: Tensor) -> Tensor:
        return self._by_channel(logits.clamp(min=-60).sigmoid_(), self.first_channel)

    def _combine(self, old: Tensor, claims: Tensor) -> Tensor:
        claims = claims.softmax(0)
        return old * claims[0] + self._by_channel(claims[1:], self.taught_channel)

    def _by_channel(self, values: Tensor, channel: Tensor) -> Tensor:
        return values.new_zeros(self.channels, values.shape[1]).index_add_(0, channel, values)
