"""Which of a file's pictures are sections of tissue, and not labels, overviews or copies."""

import logging
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from napari_ending.core.images.level import DamagedPixels
from napari_ending.core.images.limits import NotColour
from napari_ending.core.images.mosaic import side_by_side
from napari_ending.core.images.pixel_size import Calibration
from napari_ending.core.images.slide import Box, Slide
from napari_ending.core.runtime.errors import EndingError

_NOT_TISSUE = re.compile(
    r"(^|[\W_])(label|macro|overview|thumbnail|preview|barcode|map)([ _]?(mask|image))*[\W_\d]*$",
    re.IGNORECASE,
)
"""At the end only: converters begin each picture's name with the file's."""
_COARSEST_SECTION_MPP = 1.2
"""Overviews are taken with objectives under 10x."""
_LARGEST_LABEL_PX = 25_000_000
_LEAST_SHARE = 0.1
_COMPARED_PX = 512
_SAME_PICTURE = 10
"""A mean difference, out of 255. On real tiles, copies stay under 6 and other tissue over 15."""

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Series:
    """One picture of a file, as its header describes it."""

    name: str
    size: tuple[int, int]
    calibration: Calibration | None
    open: Callable[[], Slide]

    @property
    def area_px(self) -> int:
        return math.prod(self.size)

    @property
    def is_at_high_power(self) -> bool:
        size = self.calibration and self.calibration.pixel_size
        return size is not None and size.mpp <= _COARSEST_SECTION_MPP


def slide_of_sections(pictures: Sequence[Series], name: str, largest_first: bool) -> Slide:
    """All the sections among `pictures`, which are in the file's order, as one slide.

    The first, or with `largest_first` the largest, lies at the origin. It is the one picture that
    version 0.1 read, so the positions that projects have stored still hold.
    """
    if len(pictures) == 1:
        return pictures[0].open()
    unnamed = [picture for picture in pictures if not _NOT_TISSUE.search(picture.name)]
    largest_to_smallest = sorted(unnamed, key=lambda picture: -picture.area_px)
    sections: dict[Series, Slide] = {}
    for picture in largest_to_smallest:
        try:
            slide = picture.open()
        except NotColour:
            reason = "is not in colour"
        else:
            if any(_is_reduced_copy(slide, section) for section in sections.values()):
                continue
            reason = _why_no_section(picture, largest_to_smallest)
        if reason:
            number, (width, height) = pictures.index(picture) + 1, picture.size
            logger.warning(f"{name}: picture {number} ({width} x {height}) {reason}: left out.")
        else:
            sections[picture] = slide
    if not sections:
        raise EndingError(f"None of the {len(pictures)} pictures in {name} is a colour section.")
    in_order = [sections[picture] for picture in pictures if picture in sections]
    named = {f"section {number}": slide for number, slide in enumerate(in_order, 1)}
    if largest_first:
        named = dict(sorted(named.items(), key=lambda item: -math.prod(item[1].size)))
    return side_by_side(named) if len(named) > 1 else in_order[0]


def _why_no_section(picture: Series, largest_to_smallest: Sequence[Series]) -> str:
    """Pixel sizes decide where the file records them. Empty for a section."""
    if picture.is_at_high_power:
        return ""
    has_size = bool(picture.calibration and picture.calibration.pixel_size)
    if picture.area_px > _LARGEST_LABEL_PX and not has_size:
        return ""
    if any(other.is_at_high_power for other in largest_to_smallest):
        return "lacks the pixel size of a section, like a label or an overview"
    if picture.area_px < _LEAST_SHARE * largest_to_smallest[0].area_px:
        return "is as small as a label or an overview"
    return ""


def _is_reduced_copy(small: Slide, large: Slide) -> bool:
    """Some converters store a pyramid's levels as pictures of their own."""
    shrink = large.size[0] / small.size[0]
    if shrink < 1.2 or abs(large.size[1] / shrink - small.size[1]) > 2:
        return False
    # Compared at a scale that forgives a pixel's misalignment, over no more than can be read fast.
    blur = 4
    width, height = np.minimum(small.size_at(blur), large.size_at(shrink * blur)).tolist()
    reach = max(int(_COMPARED_PX / shrink / blur), 1)
    centre = (
        Box(width // 2, height // 2, width // 2, height // 2).grown(reach).within(width, height)
    )
    try:
        difference = small.read(centre, blur).astype(int) - large.read(centre, shrink * blur)
    except DamagedPixels:
        return True  # Two scans hardly ever have exactly the same proportions.
    return bool(np.abs(difference).mean() < _SAME_PICTURE)
