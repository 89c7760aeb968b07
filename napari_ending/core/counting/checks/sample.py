"""Drawing the nuclei of a check, with known chances.

The nuclei lie round a circle of length 1, in order of case, image and probability, each on an arc
as long as its share of the draw. A pointer starts at a random place and turns by the golden ratio.
However many turns are taken, they are spread almost evenly. So the first n nuclei are a systematic
sample for any n, and a check is extended by taking more of them.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_ending.core.counting.census import Census
from napari_ending.core.runtime.columns import Columns
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.progress import Progress, silent, track

QUESTIONS = 100
MOST_QUESTIONS = 1000

CensusOf = Callable[[int], Census]
"""Gives an image's census. They are read one at a time, since a cohort's may be large."""

_TURN = (5**0.5 - 1) / 2
_TURNS_FOR_A_QUESTION = 40
"""Enough to reach every nucleus of an image that has fewer than there are questions."""
_MIX = np.array([0.83, 0.11, 0.06])
"""The shares of the draw that follow the model's doubt, go to its calls, and are spread evenly."""
_DOUBT_POWER = 0.6
"""0.5 would be best if the probabilities were exact. Small ones are mostly too high."""


@dataclass(frozen=True)
class Sample(Columns):
    """Nuclei in the order in which they were drawn."""

    image: NDArray[np.int64]
    xy: NDArray[np.float32]
    radius_px: NDArray[np.float16]
    arc: NDArray[np.float64]
    turn: NDArray[np.int64]
    """The turn at which the pointer first stopped on each."""

    def chances(self) -> NDArray[np.float64]:
        """Each one's chance of being among a sample of this size."""
        stops = np.sort(np.arange(self.turn.max() + 1) * _TURN % 1)
        gaps, repeats = np.unique(np.diff(stops, append=1).round(9), return_counts=True)
        return (np.minimum(gaps, self.arc[:, None]) @ repeats).clip(max=1)


def check_size(count: int) -> None:
    if not 1 <= count <= MOST_QUESTIONS:
        raise EndingError(f"A check has 1 to {MOST_QUESTIONS:,} questions, not {count:,}.")


def draw_sample(
    census_of: CensusOf,
    cases: Mapping[int, str],
    name: str,
    count: int = QUESTIONS,
    seed: int | None = None,
    progress: Progress = silent,
) -> Sample:
    """The first `count` questions, and after them those that may extend the check.

    `cases` has the case of each image. Nuclei that people have labelled are not drawn.
    """
    images = sorted(cases, key=cases.__getitem__)
    weighing = track(images, "Weighing the nuclei", progress)
    totals = np.array([_claims(_unlabelled(census_of(i)), name).sum(0) for i in weighing])
    if not totals.any():
        raise EndingError("There are no unlabelled nuclei to check.")
    mix = _MIX / totals.sum(0).clip(min=1e-9)
    arcs = _fair_to_cases(totals @ mix, [cases[image] for image in images], count)

    start = np.random.default_rng(seed).random()
    stops = (start + np.arange(MOST_QUESTIONS * _TURNS_FOR_A_QUESTION) * _TURN) % 1
    ends, parts = arcs.cumsum(), []
    lands_on = np.searchsorted(ends[:-1], stops, "right")
    for index in track(np.unique(lands_on).tolist(), "Drawing the sample", progress):
        turns = np.flatnonzero(lands_on == index)
        nuclei = _unlabelled(census_of(images[index]))
        nuclei = nuclei[nuclei.probability_of(name).argsort(kind="stable")]
        arc = _claims(nuclei, name) @ mix
        arc *= arcs[index] / arc.sum()
        along = stops[turns] - (ends[index] - arcs[index])
        rows, first = np.unique(np.searchsorted(arc.cumsum()[:-1], along), return_index=True)
        image = np.full(len(rows), images[index], np.int64)
        parts.append(
            Sample(image, nuclei.xy[rows], nuclei.radius_px[rows], arc[rows], turns[first])
        )
    drawn = Sample.joined(parts)
    return drawn[drawn.turn.argsort()[:MOST_QUESTIONS]]


def _unlabelled(census: Census) -> Census:
    return census[~census.labelled]


def _claims(nuclei: Census, name: str) -> NDArray[np.float64]:
    """Each nucleus's claim on the three parts of the draw."""
    probability = nuclei.probability_of(name)
    doubt = (probability * (1 - probability)) ** _DOUBT_POWER
    return np.stack([doubt, nuclei.is_called(name), np.ones(len(nuclei))], 1)


def _fair_to_cases(arcs: NDArray[np.float64], cases: list[str], count: int) -> NDArray[np.float64]:
    """The images' arcs, summing to one, with the shortest cases lengthened to a least share.

    That is two questions, of which one is certain, so long as it takes at most half of the draw.
    """
    _, case = np.unique(cases, return_inverse=True)
    own = np.bincount(case, arcs)
    has_nuclei = own > 0
    least = min(2 / count, 0.5 / has_nuclei.sum())
    is_short = np.zeros(len(own), bool)
    while True:
        scale = (1 - least * is_short.sum()) / own[~is_short].sum()
        shorter = has_nuclei & (own * scale < least)
        if not (shorter & ~is_short).any():
            break
        is_short |= shorter
    return arcs * np.where(is_short, least / own.clip(min=1e-300), scale)[case]
