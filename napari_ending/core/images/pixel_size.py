"""Micrometres per pixel, and where the figure came from."""

import math
import re
from dataclasses import dataclass
from typing import NamedTuple

from napari_ending.core.runtime.errors import EndingError

PLAUSIBLE_MPP = (0.05, 2.0)
"""From a 100x objective to a 5x. Print defaults such as 72 or 300 dpi lie far outside."""

_MICROMETRES = {
    **dict.fromkeys(["µm", "μm", "um", "\\u00b5m", "micron", "microns", "micrometer"], 1.0),
    **dict.fromkeys(["nm", "nanometer"], 1e-3),
    **dict.fromkeys(["mm", "millimeter"], 1e3),
    **dict.fromkeys(["cm", "centimeter"], 1e4),
    **dict.fromkeys(["m", "meter"], 1e6),
    "inch": 25_400.0,
}


class PixelSizeNeeded(EndingError):
    """The image records no believable pixel size, and none was given."""


@dataclass(frozen=True)
class PixelSize:
    """A believable pixel size in µm, with its source in words."""

    mpp: float
    source: str = "entered by you"

    def __post_init__(self) -> None:
        if not _plausible(self.mpp):
            low, high = PLAUSIBLE_MPP
            raise EndingError(
                f"The pixel size must be between {low:g} and {high:g} µm, not {self.mpp:g}. "
                "A 40x scan is near 0.25 and a 20x scan near 0.5."
            )

    def __str__(self) -> str:
        return f"{self.mpp:.4g} µm/px, {self.source}"


class Calibration(NamedTuple):
    """A pixel's width and height in µm as a file's header has them, believable or not."""

    x: float
    y: float
    source: str

    @classmethod
    def of(cls, x: float, y: float, unit: str, source: str) -> Calibration | None:
        """None unless both are lengths, in a known unit."""
        x, y = in_micrometres(x, unit), in_micrometres(y, unit)
        return cls(x, y, source) if 0 < x < math.inf and 0 < y < math.inf else None

    @property
    def pixel_size(self) -> PixelSize | None:
        """None if it is implausible, or the pixels are not square."""
        mpp = (self.x + self.y) / 2
        if _plausible(mpp) and math.isclose(self.x, self.y, rel_tol=0.02):
            return PixelSize(round(mpp, 6), f"from {self.source}")
        return None


def in_micrometres(length: float, unit: str) -> float:
    """Not a number if the unit is unknown."""
    spelling = re.sub(r"metres?$|meters$", "meter", unit.strip().lower())
    return length * _MICROMETRES.get(spelling, math.nan)


def _plausible(mpp: float) -> bool:
    return PLAUSIBLE_MPP[0] <= mpp <= PLAUSIBLE_MPP[1]
