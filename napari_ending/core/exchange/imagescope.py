"""Aperio ImageScope's XML, as ImageScope and the MoNuSAC data set write it."""

from pathlib import Path
from xml.etree import ElementTree

import shapely

from napari_ending.core.exchange.annotations import Annotations, Mark
from napari_ending.core.images.slide import Slide

_ELLIPSE, _ARROW, _RULER = "2", "3", "4"


def read_imagescope(path: Path, slide: Slide) -> Annotations:
    root = ElementTree.parse(path).getroot()
    if root.tag != "Annotations":
        raise ValueError(f"it begins with <{root.tag}>, not ImageScope's <Annotations>")
    annotations = Annotations()
    for layer in root.iter("Annotation"):
        names = [a.get("Name", "") for a in layer.findall("Attributes/Attribute")]
        names = [
            name for name in [*names, layer.get("Name", "")] if name not in ("", "Description")
        ]
        for region in layer.iter("Region"):
            name = names[0] if names else region.get("Text", "")
            points = [(float(v.attrib["X"]), float(v.attrib["Y"])) for v in region.iter("Vertex")]
            if region.get("NegativeROA") == "1" or name.casefold() == "ambiguous":
                annotations.skipped["marked as excluded or ambiguous"] += 1
            elif region.get("Type") in (_ARROW, _RULER):
                annotations.skipped["that are arrows or rulers"] += 1
            elif len(points) == 1:
                annotations.add_mark(Mark(*points[0], name))
            elif region.get("Type") == _ELLIPSE and len(points) == 2:
                annotations.add_outline(_ellipse(*points), name, slide.mpp)
            elif len(points) < 3:
                annotations.skipped["without an area"] += 1
            else:
                annotations.add_outline(shapely.Polygon(points), name, slide.mpp)
    return annotations


def _ellipse(a: tuple[float, float], b: tuple[float, float]) -> shapely.Geometry:
    circle = shapely.Point(0.5, 0.5).buffer(0.5)
    return shapely.transform(circle, lambda xy: xy * (b[0] - a[0], b[1] - a[1]) + a)
