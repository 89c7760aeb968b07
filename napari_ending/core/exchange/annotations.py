"""What a label file holds, whatever its format."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import shapely

from napari_ending.core.images.slide import Slide
from napari_ending.core.nuclei.classes import class_key
from napari_ending.core.nuclei.regions import FULLY_LABELLED, Region
from napari_ending.core.nuclei.reshaping import MAX_NUCLEUS_UM, centre_of, width_um


class Mark(NamedTuple):
    """A labelled nucleus, in full-resolution pixels from the image's top-left corner."""

    x: float
    y: float
    name: str
    id: int | None = None
    """Its value in an instance map, if the file gives one."""
    predicted: bool = False
    """Whether the file says that a model, not a person, gave the class."""
    outline: shapely.Geometry | None = None


@dataclass
class Annotations:
    """The labelled nuclei and the regions of one image."""

    marks: list[Mark] = field(default_factory=list)
    regions: list[Region] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    """How many objects were left out, by reason."""

    def add_mark(self, mark: Mark) -> None:
        if mark.name.strip():
            self.marks.append(mark)
        else:
            self.skipped["without a class"] += 1

    def add_outline(
        self,
        shape: shapely.Geometry,
        name: str,
        slide: Slide,
        title: str | None = None,
        predicted: bool = False,
        detected: bool = False,
        complete_for: Iterable[str] = (),
    ) -> None:
        """A nucleus of class `name` or, if too wide for one and not `detected` as one, a region."""
        if shape.is_empty or not all(map(math.isfinite, shape.bounds)):
            raise ValueError("an outline has no usable coordinates")
        shape = shapely.make_valid(shape)
        if shape.area == 0:
            self.skipped["without an area"] += 1
            return
        left, top, right, bottom = shape.bounds
        if FULLY_LABELLED in map(class_key, (name, str(title))):
            self.regions.append(Region(FULLY_LABELLED, shape, frozenset(complete_for)))
            return
        if not detected and width_um(shape, slide.mpp) > MAX_NUCLEUS_UM:
            self.regions.append(Region(str(title or name or "region"), shape))
            return
        if min(left, top, slide.size[0] - right, slide.size[1] - bottom) < 0:
            visible = shape.intersection(shapely.box(0, 0, *slide.size))
            shape = visible if visible.area else shape
        self.add_mark(Mark(*centre_of(shape), name, predicted=predicted, outline=shape))

    def extend(self, other: Annotations) -> None:
        self.marks += other.marks
        self.regions += other.regions
        self.skipped += other.skipped

    def describe_skipped(self) -> str:
        return ", ".join(f"{count:,} {reason}" for reason, count in self.skipped.items())
