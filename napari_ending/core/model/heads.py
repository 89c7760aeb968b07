"""The proposal heads: all that differs in the calls of two models that share a network.

A nucleus is called in three stages.

1. The base heads (K unseen clusters, background, and one for each base class) never change.
   Corrections add a term to their logits.
2. Each taught class may then claim it. If none does, it keeps exactly the class that it had.
3. The subtypes of that class may claim it in the same way. So they only ever divide their parent.

A class's sensitivity multiplies its odds at its own stage. It is the user's choice, never fitted.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from napari_ending.core.model.head_inputs import BIAS_INPUT, Inputs, with_bias, with_context
from napari_ending.core.model.local_term import local_term
from napari_ending.core.network.unseen_clusters import sum_clusters
from napari_ending.core.nuclei.candidates import Seen
from napari_ending.core.nuclei.channels import BACKGROUND
from napari_ending.core.nuclei.class_tree import NO_PARENT

MOST_SENSITIVITY = 4

_LEAST_SCORE = 1e-3
"""Under corrections no base class is less likely than this, or a label could not outweigh it."""


class Calls(NamedTuple):
    """The class that a model gives each nucleus."""

    channel: NDArray[np.uint8]
    confidence: NDArray[np.float32]
    """The probability that the candidate is a nucleus of that class."""


class _Claims(NamedTuple):
    """What the heads that divide one class, or the top level, say of some nuclei."""

    parent: int
    channels: Tensor
    probabilities: Tensor
    """(nuclei, 1 + heads): of being left to the parent, and of each head's claim."""


