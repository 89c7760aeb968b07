"""The pixels on which InSeg's per-pixel losses are estimated."""

from typing import NamedTuple

from torch import Tensor

IGNORED = -100
"""As a target: nothing is known of the pixel."""


class SampledPixels(NamedTuple):
    """One row for each pixel. The papers' "unknown" class is the unseen channel."""

    logits: Tensor
    """(pixels, channels) from the student's dense head."""
    features: Tensor
    """The student's, just before its classifier."""
    teacher: Tensor
    """(pixels, channels): probabilities, which are zero for the new classes."""
    teacher_features: Tensor
    target: Tensor
    """A channel, from a label or a pseudo-label, or `IGNORED`."""
    is_new: Tensor
    """(channels,): the step's own classes, C_t."""

    @property
    def of_new_class(self) -> Tensor:
        return (self.target >= 0) & self.is_new[self.target.clamp(min=0)]
