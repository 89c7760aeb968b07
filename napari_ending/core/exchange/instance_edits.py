"""What a person has changed in an instance map of ours, in a file or in a napari layer."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from skimage import measure

from napari_ending.core.exchange.annotations import Annotations, Mark
from napari_ending.core.exchange.class_masks import is_our_tiff, mark_of, read_values
from napari_ending.core.exchange.geojson import read_our_nuclei
from napari_ending.core.exchange.predictions import UNTOUCHED
from napari_ending.core.images.paths import INSTANCES_SUFFIX
from napari_ending.core.images.slide import Slide
from napari_ending.core.nuclei.classes import NOT_A_NUCLEUS

_SLACK_PX = 0.75
"""How far a painted nucleus may stray from its outline, untouched."""


def read_instances(path: Path, slide: Slide) -> Annotations:
    """`NAME.instances.tif`. It has no classes, so `NAME.geojson` must lie beside an edited one."""
    if is_our_tiff(path):  # No editor keeps our note in the file.
        return Annotations()
    nuclei = path.with_name(path.name[: -len(INSTANCES_SUFFIX)] + ".geojson")
    if not nuclei.exists():
        raise ValueError(
            f"an instance map needs its {nuclei.name} beside it, to show what was changed. "
            "A mask of one class is named NAME.CLASS.tif"
        )
    return edits_in(read_values(path, slide), read_our_nuclei(nuclei, slide))


def edits_in(
    ids: NDArray[np.integer],
    written: Mapping[int, Mark],
    names: Mapping[int, str] | None = None,
    new_class: str = "",
) -> Annotations:
    """Labels for the nuclei that were reshaped, erased, added or given another class.

    Args:
        ids: The map as it is now.
        written: Each nucleus as it was painted, with its outline and its class, by id.
        names: The class that an id has now, where that is new or may have changed.
        new_class: For added nuclei that have none in `names`.
    """
    annotations, names = Annotations(), names or {}
    patches = measure.regionprops(measure.label(ids, connectivity=2))
    by_id: dict[int, list[Any]] = {}
    for patch in patches:
        by_id.setdefault(int(ids[tuple(patch.coords[0])]), []).append(patch)

    for number, old in written.items():
        own = []
        for patch in by_id.pop(number, []):
            if _within(old.outline, patch.coords, _SLACK_PX).any():
                own.append(patch)
            else:  # Painted somewhere else with this nucleus's value.
                annotations.add_mark(mark_of(patch, new_class))
        name, lost = names.get(number, old.name), _share_erased(ids, old.outline)
        has_grown = not all(_within(old.outline, patch.coords, _SLACK_PX).all() for patch in own)
        if not own:
            if lost > 0.5:  # Otherwise a neighbour was painted over it.
                annotations.add_mark(Mark(old.x, old.y, NOT_A_NUCLEUS))
        elif has_grown or lost:
            largest = max(patch.area for patch in own)
            for patch in own:  # A nucleus that was cut in two is two.
                if patch.area > largest / 4:
                    annotations.add_mark(mark_of(patch, name))
        elif name != old.name:
            annotations.add_mark(Mark(old.x, old.y, name))
        else:
            annotations.skipped[UNTOUCHED] += 1
    for number, added in by_id.items():
        for patch in added:
            annotations.add_mark(mark_of(patch, names.get(number, new_class)))
    return annotations


def _within(
    outline: shapely.Geometry, pixels: NDArray[np.integer], slack_px: float
) -> NDArray[np.bool_]:
    """For (row, column) pairs."""
    rows, columns = pixels.T + 0.5
    return shapely.intersects_xy(outline.buffer(slack_px, 2), columns, rows)


def _share_erased(ids: NDArray[np.integer], outline: shapely.Geometry) -> float:
    """Of the pixels well inside an outline, those that belong to no nucleus now."""
    left, top, right, bottom = np.clip(outline.bounds, 0, ids.shape[::-1] * 2).astype(int)
    pixels = np.mgrid[top:bottom, left:right].reshape(2, -1).T
    inside = pixels[_within(outline, pixels, -_SLACK_PX)]
    return float((ids[tuple(inside.T)] == 0).mean()) if len(inside) else 0.0
