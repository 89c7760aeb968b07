"""The local term, by which a label decides its own nucleus and those that look most like it.

logits += Σ_anchors push · exp(sharpness (cos(look, anchor) - 1))
"""

from torch import Tensor

_SHARPNESS = 10.0
"""Stored pushes were fitted to this value, so a change needs a new format."""
_ANCHORS_AT_A_TIME = 1024


def likeness(look: Tensor, anchors: Tensor) -> Tensor:
    """(nuclei, anchors): 1 for the same look, falling quickly towards 0."""
    return (look @ anchors.float().T).sub_(1).mul_(_SHARPNESS).exp_()


def local_term(look: Tensor, anchors: Tensor, pushes: Tensor) -> Tensor:
    """(nuclei, logits), for `pushes` of shape (anchors, logits)."""
    total = look.new_zeros(pushes.shape[1], len(look))
    for start in range(0, len(anchors), _ANCHORS_AT_A_TIME):
        some = slice(start, start + _ANCHORS_AT_A_TIME)
        total.addmm_(pushes[some].T, likeness(look, anchors[some]).T)
    return total.T
