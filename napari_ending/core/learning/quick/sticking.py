"""Making labels stick: fitting the local term, last, with as little push as will do.

Fitted together with the linear heads, the term would memorise the labels and leave them nothing to
learn from.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from napari_ending.core.model.local_term import likeness

_WORST_AT_A_TIME = 256
_ROUNDS = 5
_TWIN_LIKENESS = 0.95
"""Only the same tissue seen twice is this alike."""


class LocalTerm(NamedTuple):
    """The labels that needed a push, and what each adds to every logit."""

    anchors: Tensor
    pushes: Tensor


def stick(look: Tensor, logits: Tensor, allowed: Tensor, margin: Tensor | float) -> LocalTerm:
    """Push until, for each nucleus, an `allowed` column of its `logits` leads by half its margin.

    A label allows one column. A fully labelled region allows all but those of its classes.
    """
    anchors, logits, pushes = look.half(), logits.clone(), torch.zeros_like(logits)
    margins, is_allowed = np.full(len(look), np.asarray(margin), np.float32), allowed.numpy()
    for _ in range(_ROUNDS * (1 + len(look) // _WORST_AT_A_TIME)):
        spare = _lead(logits.numpy(), is_allowed)[0] - margins / 2
        if spare.min() > 0:
            break
        worst = spare.argsort(kind="stable")[:_WORST_AT_A_TIME]
        reach = likeness(look, anchors[worst])
        margins[_contradicted(reach.numpy(), is_allowed, worst)] = -np.inf
        more = _push_in_turn(
            reach[worst].numpy(), logits[worst].numpy(), is_allowed[worst], margins[worst]
        )
        pushes[worst] += more
        logits += reach @ more
    is_needed = pushes.any(1)
    return LocalTerm(anchors[is_needed], pushes[is_needed])


def _contradicted(reach: np.ndarray, allowed: np.ndarray, pushed: np.ndarray) -> np.ndarray:
    """Each of `pushed` that has a twin with another label, and all of its twins.

    No push could part them. They would stay the furthest behind, and take every other's turn.
    """
    twin, column = np.divmod(np.flatnonzero(reach > _TWIN_LIKENESS), len(pushed))
    agree = (allowed[twin] & allowed[pushed[column]]).any(1)
    return twin[np.isin(column, column[~agree])]


def _lead(logits: np.ndarray, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """How far the best allowed logit is ahead of the best other, and the two sets of logits."""
    wanted, rivals = np.where(allowed, logits, -np.inf), np.where(allowed, -np.inf, logits)
    return wanted.max(1) - rivals.max(1), wanted, rivals


def _push_in_turn(
    reach: np.ndarray, logits: np.ndarray, allowed: np.ndarray, margins: np.ndarray
) -> Tensor:
    """Give the nucleus that is furthest behind its full margin, and repeat."""
    pushes = np.zeros_like(logits)
    logits, allowed = map(np.asfortranarray, (logits, allowed))  # NumPy is slow along short rows.
    for _ in range(2 * len(logits)):
        lead, wanted, rivals = _lead(logits, allowed)
        worst = (lead - margins / 2).argmin()
        if lead[worst] > margins[worst] / 2:
            break
        half_of_the_lack = (margins[worst] - lead[worst]) / 2
        for column, sign in ((wanted[worst].argmax(), 1), (rivals[worst].argmax(), -1)):
            pushes[worst, column] += sign * half_of_the_lack
            logits[:, column] += sign * half_of_the_lack * reach[:, worst]
    return torch.from_numpy(pushes)
