"""Reading napari's own Points, Shapes and Labels layers as labels for the open image.

What a layer holds is copied on the GUI thread, and read on another.
"""

import re
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import shapely
from napari.layers import Labels, Layer, Points, Shapes

from napari_ending.core.exchange.annotations import Annotations, Mark
from napari_ending.core.exchange.class_masks import MAX_MASK_PX, nuclei_of_mask
from napari_ending.core.exchange.instance_edits import edits_in
from napari_ending.core.exchange.point_table import CLASS_HEADINGS, are_class_names
from napari_ending.core.exchange.spreadsheet import heading
from napari_ending.core.images.slide import Slide
from napari_ending.core.nuclei.outlines import Floats
from napari_ending.core.runtime.errors import EndingError
from napari_ending.plugin.canvas.image_view import OURS_KEY, ImageView
from napari_ending.plugin.canvas.nuclei_layer import WRITTEN_KEY

type _Placing = Callable[[Floats], Floats]
"""From a layer's (row, column) positions to the image's (x, y)."""


def can_be_labels(layer: Layer) -> bool:
    return isinstance(layer, Points | Shapes | Labels) and OURS_KEY not in layer.metadata


def classes_of(layer: Layer) -> list[str] | None:
    """From its features table, a class for each row. None if the table has no such column."""
    for pattern, title in product(CLASS_HEADINGS, layer.features):
        if re.fullmatch(pattern, heading(str(title))):
            values = [str(value) for value in layer.features[title]]
            if pattern != "label" or are_class_names(values):
                return values
    return None


def reader_for(
    layer: Layer, image_view: ImageView, chosen: str | None
) -> Callable[[], Annotations]:
    """`chosen` is the class for a layer that names none, and for nuclei added to one of ours."""
    slide, names = image_view.slide, classes_of(layer)
    assert slide
    if layer.ndim != 2 or getattr(layer, "multiscale", False):
        raise EndingError(f'The layer "{layer.name}" must be two-dimensional, with one scale.')
    if names is None and chosen is None:
        raise EndingError(
            f'The layer "{layer.name}" has no feature called "class". Choose a class for it first.'
        )
    place = _placing(layer, image_view, slide)
    if isinstance(layer, Labels):
        return _reader_for_labels(layer, names, chosen or "", place, slide)
    names = names or [str(chosen)] * len(layer.data)
    if isinstance(layer, Points):
        return partial(_read_points, place(layer.data), names)
    shapes = [(kind, place(data)) for kind, data in zip(layer.shape_type, layer.data, strict=True)]
    return partial(_read_shapes, shapes, names, layer.name, slide)


def _placing(layer: Layer, image_view: ImageView, slide: Slide) -> _Placing:
    """As napari shows them. But a map of the image's own size covers it, even without its scale."""
    corner, down, across = np.array([layer.data_to_world(p) for p in ((0, 0), (1, 0), (0, 1))])
    linear = np.stack([down - corner, across - corner])
    is_unplaced = not corner.any() and np.array_equal(linear, np.eye(2))
    if isinstance(layer, Labels) and is_unplaced and layer.data.shape == slide.size[::-1]:
        return lambda data: data[:, ::-1] + 0.5
    own, wanted = layer.units[-1], image_view.units[-1]
    factor = (1 * own).m_as(wanted) if (1 * own).is_compatible_with(wanted) else 1
    inverse = np.linalg.inv(image_view.to_world)
    return lambda data: ((data @ linear + corner) * factor @ inverse[:2, :2].T + inverse[:2, 2])[
        :, ::-1
    ]


def _read_points(xy: Floats, names: list[str]) -> Annotations:
    annotations = Annotations()
    for (x, y), name in zip(xy.tolist(), names, strict=True):
        annotations.add_mark(Mark(x, y, name))
    return annotations


def _read_shapes(
    shapes: list[tuple[str, Floats]], names: list[str], layer_name: str, slide: Slide
) -> Annotations:
    annotations = Annotations()
    for (kind, corners), name in zip(shapes, names, strict=True):
        if kind in ("line", "path") or len(corners) < 3:
            annotations.skipped["that are lines"] += 1
        else:
            outline = _ellipse(corners) if kind == "ellipse" else shapely.Polygon(corners)
            annotations.add_outline(outline, name, slide, title=layer_name)
    return annotations


def _ellipse(corners: Floats) -> shapely.Geometry:
    """napari keeps the four corners of its box."""
    circle = shapely.Point(0.5, 0.5).buffer(0.5)
    return shapely.transform(circle, lambda xy: corners[0] + xy @ (corners[[1, 3]] - corners[0]))


def _reader_for_labels(
    layer: Labels, names: list[str] | None, chosen: str, place: _Placing, slide: Slide
) -> Callable[[], Annotations]:
    written = layer.metadata.get(WRITTEN_KEY)
    if written and written.image_key != slide.key:
        raise EndingError(f'The layer "{layer.name}" holds the nuclei of another image.')
    if layer.data.size > MAX_MASK_PX:
        raise EndingError(f"A Labels layer can have {MAX_MASK_PX:,} pixels at most.")
    ids, layer_name = np.array(layer.data, np.int32), layer.name
    by_id = dict(zip(_ids_of_rows(layer.features), names, strict=True)) if names else {}

    def to_image(xy: Floats) -> Floats:
        return place(xy[:, ::-1] - 0.5)

    def read() -> Annotations:
        if written or names:
            found = edits_in(ids, written.nuclei if written else {}, by_id, chosen)
        else:
            pixel_px = shapely.transform(shapely.box(0, 0, 1, 1), to_image).area ** 0.5
            found = nuclei_of_mask(ids, chosen, slide.mpp * pixel_px)
        placed = Annotations(skipped=found.skipped)
        for mark in found.marks:
            if mark.outline:
                outline = shapely.transform(mark.outline, to_image)
                placed.add_outline(outline, mark.name, slide, title=layer_name)
            else:
                ((x, y),) = to_image(np.array([mark[:2]])).tolist()
                placed.add_mark(Mark(x, y, mark.name))
        return placed

    return read


def _ids_of_rows(features: Any) -> list[int]:
    """Without a column for them, napari takes the nth row to be of the value n."""
    for title in ("index", "label"):
        if title in features and features[title].dtype.kind in "iuf":
            return features[title].tolist()
    return list(range(len(features)))
