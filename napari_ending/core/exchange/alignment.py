"""Refusing labels that fit the nuclei far better swapped, turned, scaled or shifted.

Missing the nuclei is no fault in itself: labels may mark objects that the network has yet to
learn. They are refused only if another reading puts them on nuclei too well for chance.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import gammaincc

from napari_ending.core.exchange.misreadings import Correction, misreadings
from napari_ending.core.images.slide import Slide
from napari_ending.core.inference.closeness import surprise
from napari_ending.core.inference.detector import Detector, detecting
from napari_ending.core.model.file import load_model
from napari_ending.core.nuclei.classes import NOT_A_NUCLEUS, class_key
from napari_ending.core.nuclei.labels import Label, points_of, positions
from napari_ending.core.nuclei.matching import distinct
from napari_ending.core.nuclei.outlines import Floats
from napari_ending.core.runtime.errors import EndingError

_FEWEST_LABELS = 4
_ROUNDS = (6, 12, 24, 48)
"""How many labels have been tried after each round. A reading that fits badly is dropped early."""
_FITS_WELL, _FITS_BADLY = 2.0, 1.3
"""Mean surprises."""
_CHANCE = 1e-4
_TIMES_BETTER = 1e3
_APART_UM = 12
"""Labels on one nucleus are one piece of evidence, so one in a square of this side is tried."""

_AS_GIVEN = ""


class _Point(NamedTuple):
    slide: Slide
    xy: Floats


def check_alignment(labels: Mapping[Slide, Sequence[Label]], origin: str) -> None:
    """Raise an error that begins with `origin`, if the labels lie outside or are misaligned."""
    labels = {slide: own for slide, own in labels.items() if own}
    if cause := _better_reading(labels):
        names = next(iter(labels)).name if len(labels) == 1 else "their images"
        is_tagged = any(slide.orientation != 1 for slide in labels) and "picture" in cause
        note = ", as other programs do for its orientation tag" if is_tagged else ""
        raise EndingError(
            f"{origin}: the labels miss the nuclei of {names}, but fit them if {cause}{note}. "
            "Give x and y in full-resolution pixels, from the stored image's top-left corner."
        )
    for slide, own in labels.items():
        try:
            positions(slide, own)
        except EndingError as error:
            raise EndingError(f"{origin}: {error}") from error


def _better_reading(labels: Mapping[Slide, Sequence[Label]]) -> str | None:
    sample = _sample(labels)
    if len(sample) < _FEWEST_LABELS:
        return None
    readings = _readings(labels, sample)
    # The bundled network serves whichever model is being taught, and the patches are few.
    with detecting(load_model().network, "cpu") as detector:
        given = readings.pop(_AS_GIVEN, None)
        if given and surprise(detector, given[: _ROUNDS[1]]).mean() >= _FITS_WELL:
            return None
        chances = _chances(detector, readings)
        if not chances or chances[best := min(chances, key=chances.__getitem__)] > _CHANCE:
            return None
        chance_as_given = _chance(surprise(detector, given)) if given else 1
    return best if chances[best] * _TIMES_BETTER < chance_as_given else None


def _sample(labels: Mapping[Slide, Sequence[Label]]) -> list[_Point]:
    """Of the labels that are meant to lie on nuclei, in an order that is always the same."""
    points = []
    for slide, own in labels.items():
        xy = points_of([label for label in own if class_key(label.name) != NOT_A_NUCLEUS])
        points += [_Point(slide, xy[row]) for row in distinct(xy * slide.mpp // _APART_UM)]
    return [points[row] for row in np.random.default_rng(0).permutation(len(points))[: _ROUNDS[-1]]]


def _readings(
    labels: Mapping[Slide, Sequence[Label]], sample: Sequence[_Point]
) -> dict[str, list[_Point]]:
    """The sample under each reading that puts every label within its image."""
    possible: dict[Slide, dict[str, Correction]] = {}
    for slide, own in labels.items():
        xy, every = points_of(own), misreadings(slide)
        every[_AS_GIVEN] = np.copy
        possible[slide] = {cause: put for cause, put in every.items() if _is_on(slide, put(xy))}
    first, *others = possible.values()
    return {
        cause: [_Point(slide, possible[slide][cause](xy[None])[0]) for slide, xy in sample]
        for cause in first
        if all(cause in other for other in others)
    }


def _is_on(slide: Slide, xy: Floats) -> bool:
    return bool(((xy >= 0) & (xy <= slide.size)).all())


def _chances(detector: Detector, readings: dict[str, list[_Point]]) -> dict[str, float]:
    """For each reading that fits at all, the chance that unrelated points would fit as well."""
    surprises = {cause: np.empty(0) for cause in readings}
    for start, stop in zip((0, *_ROUNDS), _ROUNDS, strict=False):
        points = [point for cause in surprises for point in readings[cause][start:stop]]
        if points:
            parts = np.split(surprise(detector, points), len(surprises))
            so_far = zip(surprises.items(), parts, strict=True)
            surprises = {cause: np.append(old, new) for (cause, old), new in so_far}
            surprises = {
                c: values for c, values in surprises.items() if values.mean() > _FITS_BADLY
            }
    return {cause: _chance(values) for cause, values in surprises.items()}


def _chance(surprises: Floats) -> float:
    """Fisher's method: a sum of exponential variables has a gamma distribution."""
    return float(gammaincc(len(surprises), surprises.sum()))
