"""Writing GeoJSON, in the form that QuPath 0.4 to 0.7 accept.

QuPath measures from the corner of a slide's scanned area, where the slide declares one.
"""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson
import shapely
from shapely.geometry import mapping

from napari_ending.core.exchange.predictions import centroids, class_code
from napari_ending.core.exchange.printing import (
    Column,
    decimals,
    encoded,
    integers,
    printed,
    run_together,
)
from napari_ending.core.images.slide import Slide
from napari_ending.core.nuclei.classes import NucleusClass
from napari_ending.core.nuclei.classified import Nuclei
from napari_ending.core.nuclei.labels import Label
from napari_ending.core.nuclei.outlines import Floats, areas, vertices
from napari_ending.core.nuclei.regions import Region
from napari_ending.core.runtime.files import Write

LABELS_MEMBER = "napari-ending-labels"
COMPLETE_FOR = "completeFor"

_OPENING = '{"type":"FeatureCollection","napari-ending":'
_IGNORED_RGB = (180, 180, 180)
_SHAPES_AT_A_TIME = 500
"""Shapely holds the GIL while it prints them."""


class GeoJSONWriter:
    """Writes regions as named QuPath annotations, then nuclei as detections, a tile at a time."""

    def __init__(
        self, write: Write, slide: Slide, model_id: str, regions: Sequence[Region] = ()
    ) -> None:
        self._write, self._origin, self._is_empty = write, slide.scanned_origin, True
        about = json.dumps({"model": model_id, "mpp": slide.mpp})
        write(f'{_OPENING}{about},"features":['.encode())
        for region in regions:
            self._add(encoded([json.dumps(_region_feature(region, self._origin))]))

    def write(self, first_id: int, nuclei: Nuclei) -> None:
        """At least one."""
        classes = (json.dumps(_classification(c), separators=(",", ":")) for c in nuclei.channels)
        codes = (str(class_code(c.name)) for c in nuclei.channels)
        xy = nuclei.xy - self._origin
        outlines = vertices(xy, nuclei.radii)
        x, y = centroids(xy, nuclei.radii).T
        self._add(
            b'{"type":"Feature","geometry":{"type":"Polygon","coordinates":[[',
            run_together(*_positions(outlines), b"],"),
            *_positions(outlines[:, 0]),
            b']]]},"properties":{"objectType":"detection"',
            *(b',"classification":', encoded(classes)[nuclei.channel]),
            *(b',"measurements":{"id":', *integers(first_id + np.arange(len(nuclei)))),
            *(b',"confidence":', *decimals(nuclei.confidence, 3)),
            *(b',"labelled":', np.where(nuclei.labelled, b"1", b"0")),
            *(b',"class code":', encoded(codes)[nuclei.channel]),
            *(b',"area px":', *decimals(areas(nuclei.radii), 1)),
            *(b',"x px":', *decimals(x, 1)),
            *(b',"y px":', *decimals(y, 1)),
            b"}}}",
        )

    def finish(self) -> None:
        self._write(b"\n]}\n")

    def _add(self, *columns: Column) -> None:
        """Write a feature for each row."""
        text = printed(b",\n", *columns)
        self._write(text.removeprefix(b",") if self._is_empty else text)
        self._is_empty = False


def labels_as_geojson(
    labels: Sequence[Label],
    regions: Sequence[Region],
    classes: Sequence[NucleusClass],
    origin: tuple[int, int],
) -> bytes:
    """A feature for each label and each fully labelled region, measured from `origin`."""
    classifications = {c.name: _classification(c) for c in classes}
    shapes = [label.outline or shapely.Point(label.x, label.y) for label in labels]
    properties: list[dict[str, Any]] = [
        {
            "objectType": "detection" if label.outline else "annotation",
            "classification": classifications[label.name],
        }
        for label in labels
    ]
    for region in regions:
        shapes.append(region.shape)
        properties.append(
            {"objectType": "annotation", "name": region.name, COMPLETE_FOR: sorted(region.classes)}
        )
    features = []
    for start in range(0, len(shapes), _SHAPES_AT_A_TIME):
        some = slice(start, start + _SHAPES_AT_A_TIME)
        geometries = shapely.to_geojson(shapely.transform(shapes[some], lambda xy: xy - origin))
        features += [
            orjson.dumps({"type": "Feature", "geometry": orjson.Fragment(text), "properties": own})
            for text, own in zip(geometries, properties[some], strict=True)
        ]
    about = orjson.dumps({"type": "FeatureCollection", LABELS_MEMBER: {"origin": origin}})
    return b"".join([about.removesuffix(b"}"), b',"features":[', b",".join(features), b"]}"])


def _positions(xy: Floats) -> list[Column]:
    return [b"[", *decimals(xy[..., 0], 2), b",", *decimals(xy[..., 1], 2)]


def _region_feature(region: Region, origin: tuple[int, int]) -> dict[str, Any]:
    properties: dict[str, Any] = {"objectType": "annotation", "name": region.name}
    if region.is_fully_labelled:
        properties[COMPLETE_FOR] = sorted(region.classes)
    elif region.name.endswith("*"):  # QuPath ignores an area by its class, not by its name.
        properties["classification"] = {"name": region.name, "color": _IGNORED_RGB}
    # From 0.6, QuPath fails on a collection, which mending an outline can leave.
    parts = shapely.get_parts(shapely.get_parts(shapely.make_valid(region.shape)))
    area = shapely.union_all([part for part in parts if part.area])
    geometry = shapely.set_precision(shapely.transform(area, lambda xy: xy - origin), 0.01)
    return {"type": "Feature", "geometry": mapping(geometry), "properties": properties}


def _classification(nucleus_class: NucleusClass) -> dict[str, Any]:
    names = nucleus_class.name.split(": ")
    named = {"names": names} if len(names) > 1 else {"name": names[0]}
    return {**named, "color": nucleus_class.rgb}
