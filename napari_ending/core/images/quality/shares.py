"""How much of an image's tissue is spoilt, and by what. A flaw far out on the glass spoils none."""

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.typing import NDArray

from napari_ending.core.images.quality.flaws import Flaw, Mask

BLURRED, INKED, DAMAGED = "blurred", "under ink or dust", "damaged"

_INK_REACH_UM = 500
"""Ink hides whether there is tissue under it. It is taken to, this near to tissue."""


def flawed_shares(
    tissue: NDArray[np.uint8], flaw: NDArray[np.uint8], cell_um: float
) -> dict[str, float]:
    """`tissue` is each cell's share, out of 255. Only causes that spoil some are named."""
    if not flaw.any():
        return {}
    is_near, is_between = _surroundings((tissue > 127) & (flaw <= Flaw.BLUR), cell_um)
    # Black must lie between tissue, or an eyepiece's surround would count.
    is_inked = ((flaw == Flaw.INK) & is_near) | ((flaw == Flaw.BLACK) & is_between)
    cells = {
        BLURRED: tissue[flaw == Flaw.BLUR].sum() / 255,
        INKED: is_inked.sum(),
        DAMAGED: (flaw == Flaw.DAMAGE).sum(),
    }
    whole = tissue[flaw == Flaw.NONE].sum() / 255 + sum(cells.values())
    return {cause: float(count / whole) for cause, count in cells.items() if count}


def _surroundings(is_tissue: Mask, cell_um: float) -> tuple[Mask, Mask]:
    """The tissue's dilation and its closing, by the reach of ink."""
    reach = round(_INK_REACH_UM / cell_um)
    is_near = _distance_to(np.pad(is_tissue, reach + 1, "edge")) <= reach
    is_between = _distance_to(~is_near) > reach
    inner = slice(reach + 1, -reach - 1)
    return is_near[inner, inner], is_between[inner, inner]


def _distance_to(mask: Mask) -> MatLike:
    return cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)
