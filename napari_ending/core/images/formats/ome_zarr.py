"""OME-Zarr folders, versions 0.4 and 0.5."""

from pathlib import Path
from typing import Any

import numpy as np
import zarr

from napari_ending.core.images.pixel_size import recorded_pixel_size
from napari_ending.core.images.slide import Slide, slide_from_arrays


def open_ome_zarr(path: Path) -> Slide:
    group: Any = zarr.open_group(path, mode="r")
    if "bioformats2raw.layout" in _metadata(group):
        group = group["0"]
    pyramid = _metadata(group)["multiscales"][0]
    axes = "".join(
        "C" if axis.get("type") == "channel" else axis["name"][0].upper()
        for axis in pyramid["axes"]
    )
    scale = np.prod(
        [
            step["scale"]
            for owner in (pyramid, pyramid["datasets"][0])
            for step in owner.get("coordinateTransformations", [])
            if step["type"] == "scale"
        ],
        axis=0,
    )
    x, y = axes.index("X"), axes.index("Y")
    unit = pyramid["axes"][x].get("unit", "")
    size = recorded_pixel_size(float(scale[x]), float(scale[y]), unit, "the OME metadata")
    levels = [group[dataset["path"]] for dataset in pyramid["datasets"]]
    return slide_from_arrays(levels, axes, path.name, size)


def _metadata(group: Any) -> Any:
    return group.attrs.get("ome", group.attrs)
