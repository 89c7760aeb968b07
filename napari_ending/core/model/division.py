"""How taught heads share out the probability of the class that they divide."""

from typing import NamedTuple

from torch import Tensor

from napari_ending.core.model.logits import linear
from napari_ending.core.nuclei.class_tree import NO_PARENT


class Division(NamedTuple):
    """The heads that divide one class, or the top level."""

    parent: int
    heads: Tensor
    """Their rows, after those of the corrections."""
    channels: Tensor
    turns: Tensor
    to_channels: Tensor

    def divide(self, probabilities: Tensor, claims: Tensor) -> None:
        """Move probability, in place, from the parent or from every channel to the claimants.

        `claims` is (nuclei, 1 + heads): of being left to the parent, and of each head's claim.
        """
        parent = self.parent
        divided = probabilities if parent == NO_PARENT else probabilities[:, parent : parent + 1]
        claimed = divided.sum(1, keepdim=True) * claims[:, 1:]
        divided *= claims[:, :1]
        probabilities += linear(claimed, self.to_channels)
