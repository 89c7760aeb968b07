"""From weighted answers to the number of nuclei in each band that are truly of the class.

The estimate is Hájek's: the weighted share of the answers, applied to the nuclei that were not
asked about. Its limits follow Korn and Graubard: Clopper and Pearson's, at the effective size of
the sample. They are simulated, so that bands can be added and divided.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_ending.core.counting.checks.opinion import BANDS, IS_CALL

_DRAWS = 4000
_PRIOR_ANSWERS = 0.5
"""The weight of what was expected of a band, which matters where it has almost no answers."""
_DISTRUST = 0.2
"""A model may be sure and wrong, so this much of a contrary answer ignores its probabilities."""
_TINY = 1e-9


class Answers(NamedTuple):
    """One row for each answered nucleus."""

    band: NDArray[np.int64]
    chance: NDArray[np.float64]
    is_member: NDArray[np.bool_]


class Members(NamedTuple):
    """The true number in each band."""

    value: NDArray[np.float64]
    """(bands, 1)."""
    low: NDArray[np.float64]
    high: NDArray[np.float64]
    """(bands, draws). A figure's lower limit is a quantile of `low`, and its upper of `high`."""


def estimate_members(
    sizes: NDArray[np.int64], expected: NDArray[np.float64], answers: Answers, part: float = 1
) -> Members:
    """`sizes` has each band's nuclei, and `expected` the sum of their probabilities.

    `part` is the share of the whole check's answers that these are.
    """

    def by_band(values: NDArray[np.float64] | NDArray[np.bool_]) -> NDArray[np.float64]:
        return np.bincount(answers.band, values, BANDS)

    expected_share = expected / sizes.clip(min=1)
    known = by_band(answers.is_member)
    unasked = (sizes - np.bincount(answers.band, minlength=BANDS)).clip(min=0)
    stands_for = (1 / answers.chance - 1).clip(min=_TINY)  # Besides itself.
    weight = by_band(stands_for)
    has_answers = weight > 0
    weighted_share = by_band(stands_for * answers.is_member) / weight.clip(min=_TINY)
    share = np.where(has_answers, weighted_share, expected_share)
    # Kish's effective size. Under a later model, much of a band may lie where no answer reaches.
    unreached = (unasked - weight).clip(min=0)
    squares = by_band(stands_for**2) + unreached**2
    effective = weight * (weight + unreached) / squares.clip(min=_TINY**2)

    yes = effective * share + _PRIOR_ANSWERS * expected_share + _TINY
    no = effective * (1 - share) + _PRIOR_ANSWERS * (1 - expected_share) + _TINY
    distrust = _DISTRUST * part
    likely = _contrary_answer(effective, expected_share, unasked)
    contrary = (1 - distrust) * likely + distrust / 2
    random = np.random.default_rng(0)

    def simulated(yes: NDArray[np.float64], no: NDArray[np.float64]) -> NDArray[np.float64]:
        shares = random.beta(yes[:, None], no[:, None], (BANDS, _DRAWS))
        return known[:, None] + random.binomial(unasked[:, None], shares)

    value = (known + unasked * share)[:, None]
    # A model's confidence in its own calls must not vouch for them.
    least_yes = np.where(IS_CALL, effective * share + _TINY, yes)
    return Members(value, simulated(least_yes, no + contrary), simulated(yes + contrary, no))


def _contrary_answer(
    effective: NDArray[np.float64], expected_share: NDArray[np.float64], unasked: NDArray[np.int64]
) -> NDArray[np.float64]:
    """Clopper and Pearson's limits suppose one more answer that goes the other way.

    The calls and the non-calls each get one, split between their bands as it is likely to fall.
    """
    likelihood = (effective + 1) * (expected_share * (1 - expected_share) + _TINY) * (unasked > 0)
    sides = np.where(IS_CALL, likelihood[IS_CALL].sum(), likelihood[~IS_CALL].sum())
    return likelihood / sides.clip(min=_TINY**2)
