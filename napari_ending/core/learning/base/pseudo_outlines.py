"""Outlines for point labels, from a model that was trained on outlines.

Points alone say nothing of a nucleus's edge. A network that meets a laboratory only through
points learns to recognise that laboratory and to draw its nuclei too small.
"""

import numpy as np
from numpy.typing import NDArray

from napari_ending.core.learning.training.example import UNSURE
from napari_ending.core.nuclei import outlines
from napari_ending.core.nuclei.classified import Nuclei
from napari_ending.core.nuclei.matching import pair_clicks

_UNSURE_RADIUS_UM = 7.0


def outline_points(
    discs: NDArray[np.int32], points: outlines.Floats, found: Nuclei, shrink: float
) -> NDArray[np.int32]:
    """Replace the disc around each point by the outline of the nucleus found there.

    Points are at full resolution, and `discs` is `shrink` times smaller. Where the points and
    the model disagree, around a point that it missed or in a nucleus that has none, the
    foreground is left unknown.
    """
    ids = np.zeros_like(discs)

    def paint(xy: outlines.Floats, radii: outlines.Floats, values: NDArray[np.integer]) -> None:
        outlines.paint(ids, xy / shrink, radii.astype(np.float32) / shrink, values)

    matched, nuclei = pair_clicks(points, found, found.mpp)
    missed = np.setdiff1d(np.arange(len(points)), matched)
    around = np.full((len(missed), outlines.RAYS), _UNSURE_RADIUS_UM / found.mpp)
    paint(points[missed], around, np.full(len(missed), UNSURE))
    paint(found.xy, found.radii * 1.1, np.where(np.isin(np.arange(len(found)), nuclei), 0, UNSURE))
    paint(found.xy[nuclei], found.radii[nuclei], matched + 1)
    return np.where(np.isin(discs, missed + 1), discs, ids)
