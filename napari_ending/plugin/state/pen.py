"""The pen: drawing, splitting, merging and deleting outlines. Each stroke is one undo."""

from enum import StrEnum

from psygnal import Signal

from napari_ending.core.nuclei.channels import BACKGROUND
from napari_ending.core.nuclei.outlines import Floats
from napari_ending.core.nuclei.pen import Stroke
from napari_ending.plugin.state.image_list import ImageList
from napari_ending.plugin.state.labelling import Labelling
from napari_ending.plugin.state.open_project import OpenProject
from napari_ending.plugin.state.visible_nuclei import VisibleNuclei


class Tool(StrEnum):
    """What a drag on the canvas does."""

    CLICK = "Click"
    OUTLINE = "Outline"
    SPLIT = "Split"
    MERGE = "Merge"
    DELETE = "Delete"


_ACTIONS = {
    Tool.OUTLINE: Stroke.outline,
    Tool.SPLIT: Stroke.split,
    Tool.MERGE: Stroke.merge,
    Tool.DELETE: Stroke.delete,
}


class Pen:
    """The chosen tool, and its strokes on the image on screen."""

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
        slide = cached_slide.slide
        points = points.clip(0, slide.size)
        bounds = (*points.min(0).tolist(), *points.max(0).tolist())
        labels = self._labelling.labels_near(entry.id, bounds, slide.mpp)
        near = self._visible.nuclei_near(bounds)
        found = near[near.after != BACKGROUND]
        stroke = Stroke(points, labels, found, self._labelling.active, slide.mpp)
        self._labelling.store(entry.id, _ACTIONS[self.tool](stroke))
