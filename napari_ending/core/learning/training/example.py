"""One labelled image, in the single form that outlines and points share."""

from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from napari_ending.core.images.level import Pixels

POINT_RADIUS_UM = 2.5
"""A point label is drawn as a disc, so that it follows the image through every transform."""
UNSURE = -1
"""As an id: a pixel that may or may not be in a nucleus."""


class Drawn(NamedTuple):
    """An image with the outlines that people drew, as sharp as the mask head will ever see it."""

    rgb: Pixels
    ids: Tensor
    zoom: float
    """Its pixels to one of the network's."""


@dataclass(frozen=True)
class Example:
    """An image's pixels and marked nuclei, at the network's scale."""

    rgb: Pixels
    ids: Tensor
    """(rows, columns) int32, with 0 where no nucleus is marked, or `UNSURE`."""
    channels: Tensor
    """The head channel of each id, and `BACKGROUND` for 0."""
    outlined: bool
    """False if `ids` holds discs around points."""
    complete: bool
    drawn: Drawn | None = None
