"""Aperio ImageScope's XML, as ImageScope and the MoNuSAC data set write it."""

from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import shapely

from napari_ending.core.exchange.annotations import Annotations, Mark
from napari_ending.core.exchange.text import read_text
from napari_ending.core.images.slide import Slide
from napari_ending.core.nuclei.regions import EXCLUDED_MARK, Region

_RECTANGLE, _ELLIPSE, _ARROW, _RULER = "1", "2", "3", "4"


def read_imagescope(path: Path, slide: Slide, as_regions: bool = False) -> Annotations:
    """With `as_regions`, every outline is a region, however small."""
    root = ElementTree.fromstring(read_text(path).lstrip())
    if root.tag != "Annotations":
        raise ValueError(f"it begins with <{root.tag}>, not ImageScope's <Annotations>")
    annotations = Annotations()
    for layer in root.iter("Annotation"):
        annotations.extend(_read_layer(layer, slide, as_regions))
    return annotations


def _read_layer(layer: ElementTree.Element, slide: Slide, as_regions: bool) -> Annotations:
    names = [attribute.get("Name") for attribute in layer.findall("Attributes/Attribute")]
    given = next((n for n in [*names, layer.get("Name")] if n and n != "Description"), None)
    found, excluded = Annotations(), []
    for region in layer.iter("Region"):
        name = given or region.get("Text", "")
        points = [(float(v.attrib["X"]), float(v.attrib["Y"])) for v in region.iter("Vertex")]
        if name.casefold() == "ambiguous":
            found.skipped["marked as ambiguous"] += 1
        elif region.get("Type") in (_ARROW, _RULER):
            found.skipped["that are arrows or rulers"] += 1
        elif len(points) == 1:
            found.add_mark(Mark(*points[0], name))
        elif (shape := _shape(points, region.get("Type"))) is None:
            found.skipped["without an area"] += 1
        elif region.get("NegativeROA") == "1":
            excluded.append(shapely.make_valid(shape))
        else:
            found.add_outline(shape, name, slide, as_region=as_regions)
    if excluded and not found.regions:
        found.regions = [Region(f"excluded{EXCLUDED_MARK}", shapely.union_all(excluded))]
    elif excluded:
        holes = shapely.union_all(excluded)
        found.regions = [
            replace(region, shape=region.shape.difference(holes)) for region in found.regions
        ]
    return found


def _shape(points: list[tuple[float, float]], kind: str | None) -> shapely.Geometry | None:
    if kind == _RECTANGLE and len(points) == 2:
        return shapely.box(*points[0], *points[1])
    if kind == _ELLIPSE and len(points) == 2:
        (left, top), (right, bottom) = points
        circle = shapely.Point(0.5, 0.5).buffer(0.5)
        return shapely.transform(circle, lambda xy: xy * (right - left, bottom - top) + (left, top))
    return shapely.Polygon(points) if len(points) > 2 else None
