"""The image's regions, as a Shapes layer that the user draws in."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import shapely
from napari.layers import Shapes
from qtpy.QtCore import QTimer

from napari_ending.core.nuclei.regions import EXCLUDED_MARK, FULLY_LABELLED, Region
from napari_ending.plugin.canvas.image_view import ImageView
from napari_ending.plugin.state.region_edits import plain_name

_COUNTED, _EXCLUDED, _FULLY_LABELLED = "#00c853", "#202020", "#0040ff"
_SMALLEST_MM2 = 1e-4
"""10 µm square: about one nucleus."""


class RegionLayer:
    """Shows an image's regions, and reports the user's edits to them."""

    def __init__(
        self, image_view: ImageView, on_edit: Callable[[Sequence[Region], Sequence[Region]], None]
    ) -> None:
        """`on_edit` is given the regions after an edit, and those before it."""
        self._image_view, self._on_edit = image_view, on_edit
        self.layer: Shapes | None = None
        self._shown: list[Region] = []
        self._next_classes, self._next_is_excluded = frozenset[str](), False
        self._drawn: list[tuple[bytes, Region]] = []
        """Each shape's vertices and region, whose holes napari cannot hold."""

    @property
    def is_present(self) -> bool:
        return self._image_view.holds(self.layer)

    def blank(self) -> None:
        """Empty the layer and end any drawing, which is quicker than removing it."""
        self._shown = []
        if self._image_view.holds(self.layer):
            self._fill(self.layer)
            self._finish_drawing()

    def clear(self) -> None:
        self._image_view.remove(self.layer)
        self._shown = []

    def show(self, regions: list[Region]) -> None:
        if set(regions) == set(self._shown):
            return
        self._shown = regions
        if not regions:
            self.clear()
        elif self._image_view.holds(self.layer):
            self._fill(self.layer)
        else:
            self._add()

    def follow_image(self) -> None:
        if self._image_view.holds(self.layer):
            self.layer.affine = self._image_view.to_world

    def start_drawing(
        self, complete_for: frozenset[str] = frozenset(), excluded: bool = False
    ) -> None:
        """The next shape is a numbered region or, given classes, one that is fully labelled."""
        self._next_classes, self._next_is_excluded = complete_for, excluded
        layer = self.layer if self.layer and self._image_view.holds(self.layer) else self._add()
        self._image_view.viewer.layers.selection.active = layer
        layer.selected_data = set()
        layer.current_edge_color = _colour(bool(complete_for), excluded)
        layer.mode = "add_rectangle"

    def _add(self) -> Shapes:
        layer = Shapes(
            ndim=2,
            name="Regions",
            affine=self._image_view.to_world,
            units=self._image_view.units,
            face_color="transparent",
            edge_color=_COUNTED,
            text={"anchor": "upper_left", "color": "black", "size": 9},
        )
        self._fill(layer)
        layer.events.data.connect(self._edited)
        self.layer = self._image_view.add(layer)
        return layer

    def _fill(self, layer: Shapes) -> None:
        assert self._image_view.slide
        parts = [
            (region, part)
            for region in self._shown
            for part in shapely.get_parts(region.shape)
            if isinstance(part, shapely.Polygon)
        ]
        with layer.events.data.blocker(self._edited):
            layer.selected_data = set()
            layer.data = []
            layer.current_edge_width = max(self._image_view.slide.size) / 400
            layer.add_polygons(
                [shapely.get_coordinates(part.exterior)[:-1, ::-1] for _, part in parts],
                edge_color=[_colour(r.is_fully_labelled, r.is_excluded) for r, _ in parts] or None,
                edge_width=layer.current_edge_width,
                face_color="transparent",
            )
        self._drawn = [
            (data.tobytes(), replace(region, shape=part))
            for data, (region, part) in zip(layer.data, parts, strict=True)
        ]
        self._name_shapes(layer)

    def _edited(self, event: Any) -> None:
        if self.layer is None or event.action not in ("added", "changed", "removed"):
            return
        known, before, self._drawn = dict(self._drawn), self._drawn, []
        taken = {plain_name(region) for region in known.values()}
        unused = (name for n in itertools.count(1) if (name := f"region {n}") not in taken)
        for index, (data, kind) in enumerate(
            zip(self.layer.data, self.layer.shape_type, strict=True)
        ):
            region = known.get(data.tobytes())
            if region is None and index < len(before):
                old = np.frombuffer(before[index][0], data.dtype).reshape(-1, 2)
                region = _reshaped(before[index][1], old[:, ::-1], data[:, ::-1], kind)
            elif region is None:
                name = FULLY_LABELLED if self._next_classes else next(unused)
                name += EXCLUDED_MARK * self._next_is_excluded
                region = Region(name, _shape(data[:, ::-1], kind), self._next_classes)
            self._drawn.append((data.tobytes(), region))
        if event.action == "added":
            # napari makes a speck of a click, and an unseen region would empty the next export.
            is_speck = self._is_speck(self._drawn[-1][1])
            # Both wait until napari has finished the shape.
            QTimer.singleShot(0, self._draw_again if is_speck else self._finish_drawing)
            if is_speck:
                return
        seen, self._shown = self._shown, [region for _, region in self._drawn if region.shape.area]
        self._on_edit(self._shown, seen)

    def _name_shapes(self, layer: Shapes) -> None:
        names = [region.name for _, region in self._drawn]
        layer.text.string = {"array": names, "default": ""}

    def _is_speck(self, region: Region) -> bool:
        assert self._image_view.slide
        return region.area_mm2(self._image_view.slide) < _SMALLEST_MM2

    def _draw_again(self) -> None:
        if self.is_present:
            self._image_view.remove(self.layer)
            self.start_drawing(self._next_classes, self._next_is_excluded)

    def _finish_drawing(self) -> None:
        self._next_classes, self._next_is_excluded = frozenset(), False
        if self._image_view.holds(self.layer):
            self.layer.mode = "pan_zoom"
            self._name_shapes(self.layer)


def _colour(is_fully_labelled: bool, is_excluded: bool) -> str:
    return _FULLY_LABELLED if is_fully_labelled else _EXCLUDED if is_excluded else _COUNTED


def _reshaped(region: Region, old: np.ndarray, new: np.ndarray, kind: str) -> Region:
    """Holes follow a move, turn or resize of the whole, and stay put when one vertex moves."""
    rings = shapely.get_rings(shapely.get_parts(shapely.buffer(region.shape, 0)))
    holes = shapely.union_all(shapely.polygons(rings)).difference(region.shape)
    if old.shape == new.shape:
        source = np.column_stack([old, np.ones(len(old))])
        affine = np.linalg.lstsq(source, new, rcond=None)[0]
        if np.allclose(source @ affine, new, rtol=0, atol=0.5):
            holes = shapely.transform(holes, lambda xy: xy @ affine[:2] + affine[2])
    return replace(region, shape=_shape(new, kind).difference(holes))


def _shape(corners: np.ndarray, kind: str) -> shapely.Geometry:
    if kind == "ellipse":
        axes = (corners[[1, 3]] - corners[0]) / 2
        return shapely.transform(
            shapely.Point(0, 0).buffer(1), lambda xy: xy @ axes + corners.mean(0)
        )
    return (
        shapely.make_valid(shapely.Polygon(corners))
        if len(corners) > 2 and kind != "path"
        else shapely.Polygon()
    )