@dataclass(frozen=True)
class Heads:
    """The weights of all three stages."""

    first: Tensor
    """(K + 1 + base classes, width + 1): the base heads."""
    first_channel: Tensor
    """The channel of each of those, with the K clusters as one. Merged classes share a channel."""
    centre: Tensor
    whitening: Tensor
    """With `centre`, from prototype and context to look. If empty, heads read the prototype."""
    correction: Tensor
    """(channels, inputs)."""
    taught: Tensor
    """(taught heads, inputs). Those of a parent come before those of its subtypes."""
    taught_channel: Tensor
    taught_parent: Tensor
    """The channel that each head divides, or `NO_PARENT`."""
    taught_turn: Tensor
    """A head may claim what its siblings of earlier turns declined. Those of one turn compete."""
    anchors: Tensor
    """(anchors, look) in half precision: the labels that need the local term."""
    pushes: Tensor
    """(anchors, channels + taught heads)."""
    sensitivity: Tensor
    """(channels,): added to each class's logit."""

    @classmethod
    def untaught(cls, first: Tensor, first_channel: Tensor, channels: int) -> Heads:
        nothing, no_heads = torch.empty(0), torch.empty(0, dtype=torch.long)
        return cls(
            first=first,
            first_channel=first_channel,
            centre=nothing,
            whitening=nothing,
            correction=torch.zeros(channels, first.shape[1]),
            taught=torch.empty(0, first.shape[1]),
            taught_channel=no_heads,
            taught_parent=no_heads,
            taught_turn=no_heads,
            anchors=nothing,
            pushes=torch.empty(0, channels),
            sensitivity=torch.zeros(channels),
        )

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

    def identity(self) -> list[np.ndarray]:
        """The arrays that a model's id covers. One that is added later counts only when in use."""
        parts = [self.first, self.first_channel, self.correction, self.taught, self.taught_channel]
        if len(self.whitening):
            parts += [self.centre, self.whitening, self.taught_parent, self.taught_turn]
            parts += [self.anchors, self.pushes]
        if self.sensitivity.any():
            parts.append(self.sensitivity)
        return [part.numpy() for part in parts]

    def as_sensitive_as(self, earlier: Heads) -> Heads:
        """Classes that have been added since are left as they were fitted."""
        added = self.channels - earlier.channels
        return replace(self, sensitivity=F.pad(earlier.sensitivity, (0, added)))

    def without_taught(self, channel: int) -> Heads:
        """Less the taught heads of that channel, so that their nuclei go to whatever is next."""
        kept = self.taught_channel != channel
        return replace(
            self,
            taught=self.taught[kept],
            taught_channel=self.taught_channel[kept],
            taught_parent=self.taught_parent[kept],
            taught_turn=self.taught_turn[kept],
            pushes=self.pushes[:, F.pad(kept, (self.channels, 0), value=True)],
        )

    def inputs(self, nuclei: Seen) -> Inputs:
        is_taught, first = len(self.whitening) > 0, self.first_summed
        seen = with_context(nuclei) if is_taught else with_bias(nuclei.prototypes)
        prototypes = seen[:, : nuclei.prototypes.shape[1]]
        logits = _linear(prototypes, first[:, :-1]).add_(BIAS_INPUT * first[:, -1])
        scores = logits.clamp_(min=-60).sigmoid_()
        base_scores = self._by_channel(scores, self.first_channel)
        if not is_taught:
            return Inputs(seen, prototypes, base_scores)
        return Inputs.of(seen.sub_(self.centre) @ self.whitening, scores, base_scores)

    def classify(self, nuclei: Seen | Inputs) -> Calls:
        base, divisions = self._evaluate(nuclei)
        channel, result = base_call(base), base.clone()
        confidence = base.gather(1, channel[:, None])[:, 0]
        for division in divisions:
            claim = division.probabilities.contiguous().argmax(1)
            is_claimed = claim > 0
            if division.parent != NO_PARENT:
                is_claimed &= channel == division.parent
            channel = torch.where(is_claimed, division.channels[claim - 1], channel)
            self._divide(result, division)
            own = result.gather(1, channel[:, None])[:, 0]
            if division.parent == NO_PARENT:
                # A few clicks say little about what is no nucleus at all. The base heads do.
                confidence = own * (1 - is_claimed * base[:, BACKGROUND])
            else:
                # A nucleus that is left to the parent is as surely of that class as before.
                confidence = torch.where(is_claimed, own, confidence)
        return Calls(channel.byte().numpy(), confidence.numpy())

    def probabilities(self, nuclei: Seen | Inputs) -> Tensor:
        """(nuclei, channels), each row summing to one. A parent has what its subtypes leave."""
        result, divisions = self._evaluate(nuclei)
        for division in divisions:
            self._divide(result, division)
        return result

    def _divide(self, probabilities: Tensor, division: _Claims) -> None:
        """Move probability, in place, from the parent or from every channel to the claimants."""
        parent, channels, shares = division
        divided = slice(None) if parent == NO_PARENT else slice(parent, parent + 1)
        claimed = probabilities[:, divided].sum(1, keepdim=True) * shares[:, 1:]
        probabilities[:, divided] *= shares[:, :1]
        probabilities += self._by_channel(claimed, channels)

    def _evaluate(self, nuclei: Seen | Inputs) -> tuple[Tensor, list[_Claims]]:
        """The corrected base probabilities, and each division's claims from the top down."""
        inputs = nuclei if isinstance(nuclei, Inputs) else self.inputs(nuclei)
        sizes = [self.channels, len(self.taught)]
        linear = _linear(inputs.vectors, torch.cat([self.correction, self.taught]))
        correction, claims = linear.split(sizes, 1)
        local_correction, local_claims = local_term(inputs.look, self.anchors, self.pushes).split(
            sizes, 1
        )

        is_floored = len(self.whitening) > 0 and bool(self.correction.any())
        base = correctable_logits(inputs) if is_floored else inputs.base_scores.log()
        divisions = []
        for parent in dict.fromkeys(self.taught_parent.tolist()):
            own = self.taught_parent == parent
            logits = in_turns(claims[:, own], self.taught_turn[own])
            logits[:, 1:] += local_claims[:, own] + self.sensitivity[self.taught_channel[own]]
            divisions.append(_Claims(parent, self.taught_channel[own], _softmax(logits)))
        return self._sensitised(_softmax(base + correction + local_correction)), divisions

    def _sensitised(self, base: Tensor) -> Tensor:
        """The classes share out what the background leaves, so no nucleus is gained or lost."""
        if not self.sensitivity.any():
            return base
        odds = base * self.sensitivity.exp()
        odds[:, BACKGROUND] = 0
        result = F.normalize(odds, p=1, eps=1e-30) * (1 - base[:, BACKGROUND, None])
        result[:, BACKGROUND] = base[:, BACKGROUND]
        return result

    def _by_channel(self, values: Tensor, channel: Tensor) -> Tensor:
        return _linear(values, F.one_hot(channel, self.channels).float().T)


def base_call(probabilities: Tensor) -> Tensor:
    """The background wins only with over half, so that a nucleus torn between classes stays."""
    votes = probabilities.clone()
    votes[:, BACKGROUND] = votes[:, BACKGROUND] > 0.5
    return votes.contiguous().argmax(1)


def correctable_logits(inputs: Inputs) -> Tensor:
    """The base heads' log probabilities, with a floor. Taught classes have minus infinity."""
    probabilities = inputs.base_scores / inputs.base_scores.sum(1, keepdim=True)
    return (probabilities.clamp_(min=_LEAST_SCORE) * (inputs.base_scores > 0)).log()


def in_turns(logits: Tensor, turns: Tensor) -> Tensor:
    """From sibling heads' logits, in order of turn, to log probabilities of [none, *heads]."""
    declined, claimed = logits.new_zeros(1, len(logits)), []
    _, sizes = turns.unique_consecutive(return_counts=True)
    for rivals in logits.T.split(sizes.tolist()):
        shares = F.pad(rivals, (0, 0, 1, 0)).log_softmax(0)
        claimed.append(declined + shares[1:])
        declined = declined + shares[:1]
    return torch.cat([declined, *claimed]).T


def _linear(inputs: Tensor, rows: Tensor) -> Tensor:
    """`inputs @ rows.T`, stored by column, since torch is slow along rows of a few numbers."""
    return (rows @ inputs.T).T


def _softmax(logits: Tensor) -> Tensor:
    """Of each row, stored by column."""
    return logits.T.softmax(0).T
