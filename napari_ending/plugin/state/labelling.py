"""Clicks and regions, and the class that a click gives."""

from collections.abc import Sequence

import numpy as np
from psygnal import Signal

from napari_ending.core.inference.clicks import CLICK_TOLERANCE_UM
from napari_ending.core.nuclei import outlines
from napari_ending.core.nuclei.classes import NOT_A_NUCLEUS, RESERVED, NucleusClass, checked_name
from napari_ending.core.nuclei.labels import Label, Source, by_people, outlining, points_of
from napari_ending.core.nuclei.regions import Region
from napari_ending.core.nuclei.reshaping import MAX_NUCLEUS_UM
from napari_ending.core.review.crops import Spot
from napari_ending.plugin.state.image_list import ImageList
from napari_ending.plugin.state.open_project import OpenProject
from napari_ending.plugin.state.undo_stack import Change, UndoStack
from napari_ending.plugin.state.visible_nuclei import VisibleNuclei

_MISSED_RADIUS_UM = 2.0


class Labelling:
    active_changed = Signal()
    clicked = Signal()

    def __init__(
        self,
        opened: OpenProject,
        image_list: ImageList,
        visible: VisibleNuclei,
        undo_stack: UndoStack,
    ) -> None:
        self._opened, self._image_list, self._visible, self._undo_stack = (
            opened,
            image_list,
            visible,
            undo_stack,
        )
        self.active: str | None = None
        """The class that a click gives. With none, a click does nothing."""
        opened.classes_changed.connect(self._check_active)

    def class_for_key(self, key: int) -> str | None:
        names = [NOT_A_NUCLEUS, *(c.name for c in self._opened.project.classes)]
        return names[key] if key < len(names) else None

    def choose(self, name: str | None) -> None:
        self.active = name
        self.active_changed.emit()

    def add_class(self, name: str) -> NucleusClass:
        added = self._opened.project.add_class(checked_name(name))
        self._opened.classes_changed.emit()
        self.choose(added.name)
        return added

    def click(self, x: float, y: float, erase: bool = False) -> None:
        """Label the nucleus at a place in the image on screen, or remove its label."""
        self.clicked.emit()
        if not self._image_list.cached_slide or not (erase or self.active):
            return
        entry, cached_slide = self._image_list.require_image()
        (width, height), mpp = cached_slide.slide.size, cached_slide.slide.mpp
        if not (0 <= x < width and 0 <= y < height):
            return
        name, labels = None if erase else self.active, self.labels_near(entry.id, (x, y, x, y))
        if (drawn := outlining(labels)(np.array([(x, y)]))[0]) >= 0:
            self._relabel(entry.id, [labels[drawn]], (x, y), name, Source.CLICK)
            return
        spot = Spot(cached_slide, np.array([x, y]), np.full(outlines.RAYS, _MISSED_RADIUS_UM / mpp))
        near = self._outlines_near(entry.id, spot)
        (hit,) = outlines.hit(spot.xy[None], *near, CLICK_TOLERANCE_UM / mpp)
        if hit >= 0:
            spot = Spot(cached_slide, near[0][hit], near[1][hit])
        self.put(entry.id, spot, name, Source.CLICK)

    def labels_near(self, image: int, bounds: Sequence[float]) -> list[Label]:
        """All whose nuclei may reach into `bounds`, on the image on screen."""
        return self._labels_within(image, bounds, self._image_list.require_image()[1].slide.mpp)

    def labels_on(self, image: int, spot: Spot) -> list[Label]:
        """Those that a step would take to mean this nucleus."""
        labels = self._labels_within(
            image, np.tile(spot.xy, 2).tolist(), spot.cached_slide.slide.mpp
        )
        xy = points_of(labels)
        centres, radii = self._outlines_near(image, spot)
        centres, radii = np.vstack([centres, spot.xy]), np.vstack([radii, spot.radii])
        hits = outlines.hit(xy, centres, radii, CLICK_TOLERANCE_UM / spot.cached_slide.slide.mpp)
        own = (hits >= 0) & (centres[hits] == spot.xy).all(1)
        return [label for label, here in zip(labels, own, strict=True) if here]

    def put(self, image: int, spot: Spot, name: str | None, source: Source) -> None:
        """Replace whatever label `spot` has."""
        self._relabel(image, self.labels_on(image, spot), spot.xy.tolist(), name, source)

    def replace(self, image: int, new: Sequence[Label], old: Sequence[Label]) -> None:
        edit = self._opened.project.add_labels(image, new, [label.id for label in old])
        self._undo_stack.record({image: Change(edit)})

    def replace_regions(self, new: Sequence[Region], old: Sequence[Region] = ()) -> None:
        """On the image on screen. Others stay: an import may have added some not yet shown."""
        image = self._image_list.require_image()[0].id
        added, removed = [r for r in new if r not in old], [r for r in old if r not in new]
        if added or removed:
            self._opened.project.edit_regions(image, added, removed)
            self._undo_stack.record({image: Change(added_regions=added, removed_regions=removed)})

    def _relabel(
        self, image: int, old: list[Label], xy: Sequence[float], name: str | None, source: Source
    ) -> None:
        """An outline outlasts a change of class."""
        drawn = [label for label in old if label.outline] or [Label(xy[0], xy[1], "")]
        new = [label._replace(name=name, source=source) for label in drawn] if name else []
        if [label.name for label in old] != [label.name for label in new] or old != by_people(old):
            self.replace(image, new, old)

    def _labels_within(self, image: int, bounds: Sequence[float], mpp: float) -> list[Label]:
        reach = np.array([-1, -1, 1, 1]) * MAX_NUCLEUS_UM / mpp
        return self._opened.project.labels.within(image, (reach + bounds).tolist())

    def _outlines_near(self, image: int, spot: Spot) -> tuple[outlines.Floats, outlines.Floats]:
        x, y = spot.xy.tolist()
        near = self._visible.nuclei_near((x, y, x, y))
        if self._image_list.entry is None or self._image_list.entry.id != image:
            near = near[:0]
        return near.xy, near.radii

    def _check_active(self) -> None:
        if self.active not in (None, *(c.name for c in (*RESERVED, *self._opened.project.classes))):
            self.choose(None)
