"""What a label file holds, whatever its format."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import shapely

from napari_ending.core.images.slide import Slide
from napari_ending.core.nuclei.classes import class_key
from napari_ending.core.nuclei.regions import EXCLUDED_MARK, FULLY_LABELLED, Region
from napari_ending.core.nuclei.reshaping import MAX_NUCLEUS_UM, centre_of, width_um

NO_CLASS = "without a class"

_MAX_BOX_UM = 30
"""A rectangle may frame a nucleus, but a wider one would not say which."""
_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "-", "?"}
_QUPATH_REGION = "region*"
"""QuPath's class for an area of interest. Its star does not mean that the area is ignored."""


def is_missing(value: str) -> bool:
    """Whether it is how R, pandas, Excel or a person writes "no value"."""
    return class_key(value) in _MISSING


class Mark(NamedTuple):
    """A labelled nucleus, in full-resolution pixels from the image's top-left corner."""

    x: float
    y: float
    name: str
    id: int | None = None
    """Its value in an instance map, if the file gives one."""
    outline: shapely.Geometry | None = None
    file: str = ""
    """The path of the file that it was read from."""


@dataclass
class Annotations:
    """The labelled nuclei and the regions of one image."""

    marks: list[Mark] = field(default_factory=list)
    regions: list[Region] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    """How many objects were left out, by reason."""

    def add_mark(self, mark: Mark) -> None:
        if is_missing(mark.name):
            self.skipped[NO_CLASS] += 1
        elif _is_ignored(mark.name):
            self.skipped[f"of the ignored class {mark.name}"] += 1
        else:
            self.marks.append(mark)

    def add_outline(
        self,
        shape: shapely.Geometry,
        name: str,
        slide: Slide,
        title: str = "",
        as_region: bool = False,
        complete_for: Iterable[str] = (),
    ) -> None:
        """An outline that someone drew: of nuclei of class `name`, or else of a region.

        It is a region if its names say so, or if it is too wide for a nucleus. `title` is the
        outline's own name, where it has one beside its class.
        """
        shape = _valid(shape)
        parts = [part for part in shapely.get_parts(shapely.get_parts(shape)) if part.area]
        is_wide = any(_is_too_wide(part, slide.mpp) for part in parts)
        if not parts:
            self.skipped["without an area"] += 1
        elif FULLY_LABELLED in map(class_key, (name, title)):
            self.regions.append(Region(FULLY_LABELLED, shape, frozenset(complete_for)))
        elif as_region or is_wide or _is_ignored(name or title):
            self.regions.append(Region(_region_name(name, title), shape))
        else:
            # Outlines that were merged into one object lie apart. A crossed one's loops touch.
            for nucleus in shapely.get_parts(shape.buffer(1)) if len(parts) > 1 else [None]:
                self.add_nucleus(shape.intersection(nucleus) if nucleus else shape, name, slide)

    def add_nucleus(self, shape: shapely.Geometry, name: str, slide: Slide) -> None:
        """One nucleus or cell, however large."""
        shape = _valid(shape)
        if shape.area == 0:
            self.skipped["without an area"] += 1
            return
        left, top, right, bottom = shape.bounds
        if min(left, top, slide.size[0] - right, slide.size[1] - bottom) < 0:
            visible = shape.intersection(shapely.box(0, 0, *slide.size))
            shape = visible if visible.area else shape
        self.add_mark(Mark(*centre_of(shape), name, outline=shape))

    def extend(self, other: Annotations) -> None:
        self.marks += other.marks
        self.regions += other.regions
        self.skipped += other.skipped

    def describe_skipped(self) -> str:
        return ", ".join(f"{count:,} {reason}" for reason, count in self.skipped.items())


def _valid(shape: shapely.Geometry) -> shapely.Geometry:
    if shape.is_empty or not np.isfinite(shapely.get_coordinates(shape)).all():
        raise ValueError("an outline has no usable coordinates")
    return shapely.make_valid(shape)


def _is_too_wide(outline: shapely.Geometry, mpp: float) -> bool:
    is_rectangle = outline.area > 0.99 * outline.envelope.area
    return width_um(outline, mpp) > (_MAX_BOX_UM if is_rectangle else MAX_NUCLEUS_UM)


def _is_ignored(name: str) -> bool:
    return name.rstrip().endswith(EXCLUDED_MARK)


def _region_name(name: str, title: str) -> str:
    """A region goes by its title, but it is its class that says whether it is ignored."""
    if class_key(name) == _QUPATH_REGION:
        name = name.rstrip().removesuffix(EXCLUDED_MARK)
    if title and _is_ignored(name) and not _is_ignored(title):
        return title + EXCLUDED_MARK
    return title or name or "region"
