"""What one model says of a check's sample, and of all the nuclei that it was drawn from.

Nuclei fall into four bands: clear non-calls, near misses, doubtful calls and sure calls. The size
of each band is known exactly, so answers are needed only for the share of it that is the class.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_ending.core.counting.census import Census
from napari_ending.core.counting.checks.sample import CensusOf, Sample
from napari_ending.core.nuclei.matching import nucleus_at
from napari_ending.core.runtime.progress import Progress, silent, track

IS_CALL = np.array([False, False, True, True])
BANDS = len(IS_CALL)
NO_BAND = -1

_NEAR_MISS, _SURE_CALL = 0.03, 0.8


@dataclass(frozen=True)
class Opinion:
    """With a row for each image, but for `band`."""

    band: NDArray[np.int64]
    """Of each nucleus of the sample. `NO_BAND` if it is now labelled, or no longer counted."""
    image: NDArray[np.int64]
    sizes: NDArray[np.int64]
    """(images, bands): the unlabelled nuclei."""
    expected: NDArray[np.float64]
    """(images, bands): how many of those the model's probabilities expect to be the class."""
    labelled: NDArray[np.int64]
    """The nuclei that people have labelled as the class."""


def form_opinion(
    census_of: CensusOf,
    images: Sequence[int],
    sample: Sample,
    name: str,
    progress: Progress = silent,
) -> Opinion:
    """The censuses may be those of any model, and not only of the one that drew the sample."""
    band = np.full(len(sample), NO_BAND)
    sizes, expected, labelled = [], [], []
    for image in track(images, "Reading the model's calls", progress):
        census = census_of(image)
        bands, probability = _bands(census, name), census.probability_of(name)
        is_open = bands != NO_BAND
        sizes.append(np.bincount(bands[is_open], minlength=BANDS))
        expected.append(np.bincount(bands[is_open], probability[is_open], BANDS))
        labelled.append((census.is_called(name) & census.labelled).sum())
        own = sample.image == image
        band[own] = np.append(bands, NO_BAND)[nucleus_at(sample.xy[own], census)]
    return Opinion(
        band=band,
        image=np.array(images, np.int64),
        sizes=np.array(sizes, np.int64).reshape(-1, BANDS),
        expected=np.array(expected, float).reshape(-1, BANDS),
        labelled=np.array(labelled, np.int64),
    )


def _bands(census: Census, name: str) -> NDArray[np.int64]:
    is_called = census.is_called(name)
    is_upper = census.probability_of(name) >= np.where(is_called, _SURE_CALL, _NEAR_MISS)
    return np.where(census.labelled, NO_BAND, 2 * is_called + is_upper)
