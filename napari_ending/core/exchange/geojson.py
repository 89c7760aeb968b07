"""Reading GeoJSON: every dialect of QuPath's from 0.2 on, and our own results.

QuPath measures from the corner of a slide's scanned area, where the slide declares one.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import shapely
from shapely.affinity import translate
from shapely.geometry import shape

from napari_ending.core.exchange.annotations import Annotations, Mark
from napari_ending.core.exchange.predictions import NO_CODE, UNTOUCHED, class_code, was_reshaped
from napari_ending.core.exchange.qupath import COMPLETE_FOR, LABELS_MEMBER
from napari_ending.core.exchange.text import read_text
from napari_ending.core.images.slide import Slide
from napari_ending.core.nuclei.reshaping import centre_of

_NUCLEI = {"cell", "detection", "pathcellobject", "pathdetectionobject"}
_NOT_NUCLEI = {"tile", "pathtileobject", "tmacore", "tma_core", "tmacoreobject"}


def read_geojson(path: Path, slide: Slide, as_regions: bool = False) -> Annotations:
    """With `as_regions`, every drawn outline is a region, however small."""
    annotations = Annotations()
    document = _parse(path)
    ours = document.get(LABELS_MEMBER, {}) if isinstance(document, dict) else {}
    left, top = ours.get("origin", slide.scanned_origin)
    for feature in _features(document):
        properties = feature.get("properties") or {}
        geometry = feature.get("nucleusGeometry") or feature.get("geometry")
        kind = properties.get("objectType") or properties.get("object_type") or feature.get("id")
        is_detection = str(kind).lower() in _NUCLEI
        if not geometry:
            annotations.skipped["without a shape"] += 1
            continue
        if as_regions and is_detection:
            annotations.skipped["that are detections"] += 1
            continue
        stored, written = shape(geometry), _measurements(properties)
        figure = translate(stored, left, top) if left or top else stored
        name = _class_name(properties.get("classification") or properties.get("class"))
        if shapely.get_dimensions(figure) == 0:
            for x, y in shapely.get_coordinates(figure).tolist():
                annotations.add_mark(Mark(x, y, name))
        elif str(kind).lower() in _NOT_NUCLEI:
            annotations.skipped["that are tiles or TMA cores"] += 1
        elif "labelled" in written and not _has_persons_outline(stored, written):
            if written["labelled"] or written["class code"] != class_code(name):
                annotations.add_mark(Mark(*centre_of(figure), name))
            else:
                annotations.skipped[UNTOUCHED] += 1
        elif is_detection:
            annotations.add_nucleus(figure, name, slide)
        else:
            title, complete_for = properties.get("name"), properties.get(COMPLETE_FOR, ())
            annotations.add_outline(figure, name, slide, str(title or ""), as_regions, complete_for)
    return annotations


def read_our_nuclei(path: Path, slide: Slide) -> dict[int, Mark]:
    """Every nucleus in a result of ours, changed or not, by its id."""
    nuclei = {}
    for feature in _features(_parse(path)):
        properties = feature.get("properties") or {}
        if "id" in (written := _measurements(properties)):
            outline = translate(shape(feature["geometry"]), *slide.scanned_origin)
            name = _class_name(properties.get("classification"))
            nuclei[int(written["id"])] = Mark(*centre_of(outline), name, outline=outline)
    return nuclei


def _parse(path: Path) -> Any:
    try:
        # The hook runs Python for each object, so other threads get their turn meanwhile.
        return json.loads(read_text(path), object_hook=lambda members: members)
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not JSON ({error})") from error


def _features(node: Any) -> Iterator[dict[str, Any]]:
    """It empties `node` as it goes, since freeing a large document at once would hold the GIL."""
    if isinstance(node, list):
        node.reverse()
        while node:
            yield from _features(node.pop())
    elif node["type"].lower() == "featurecollection":
        yield from _features(node["features"])
    elif node["type"].lower() == "feature":
        yield node
        yield from _features((node.get("properties") or {}).get("childObjects") or [])
    else:
        yield {"geometry": node}


def _class_name(classification: Any) -> str:
    if not isinstance(classification, dict):
        return str(classification or "")
    parent = _class_name(classification.get("parentClass"))
    names = classification.get("names") or [parent, classification.get("name")]
    return ": ".join(filter(None, names))


def _measurements(properties: dict[str, Any]) -> dict[str, float]:
    """Those of a nucleus of our own results. QuPath 0.3 and earlier keep them in a list."""
    measurements = properties.get("measurements") or {}
    if isinstance(measurements, list):
        measurements = {one["name"]: one["value"] for one in measurements}
    ours = ("id", "labelled", "class code", "area px", "x px", "y px")
    if "labelled" not in measurements:
        return {}
    return {name: float(measurements[name]) for name in ours if name in measurements}


def _has_persons_outline(outline: shapely.Geometry, written: dict[str, float]) -> bool:
    if "class code" in written:
        return was_reshaped(outline, written["area px"], (written["x px"], written["y px"]))
    if not written["labelled"]:
        raise ValueError(NO_CODE)
    return False
