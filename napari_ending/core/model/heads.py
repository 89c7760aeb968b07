"""The proposal heads: all that differs in the calls of two models that share a network.

A nucleus is called in three stages.

1. The base heads (K unseen clusters, background, and one for each base class) never change.
   Corrections add a term to their logits.
2. Each taught class may then claim it. If none does, it keeps exactly the class that it had.
3. The subtypes of that class may claim it in the same way. So they only ever divide their parent.

A class's sensitivity multiplies its odds at its own stage. It is the user's choice, never fitted.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from napari_ending.core.model.division import Division
from napari_ending.core.model.folded_heads import FoldedHeads, LookLengths
from napari_ending.core.model.head_inputs import (
    BIAS_INPUT,
    Inputs,
    as_scores,
    with_bias,
    with_context,
)
from napari_ending.core.model.local_term import local_term
from napari_ending.core.model.logits import (
    LEAST_SCORE,
    base_call,
    base_logits,
    in_turns,
    largest,
    linear,
    shares,
    softmax,
)
from napari_ending.core.network.unseen_clusters import sum_clusters
from napari_ending.core.nuclei.candidates import Seen
from napari_ending.core.nuclei.channels import BACKGROUND
from napari_ending.core.nuclei.class_tree import NO_PARENT

MOST_SENSITIVITY = 4

_NO_FLOOR = 1e-35


class Calls(NamedTuple):
    """The class that a model gives each nucleus."""

    channel: NDArray[np.uint8]
    confidence: NDArray[np.float32]
    """The probability that the candidate is a nucleus of that class."""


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

    @cached_property
    def first_summed(self) -> Tensor:
        """One row for each of `first_channel`."""
        return sum_clusters(self.first.T, self.clusters).T

    @cached_property
    def look_lengths(self) -> LookLengths | None:
        """None if the heads read the prototype."""
        return LookLengths(self.centre, self.whitening) if len(self.whitening) else None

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
        scores = as_scores(linear(prototypes, first[:, :-1]).add_(BIAS_INPUT * first[:, -1]))
        base_scores = linear(scores, self._first_to_channels)
        if not is_taught:
            return Inputs(seen, prototypes, base_scores)
        return Inputs.of(seen.sub_(self.centre) @ self.whitening, scores, base_scores)

    def classify(self, nuclei: Seen | Inputs, lengths: Tensor | None = None) -> Calls:
        """`lengths` are those that `look_lengths` gives, if they are at hand."""
        base, claims = self._evaluate(nuclei, lengths)
        channel, result = base_call(base), base.clone()
        confidence = base.gather(1, channel[:, None])[:, 0]
        for division, claimed in zip(self._divisions, claims, strict=True):
            claim = largest(claimed)
            is_claimed = claim > 0
            if division.parent != NO_PARENT:
                is_claimed &= channel == division.parent
            channel = torch.where(is_claimed, division.channels.take(claim - 1), channel)
            division.divide(result, claimed)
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
        result, claims = self._evaluate(nuclei)
        for division, claimed in zip(self._divisions, claims, strict=True):
            division.divide(result, claimed)
        return result

    def _evaluate(
        self, nuclei: Seen | Inputs, lengths: Tensor | None = None
    ) -> tuple[Tensor, list[Tensor]]:
        """The corrected base probabilities, and each division's claims."""
        base_scores, logits, local = self._terms(nuclei, lengths)
        claims = []
        for division in self._divisions:
            own = in_turns(logits.T.index_select(0, division.heads).T, division.turns)
            if self._is_sensitised:
                own[:, 1:] += self.sensitivity[division.channels]
            if local is not None:
                own[:, 1:] += local.T.index_select(0, division.heads).T
            claims.append(softmax(own))
        if not self._is_corrected and local is None:
            return self._sensitised(shares(base_scores)), claims
        is_floored = self._is_corrected and len(self.whitening) > 0
        base = base_logits(base_scores, LEAST_SCORE if is_floored else _NO_FLOOR)
        base += logits[:, : self.channels]
        if local is not None:
            base += local[:, : self.channels]
        return self._sensitised(softmax(base)), claims

    def _terms(
        self, nuclei: Seen | Inputs, lengths: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """The base scores, the logits of the corrections and taught heads, and any local term."""
        if self.look_lengths and not isinstance(nuclei, Inputs):
            lengths = self.look_lengths(nuclei) if lengths is None else lengths
            scores, logits, local = self._folded(nuclei, lengths)
            return linear(scores, self._first_to_channels), logits, local
        inputs = nuclei if isinstance(nuclei, Inputs) else self.inputs(nuclei)
        local = local_term(inputs.look, self.anchors, self.pushes) if len(self.anchors) else None
        return inputs.base_scores, linear(inputs.vectors, self._rows), local

    def _sensitised(self, base: Tensor) -> Tensor:
        """The classes share out what the background leaves, so no nucleus is gained or lost."""
        if not self._is_sensitised:
            return base
        odds = base * self.sensitivity.exp()
        odds[:, BACKGROUND] = 0
        result = F.normalize(odds, p=1, eps=1e-30) * (1 - base[:, BACKGROUND, None])
        result[:, BACKGROUND] = base[:, BACKGROUND]
        return result

    @cached_property
    def _is_sensitised(self) -> bool:
        return bool(self.sensitivity.any())

    @cached_property
    def _is_corrected(self) -> bool:
        return bool(self.correction.any())

    @cached_property
    def _rows(self) -> Tensor:
        return torch.cat([self.correction, self.taught])

    @cached_property
    def _folded(self) -> FoldedHeads:
        first = self.first_summed
        return FoldedHeads(
            first, self.centre, self.whitening, self._rows, self.anchors, self.pushes
        )

    @cached_property
    def _divisions(self) -> list[Division]:
        """From the top down."""
        divisions = []
        for parent in dict.fromkeys(self.taught_parent.tolist()):
            own = (self.taught_parent == parent).nonzero()[:, 0]
            channels, turns = self.taught_channel[own], self.taught_turn[own]
            heads = self.channels + own
            divisions.append(Division(parent, heads, channels, turns, self._to_channels(channels)))
        return divisions

    @cached_property
    def _first_to_channels(self) -> Tensor:
        return self._to_channels(self.first_channel)

    def _to_channels(self, channel: Tensor) -> Tensor:
        """(channels, heads): sums values by their heads' channels."""
        return F.one_hot(channel, self.channels).float().T
