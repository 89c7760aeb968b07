"""The local term, by which a label decides its own nucleus and those that look most like it.

logits += Σ_anchors push · exp(sharpness (cos(look, anchor) - 1))
"""

from collections.abc import Callable

from torch import Tensor

_SHARPNESS = 10.0
"""Stored pushes were fitted to this value, so a change needs a new format."""
_ANCHORS_AT_A_TIME = 1024


def likeness(look: Tensor, anchors: Tensor) -> Tensor:
    """(nuclei, anchors): 1 for the same look, falling quickly towards 0."""
    return _falling(look @ anchors.float().T)


def local_term(look: Tensor, anchors: Tensor, pushes: Tensor) -> Tensor:
    """(nuclei, logits), for `pushes` of shape (anchors, logits)."""
    return pushed(len(look), lambda some: anchors[some].float() @ look.T, pushes)


def pushed(nuclei: int, cosines: Callable[[slice], Tensor], pushes: Tensor) -> Tensor:
    """As `local_term`, from a function that gives (anchors, nuclei) for some of the anchors."""
    total = pushes.new_zeros(pushes.shape[1], nuclei)
    for start in range(0, len(pushes), _ANCHORS_AT_A_TIME):
        some = slice(start, start + _ANCHORS_AT_A_TIME)
        total.addmm_(pushes[some].T, _falling(cosines(some)))
    return total.T


def _falling(cosines: Tensor) -> Tensor:
    return cosines.sub_(1).mul_(_SHARPNESS).exp_()
