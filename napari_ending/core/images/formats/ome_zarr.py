"""OME-Zarr folders, up to version 0.5."""

from pathlib import Path
from typing import Any

import numpy as np
import zarr

from napari_ending.core.images.formats.extras import WithoutExtras
from napari_ending.core.images.pixel_size import Calibration
from napari_ending.core.images.slide import Slide, slide_from_arrays
from napari_ending.core.runtime.errors import EndingError


def open_ome_zarr(path: Path) -> Slide:
    group: Any = zarr.open(path, mode="r")
    if "bioformats2raw.layout" in _metadata(group):
        group = group["0"]
    if "multiscales" not in _metadata(group):
        raise EndingError(f'{path} is not an OME-Zarr image: it has no "multiscales" metadata.')
    pyramid = _metadata(group)["multiscales"][0]
    # Version 0.3 gives only the axes' names, and earlier versions always have these five.
    named = [{"name": a} if isinstance(a, str) else a for a in pyramid.get("axes", "tczyx")]
    axes = "".join("C" if a.get("type") == "channel" else a["name"][0].upper() for a in named)
    scales = [
        step["scale"]
        for owner in (pyramid, pyramid["datasets"][0])
        for step in owner.get("coordinateTransformations", [])
        if step["type"] == "scale"
    ]
    scale = np.prod([np.ones(len(axes)), *scales], axis=0)
    x, y = axes.index("X"), axes.index("Y")
    # A scale of 1 is what writers put where they do not know it.
    unit = named[x].get("unit", "") if scale[x] != 1 else ""
    size = Calibration.of(float(scale[x]), float(scale[y]), unit, "the OME metadata")
    levels = [group[dataset["path"]] for dataset in pyramid["datasets"]]
    if "C" in axes and levels[0].shape[axes.index("C")] == 4:
        levels = [WithoutExtras(level, axes) for level in levels]
    return slide_from_arrays(levels, axes, path.name, size)


def _metadata(group: Any) -> Any:
    return group.attrs.get("ome", group.attrs)
