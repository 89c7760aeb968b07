"""From what was seen in an image's tiles to its verdict. `docs/quality.md` has the measurements."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_ending.core.images.quality import gauge
from napari_ending.core.images.quality.shares import BLURRED, DAMAGED
from napari_ending.core.images.slide import Slide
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


_COLOUR = _Limits(0.35, 0.55, spare_votes=1.5)
_SIZE = _Limits(0.4, 0.55, spare_votes=8)
_FOCUS = _Limits(0.7, 0.7, spare_votes=1.5)
"""Where only part is blurred, the share that is left out decides."""
_LEFT_OUT = _Limits(0.25, 0.75)
_USUAL_MPP = 0.12, 1.2
_SIZES = ("an eighth of", "a quarter of", "half", "", "twice", "four times")
"""In the order of `gauge.ZOOMS`."""
_RIGHT_SIZE = gauge.ZOOMS.index(1)


def judge(slide: Slide, votes: NDArray[np.floating], flawed: Mapping[str, float]) -> Verdict:
    """`votes` are the gauge's, and `flawed` has the share of the tissue that each cause spoils."""
    findings = list(_findings(slide, votes, flawed))
    for grade in (Grade.UNUSABLE, Grade.DOUBTFUL):
        if reasons := [reason for found, reason in findings if found == grade]:
            return Verdict(grade=grade, reason=reasons[0], left_out=dict(flawed))
    return Verdict(left_out=dict(flawed))


def _findings(
    slide: Slide, votes: NDArray[np.floating], flawed: Mapping[str, float]
) -> Iterator[_Finding]:
    """Causes come before their effects: enlarged tissue, for one, also looks blurred."""
    yield _wrong_colours(votes)
    yield _wrong_size(votes, slide.mpp)

    blur = "out of focus"
    if slide.mpp > _USUAL_MPP[1]:
        blur = f"too little detail at {slide.mpp:g} µm/px; a scan at 20x or 40x is needed"
    yield _FOCUS.grade(votes[gauge.BLURRED], votes.sum()), blur
    if flawed:
        worst, share = max(flawed, key=flawed.__getitem__), sum(flawed.values())
        partly = f"{flawed[worst]:.0%} of the tissue is {worst}"
        grade = _LEFT_OUT.grade(share)
        yield grade, blur if (worst, grade) == (BLURRED, Grade.UNUSABLE) else partly
    if DAMAGED in flawed:
        yield Grade.DOUBTFUL, "part of the file is damaged; copy or scan it again"
    if slide.mpp < _USUAL_MPP[0] and not votes.any():
        yield Grade.DOUBTFUL, f"too small to judge at {slide.mpp:g} µm/px; check the pixel size"


def _wrong_colours(votes: NDArray[np.floating]) -> _Finding:
    swapped, other = votes[gauge.SWAPPED], votes[gauge.OTHER_STAIN]
    reason = "not H&E, or its colour channels are swapped" if swapped > other else "not H&E"
    return _COLOUR.grade(swapped + other, votes.sum()), reason


def _wrong_size(votes: NDArray[np.floating], mpp: float) -> _Finding:
    by_size = votes[: len(gauge.ZOOMS)]
    wrong = by_size * (np.arange(len(by_size)) != _RIGHT_SIZE)
    if by_size.sum() <= votes[gauge.BLURRED]:
        return Grade.FINE, ""
    likeliest = int(wrong.argmax())
    reason = (
        f"nuclei look {_SIZES[likeliest]} the size that {mpp:g} µm/px implies; "
        f"try {mpp / gauge.ZOOMS[likeliest]:.2g}"
    )
    limits = _SIZE if mpp >= _USUAL_MPP[0] else _SIZE._replace(spare_votes=0.5)
    return limits.grade(wrong.sum(), by_size.sum()), reason
