"""The pen: drawing, splitting, merging and deleting outlines. Each stroke is one undo."""

from enum import StrEnum
from typing import NamedTuple

import numpy as np
import shapely
from psygnal import Signal

from napari_ending.core.nuclei import outlines, reshaping
from napari_ending.core.nuclei.channels import BACKGROUND
from napari_ending.core.nuclei.classes import NOT_A_NUCLEUS
from napari_ending.core.nuclei.labels import Label, outlining, points_of
from napari_ending.core.nuclei.outlines import Floats
from napari_ending.core.runtime.errors import EndingError
from napari_ending.plugin.state.image_list import ImageList
from napari_ending.plugin.state.labelling import Labelling
from napari_ending.plugin.state.open_project import OpenProject
from napari_ending.plugin.state.visible_nuclei import VisibleNuclei


class Tool(StrEnum):
    CLICK = "Click"
    OUTLINE = "Outline"
    SPLIT = "Split"
    MERGE = "Merge"
    DELETE = "Delete"


class _Touched(NamedTuple):
    shape: shapely.Geometry
    labels: list[Label]
    is_drawn: bool
    """Whether the outline is the user's rather than the model's."""


class Pen:
    tool_changed = Signal()

    def __init__(
        self,
        opened: OpenProject,
        image_list: ImageList,
        visible: VisibleNuclei,
        labelling: Labelling,
    ) -> None:
        self._opened, self._image_list, self._visible = opened, image_list, visible
        self._labelling = labelling
        self.tool = Tool.CLICK

    def choose(self, tool: Tool) -> None:
        self.tool = tool
        self.tool_changed.emit()

    def stroke(self, points: Floats) -> None:
        """Apply the tool along `points`, which are x and y in the image on screen."""
        entry, cached_slide = self._image_list.require_image()
        points, mpp = points.clip(0, cached_slide.slide.size), cached_slide.slide.mpp
        new: list[Label] = []
        if self.tool == Tool.OUTLINE:
            shape = reshaping.enclosed(points, mpp)
            old = [t for t in self._touched(entry.id, shape) if _mostly_same(t.shape, shape)]
            new = [self._label(shape, [])]
            old.append(_Touched(shape, self._clicks_in(entry.id, shape), is_drawn=False))
        else:
            old = self._touched(entry.id, reshaping.line(points))
        if self.tool == Tool.SPLIT:
            cuts = [(t, reshaping.split(t.shape, points, mpp)) for t in old]
            old = [t for t, pieces in cuts if len(pieces) > 1]
            new = [self._label(p, t.labels) for t, pieces in cuts if t in old for p in pieces]
            _require(bool(old), "To split a nucleus, drag right across it.")
        elif self.tool == Tool.MERGE:
            _require(len(old) > 1, "To merge nuclei, drag from one into the other.")
            labels = [label for t in old for label in t.labels]
            new = [self._label(reshaping.merged([t.shape for t in old], mpp), labels)]
        elif self.tool == Tool.DELETE:
            _require(bool(old), "There is no outline there to delete.")
            found = [t.shape for t in old if not t.is_drawn]
            new = [Label(*reshaping.centre_of(shape), NOT_A_NUCLEUS) for shape in found]
        self._labelling.replace(entry.id, new, [label for t in old for label in t.labels])

    def _label(self, shape: shapely.Geometry, earlier: list[Label]) -> Label:
        """It keeps the class that a person gave. A model's guess never becomes a label."""
        names = {label.name for label in earlier} - {NOT_A_NUCLEUS}
        name = names.pop() if len(names) == 1 else self._labelling.active
        if name is None or name == NOT_A_NUCLEUS:
            raise EndingError("Choose the class of the outline first.")
        return Label(*reshaping.centre_of(shape), name, outline=shape)

    def _touched(self, image: int, stroke: shapely.Geometry) -> list[_Touched]:
        """The user's outlines, and those of the model's that they have not replaced."""
        near = self._labelling.labels_near(image, stroke.bounds)
        touched = [_Touched(n.outline, [n], True) for n in near if stroke.intersects(n.outline)]
        found = self._visible.nuclei_near(stroke.bounds)
        drawn = points_of([label for label in near if label.outline])
        replaced = np.isin(np.arange(len(found)), outlines.hit(drawn, found.xy, found.radii, 0))
        found = found[(found.after != BACKGROUND) & ~replaced & (outlining(near)(found.xy) < 0)]
        for shape in shapely.polygons(outlines.vertices(found.xy, found.radii)):
            if stroke.intersects(shape):
                touched.append(_Touched(shape, self._clicks_in(image, shape), is_drawn=False))
        return touched

    def _clicks_in(self, image: int, shape: shapely.Geometry) -> list[Label]:
        near = self._labelling.labels_near(image, shape.bounds)
        return [n for n in near if not n.outline and shapely.intersects_xy(shape, n.x, n.y)]


def _mostly_same(a: shapely.Geometry, b: shapely.Geometry) -> bool:
    return a.intersection(b).area > min(a.area, b.area) / 2


def _require(condition: bool, advice: str) -> None:
    if not condition:
        raise EndingError(advice)
