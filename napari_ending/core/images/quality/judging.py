"""From what was seen in an image's tiles to its verdict. `docs/quality.md` has the measurements."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_ending.core.images.quality import gauge
from napari_ending.core.images.quality.shares import BLURRED, DAMAGED
from napari_ending.core.images.verdict import Grade, Verdict

type _Finding = tuple[Grade, str]


class _Limits(NamedTuple):
    """The shares above which an image is doubtful, and unusable."""

    doubtful: float
    unusable: float
    spare_votes: float = 0
    """Counted in every image's favour, so that a few odd spots condemn none."""

    def grade(self, some: float, total: float = 1) -> Grade:
        share = some / (total + self.spare_votes)
        if share > self.unusable:
            return Grade.UNUSABLE
        return Grade.DOUBTFUL if share > self.doubtful else Grade.FINE


_COLOUR = _Limits(0.35, 0.78, spare_votes=1.5)
_TOO_LARGE = _Limits(0.27, 0.5, spare_votes=3)
_TOO_SMALL = _Limits(0.41, 0.6, spare_votes=8)
"""Higher, since crisp scans of small nuclei and mitoses draw such votes too."""
_FAR_TOO_SMALL = _Limits(0.35, 0.55, spare_votes=2)
_FOCUS = _Limits(0.7, 0.7, spare_votes=1.5)
"""Where only part is blurred, the share that is left out decides."""
_LEFT_OUT = _Limits(0.25, 0.75)
_USUAL_MPP = 0.12, 1.2
"""Below these, a pixel size gets no benefit of the doubt. Above, any scan looks blurred."""
_FEWEST_SPOTS, _FEWEST_SPOTS_PER_MM2 = 8, 50
"""With fewer, odd colours may be only debris on bare glass. Tissue has thousands to a mm²."""
_SIZES = ("an eighth of", "a quarter of", "half", "", "twice", "four times")
"""In the order of `gauge.ZOOMS`."""


class Evidence(NamedTuple):
    """What was seen in the tiles of one image."""

    votes: NDArray[np.floating]
    """For each answer of the gauge."""
    flawed: Mapping[str, float]
    """The share of the tissue that each cause spoils."""
    read_mm2: float
    black_mm2: float


def judge(evidence: Evidence, mpp: float) -> Verdict:
    votes, flawed = evidence.votes, evidence.flawed
    # The first reason is given. Blurred nuclei look enlarged, so blur comes before size.
    findings = [
        _wrong_colours(evidence),
        *_lost_tissue(votes, flawed, mpp),
        *_wrong_sizes(votes, mpp),
    ]
    for grade in (Grade.UNUSABLE, Grade.DOUBTFUL):
        if reasons := [reason for found, reason in findings if found == grade]:
            return Verdict(grade=grade, reason=reasons[0], left_out=dict(flawed))
    return Verdict(left_out=dict(flawed))


def _wrong_colours(evidence: Evidence) -> _Finding:
    votes, _, read_mm2, black_mm2 = evidence
    # An eyepiece's surround is black too, but there is H&E within it.
    if black_mm2 > read_mm2 / 2 and votes[: gauge.SWAPPED].sum() < max(1, votes.sum() / 2):
        return Grade.UNUSABLE, "not H&E: it is dark, like a fluorescence image"
    swapped, other = votes[gauge.SWAPPED], votes[gauge.OTHER_STAIN]
    reason = "not H&E, or its colour channels are swapped" if swapped > other else "not H&E"
    is_bare = votes.sum() < max(_FEWEST_SPOTS, _FEWEST_SPOTS_PER_MM2 * read_mm2)
    limits = _COLOUR._replace(unusable=1) if is_bare else _COLOUR
    return limits.grade(swapped + other, votes.sum()), reason


def _wrong_sizes(votes: NDArray[np.floating], mpp: float) -> Iterator[_Finding]:
    is_minute, by_size = mpp < _USUAL_MPP[0], votes[: len(gauge.ZOOMS)]
    if is_minute and not votes.any():
        yield Grade.DOUBTFUL, f"too small to judge at {mpp:g} µm/px; check the pixel size"
    if by_size.sum() <= votes[gauge.BLURRED]:
        return
    too_small = _TOO_SMALL._replace(spare_votes=0.25) if is_minute else _TOO_SMALL
    zooms = np.array(gauge.ZOOMS)
    tests = (_FAR_TOO_SMALL, zooms < 1 / 2), (too_small, zooms < 1), (_TOO_LARGE, zooms > 1)
    for limits, is_meant in tests:
        wrong = by_size * is_meant
        size, better = _SIZES[wrong.argmax()], mpp / zooms[wrong.argmax()]
        reason = f"nuclei look {size} the size that {mpp:.4g} µm/px implies; try {better:.2g}"
        yield limits.grade(wrong.sum(), by_size.sum()), reason


def _lost_tissue(
    votes: NDArray[np.floating], flawed: Mapping[str, float], mpp: float
) -> Iterator[_Finding]:
    blur = "out of focus"
    if mpp > _USUAL_MPP[1]:
        blur = f"too little detail at {mpp:g} µm/px; a scan at 20x or 40x is needed"
    yield _FOCUS.grade(votes[gauge.BLURRED], votes.sum()), blur
    if flawed:
        worst, grade = max(flawed, key=flawed.__getitem__), _LEFT_OUT.grade(sum(flawed.values()))
        is_all_blurred = (worst, grade) == (BLURRED, Grade.UNUSABLE)
        yield grade, blur if is_all_blurred else f"{flawed[worst]:.0%} of the tissue is {worst}"
    if DAMAGED in flawed:
        yield Grade.DOUBTFUL, "part of the file is damaged; copy or scan it again"
