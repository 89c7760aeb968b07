"""Which nucleus a click means. A click where the network found none still gets a prototype."""

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from napari_ending.core.images.slide import Box
from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.inference.detector import Detector
from napari_ending.core.nuclei import outlines
from napari_ending.core.nuclei.candidates import Candidates
from napari_ending.core.nuclei.labels import Label, positions
from napari_ending.core.nuclei.matching import drawn_outline_at, nucleus_clicked
from napari_ending.core.nuclei.outlines import Floats
from napari_ending.core.runtime.digests import digest_of
from napari_ending.core.runtime.progress import Progress, silent, track

_PATCH_PX = 192
"""The network runs again on the patches, of this side, that hold clicks on nothing."""


def nuclei_under(
    detector: Detector,
    cached_slide: CachedSlide,
    labels: Sequence[Label],
    progress: Progress = silent,
) -> tuple[Candidates, NDArray[np.bool_]]:
    """One candidate for each label, and whether it had to be made because none was proposed."""
    clicks = positions(cached_slide.slide, labels)
    if not len(clicks):
        return Candidates.none(detector.network.width), np.zeros(0, bool)
    grid = detector.grid(cached_slide.slide)
    reach = outlines.MAX_RADIUS_PX * grid.shrink
    corners = np.array([*itertools.product((-reach, reach), repeat=2)])
    nearby = grid.tiles_at((clicks[:, None] + corners).reshape(-1, 2))

    mpp, outline_at = cached_slide.slide.mpp, drawn_outline_at(labels)
    hits = [Candidates.none(detector.network.width)]
    for tile, found in detector.detect(cached_slide, list(nearby), progress):
        near = clicks[np.unique(nearby[tile] // len(corners))]
        index = nucleus_clicked(near, found, mpp)
        hits.append(found[np.isin(np.arange(len(found)), index) | (outline_at(found.xy) >= 0)])
    found = Candidates.joined(hits)
    index = nucleus_clicked(clicks, found, mpp)
    # A cell's nucleus need not be at its middle. It is the largest candidate within its outline.
    holder = outline_at(found.xy)
    for row in np.argsort(-outlines.areas(found.radii), kind="stable").tolist():
        if holder[row] >= 0 and index[holder[row]] < 0:
            index[holder[row]] = row
    missed = index < 0
    index[missed] = len(found) + np.arange(missed.sum())
    made = _make(detector, cached_slide, clicks[missed], progress)
    return Candidates.joined([found, *made])[index], missed


def _make(
    detector: Detector, cached_slide: CachedSlide, clicks: Floats, progress: Progress
) -> list[Candidates]:
    grid, cache = detector.grid(cached_slide.slide), cached_slide.cache
    corners = (clicks / grid.shrink // _PATCH_PX * _PATCH_PX).astype(int)
    made = {}
    patches = np.unique(corners, axis=0).tolist()
    for left, top in track(patches, "Looking where no nucleus was found", progress):
        members = np.flatnonzero((corners == (left, top)).all(1))
        key = f"{detector.network.fingerprint[:12]}_at_{digest_of([clicks[members]])}"
        if arrays := cache.get(key):
            found = Candidates(**arrays)
        else:
            window = grid.window(Box(left, top, left + _PATCH_PX, top + _PATCH_PX))
            found = detector.at(cached_slide.slide, window, clicks[members])
            if cached_slide.keeps:
                cache[key] = vars(found)
        made.update({click: found[[row]] for row, click in enumerate(members.tolist())})
    return [made[click] for click in range(len(clicks))]
