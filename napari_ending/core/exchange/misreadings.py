"""The ways in which a file's coordinates may be meant, other than the way that they are read."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from napari_ending.core.images.slide import Slide
from napari_ending.core.nuclei.outlines import Floats

type Correction = Callable[[Floats], Floats]

_ZOOMS = (2, 4, 8, 1 / 2, 1 / 4)
_USUAL_MPP = (0.5, 0.25)


def misreadings(slide: Slide) -> dict[str, Correction]:
    """Each cause in words, with the function that would put (n, 2) positions right."""
    return _turns(slide) | _scalings(slide) | _shifts(slide)


def _turns(slide: Slide) -> dict[str, Correction]:
    def turned(swap: bool, mirrored: tuple[bool, bool], xy: Floats) -> Floats:
        xy = xy[:, ::-1] if swap else xy
        return np.where(mirrored, slide.size - xy, xy)

    causes = {
        "x and y are swapped, as rows and columns are": (True, (False, False)),
        "y is measured upwards, or the picture was flipped top to bottom": (False, (False, True)),
        "the picture was flipped left to right": (False, (True, False)),
        "the picture was turned by 180°": (False, (True, True)),
        "the picture was turned 90° clockwise": (True, (False, True)),
        "the picture was turned 90° anticlockwise": (True, (True, False)),
        "the picture was turned 90° and flipped": (True, (True, True)),
    }
    return {cause: partial(turned, *how) for cause, how in causes.items()}


def _scalings(slide: Slide) -> dict[str, Correction]:
    levels = [slide.size[0] / level.shape[1] for level in slide.levels[1:3]]
    causes = {1 / slide.mpp: f"they are in µm, or are scaled by {slide.mpp:.3g}"}
    for factor in (*_ZOOMS, *(mpp / slide.mpp for mpp in _USUAL_MPP), *levels):
        if not any(math.isclose(factor, other, rel_tol=1e-6) for other in causes):
            causes[factor] = f"they were made on a copy scaled by {1 / factor:.4g}"
    return {cause: partial(np.multiply, factor) for factor, cause in causes.items() if factor != 1}


def _shifts(slide: Slide) -> dict[str, Correction]:
    corner = np.array(slide.scanned_origin)
    causes = {
        "they are measured from the corner of the scanned area, as in QuPath": corner,
        "they are measured from the corner of the slide, not of its scanned area": -corner,
    }
    for name, box in slide.sections:
        causes[f'they are measured from the corner of the section "{name}"'] = np.array(box[:2])
    return {cause: partial(np.add, shift) for cause, shift in causes.items() if shift.any()}
