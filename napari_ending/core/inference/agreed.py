"""An image's labels as they count: one for each nucleus, and none where they disagree."""

import logging
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.inference.clicks import nuclei_under
from napari_ending.core.inference.detector import Detector
from napari_ending.core.nuclei.agreement import agree, describe_claim
from napari_ending.core.nuclei.candidates import Candidates
from napari_ending.core.nuclei.labels import Label, points_of
from napari_ending.core.runtime.plurals import counted
from napari_ending.core.runtime.progress import Progress, silent

logger = logging.getLogger(__name__)

_MOST_NAMED = 100
_ON_ONE_NUCLEUS_UM = 20


class Conflict(NamedTuple):
    """Labels that disagree about one nucleus."""

    labels: list[Label]
    under: Candidates
    """The nucleus under each of them."""


class AgreedNuclei(NamedTuple):
    """The labels that count, with their nuclei, and the conflicts."""

    labels: list[Label]
    under: Candidates
    missed: NDArray[np.bool_]
    """Whether the network proposes no nucleus there."""
    conflicts: list[Conflict]


def agreed_nuclei(
    detector: Detector,
    cached_slide: CachedSlide,
    labels: Sequence[Label],
    progress: Progress = silent,
) -> AgreedNuclei:
    """`labels` are oldest first."""
    under, missed = nuclei_under(detector, cached_slide, labels, progress)
    agreed, rows, disputes = agree(labels, under[~missed], cached_slide.slide.mpp)
    conflicts = [Conflict([labels[row] for row in own], under[own]) for own in disputes]
    return AgreedNuclei(agreed, under[rows], missed[rows], conflicts)


def nuclei_shared(
    detector: Detector,
    cached_slide: CachedSlide,
    labels: Sequence[Label],
    progress: Progress = silent,
) -> Candidates:
    """The nuclei that may have labels from two files, or from a file and a click.

    A whole slide's labels from one file thus need no pass of the network.
    """
    xy, files = points_of(labels), np.array([label.file for label in labels])
    reach_px, is_shared = _ON_ONE_NUCLEUS_UM / cached_slide.slide.mpp, np.zeros(len(xy), bool)
    for file in np.unique(files):
        own = files == file
        is_shared[own] = KDTree(xy[~own]).query(xy[own])[0] <= reach_px
    under, missed = nuclei_under(detector, cached_slide, [*compress(labels, is_shared)], progress)
    return under[~missed]


def report_conflicts(image_name: str, conflicts: Sequence[Conflict]) -> None:
    for labels, _ in conflicts[:_MOST_NAMED]:
        claims = " against ".join(map(describe_claim, labels))
        logger.warning(f"{image_name}, x={labels[0].x:.0f}, y={labels[0].y:.0f}: {claims}.")
    if conflicts:
        logger.warning(
            f"{image_name} has {counted(len(conflicts), 'conflict')} between labels, left out "
            "until settled in the files, or in the plugin under Teach > Ask."
        )
