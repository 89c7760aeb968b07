"""OME-Zarr folders, up to version 0.5, and the sets of them that bioformats2raw writes."""

import itertools
import re
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from napari_ending.core.images.formats.channels import Channel, as_rgb, declared_order
from napari_ending.core.images.formats.ome_xml import OmeImage, read_ome_xml
from napari_ending.core.images.limits import check_piece, check_series
from napari_ending.core.images.pixel_size import Calibration, in_micrometres
from napari_ending.core.images.sections import Series, slide_of_sections
from napari_ending.core.images.slide import Slide, slide_from_arrays
from napari_ending.core.runtime.errors import EndingError


def open_ome_zarr(path: Path) -> Slide:
    root: Any = zarr.open(path, mode="r")
    groups = _numbered_groups(root, path) if "bioformats2raw.layout" in _metadata(root) else [root]
    xml = path / "OME" / "METADATA.ome.xml"
    described = read_ome_xml(xml.read_bytes(), path.name) if xml.is_file() else []
    if len(described) != len(groups):
        described = [OmeImage()] * len(groups)
    pictures = [
        _series(group, pyramid, image, path.name)
        for group, image in zip(groups, described, strict=True)
        for pyramid in _pyramids(group, path)
    ]
    return slide_of_sections(pictures, path.name, largest_first=False)


def _metadata(group: Any) -> Any:
    return group.attrs.get("ome", group.attrs)


def _numbered_groups(root: Any, path: Path) -> list[Any]:
    listed = _metadata(root["OME"]).get("series") if "OME" in root else None
    names = listed or list(itertools.takewhile(root.__contains__, map(str, itertools.count())))
    check_series(len(names), path.name)
    if missing := [name for name in names if name not in root]:
        raise EndingError(f"{path} lacks its picture {missing[0]}. Copy or export it again.")
    return [root[name] for name in dict.fromkeys(names)]


def _pyramids(group: Any, path: Path) -> list[Any]:
    """Those that begin with the same array are one picture, shrunk in several ways."""
    if not (pyramids := _metadata(group).get("multiscales")):
        raise EndingError(f'{path} is not an OME-Zarr image: it has no "multiscales" metadata.')
    check_series(len(pyramids), path.name)
    distinct: dict[str, Any] = {}
    for pyramid in pyramids:
        distinct.setdefault(pyramid["datasets"][0]["path"], pyramid)
    return list(distinct.values())


def _series(group: Any, pyramid: Any, image: OmeImage, file_name: str) -> Series:
    # Version 0.3 gives only the axes' names, and earlier versions always have these five.
    named = [{"name": a} if isinstance(a, str) else a for a in pyramid.get("axes", "tczyx")]
    axes = "".join("C" if a.get("type") == "channel" else a["name"][0].upper() for a in named)
    levels = [group[dataset["path"]] for dataset in pyramid["datasets"]]
    calibration = _calibration(pyramid, named, axes)
    omero = _metadata(group).get("omero", {})
    channels = [_channel(entry) for entry in omero.get("channels", [])]
    if not declared_order(channels):
        channels = list(image.channels)

    def open_series() -> Slide:
        for level in levels:
            held = level.chunks[axes.index("C")] if "C" in axes else 1
            check_piece(level.chunks, held, level.dtype.itemsize, file_name)
        arrays = [as_rgb(level, axes, channels) for level in levels]
        return slide_from_arrays(arrays, axes, file_name, calibration)

    name = image.name or pyramid.get("name") or omero.get("name") or ""
    width, height = (levels[0].shape[axes.index(axis)] for axis in "XY")
    return Series(name, (width, height), calibration, open_series)


def _calibration(pyramid: Any, named: list[Any], axes: str) -> Calibration | None:
    scales = [
        step["scale"]
        for owner in (pyramid, pyramid["datasets"][0])
        for step in owner.get("coordinateTransformations", [])
        if step["type"] == "scale"
    ]
    scale = np.array([[1] * len(axes), *scales], float).prod(0).tolist()
    if scale[axes.index("X")] == 1:  # What writers put where they do not know it.
        return None
    x, y = (in_micrometres(scale[i], named[i].get("unit") or "") for i in map(axes.index, "XY"))
    return Calibration.of(x, y, "µm", "the OME metadata")


def _channel(entry: Any) -> Channel:
    colour = re.findall("[0-9a-fA-F]{2}", str(entry.get("color", "")))[:3]
    return Channel(str(entry.get("label", "")), tuple(int(pair, 16) for pair in colour))
