"""The nuclei of a tile or a region as one array of ids, with a table of their features."""

from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from napari_ending.core.exchange.annotations import Mark
from napari_ending.core.images.slide import Box, Slide
from napari_ending.core.nuclei import outlines
from napari_ending.core.nuclei.classified import Nuclei
from napari_ending.core.nuclei.regions import Region
from napari_ending.core.nuclei.reshaping import MAX_NUCLEUS_UM
from napari_ending.core.runtime.errors import EndingError

MAX_MAP_PX = 50_000_000


class InstanceMap(NamedTuple):
    """The nth nucleus has the value n."""

    ids: NDArray[np.int32]
    box: Box
    """The part of the image that `ids` covers."""
    features: dict[str, NDArray[Any]]
    """A row for each nucleus. x and y are in the whole image's pixels."""
    written: dict[int, Mark]
    """Each nucleus as it was painted, in the pixels of `ids`, to tell later what was changed."""


def box_for(slide: Slide, region: Region | None) -> Box:
    """A region's has room for the nuclei that cross its edge."""
    box = Box(0, 0, *slide.size)
    if region:
        margin = round(MAX_NUCLEUS_UM / 2 / slide.mpp)
        box = Box(*map(int, region.shape.bounds)).grown(margin).within(*slide.size)
    if box.size[0] * box.size[1] > MAX_MAP_PX:
        raise EndingError(
            f"A Labels layer can cover {MAX_MAP_PX // 10**6} million pixels. Draw a smaller region."
        )
    return box


def instance_map(nuclei: Nuclei, box: Box) -> InstanceMap:
    ids, numbers = np.zeros(box.size[::-1], np.int32), np.arange(1, len(nuclei) + 1)
    xy, radii = nuclei.xy - box[:2], nuclei.radii.astype(np.float32)
    outlines.paint(ids, xy, radii, numbers)
    features = {
        "index": numbers,  # napari finds a label's row by this, and most plugins by "label".
        "label": numbers,
        "class": nuclei.classes.astype(object),
        "confidence": nuclei.confidence,
        "area_um2": nuclei.areas_um2,
        "source": np.where(nuclei.labelled, "label", "prediction").astype(object),
        "x": nuclei.xy[:, 0],
        "y": nuclei.xy[:, 1],
    }
    shapes = shapely.polygons(outlines.vertices(xy, radii))
    rows = zip(numbers.tolist(), xy.tolist(), nuclei.classes.tolist(), shapes, strict=True)
    written = {number: Mark(x, y, name, outline=shape) for number, (x, y), name, shape in rows}
    return InstanceMap(ids, box, features, written)
