"""Clicks and regions, and the class that a click gives."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from psygnal import Signal
from scipy.spatial import KDTree

from napari_ending.core.nuclei import clicking
from napari_ending.core.nuclei.class_tree import SEPARATOR, is_kind_of
from napari_ending.core.nuclei.classes import (
    NOT_A_NUCLEUS,
    RESERVED,
    UNCLASSIFIED,
    NucleusClass,
    checked_name,
)
from napari_ending.core.nuclei.labels import Label, Relabelling, Source, points_of
from napari_ending.core.nuclei.matching import nucleus_at
from napari_ending.core.nuclei.outlines import Floats
from napari_ending.core.nuclei.regions import Region
from napari_ending.core.nuclei.reshaping import MAX_NUCLEUS_UM
from napari_ending.core.project.project import Change
from napari_ending.core.review.changes import Changes
from napari_ending.core.review.crops import Spot
from napari_ending.core.runtime.errors import EndingError
from napari_ending.plugin.state.image_list import ImageList
from napari_ending.plugin.state.open_project import OpenProject
from napari_ending.plugin.state.undo_stack import UndoStack
from napari_ending.plugin.state.visible_nuclei import Bounds, VisibleNuclei


class Labelling:
    """Turns the user's clicks, answers and regions into changes that can be undone."""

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
        self._keyed = [c.name for c in opened.project.classes]
        opened.classes_changed.connect(self._follow_classes)

    def class_for_key(self, key: int) -> str | None:
        names = [NOT_A_NUCLEUS, *self._keyed]
        return names[key] if key < len(names) else None

    def key_of(self, name: str) -> int | None:
        return next((key for key in range(10) if self.class_for_key(key) == name), None)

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
        if 0 <= x < width and 0 <= y < height:
            name, xy = None if erase else self.active, np.array([x, y])
            self.store(entry.id, clicking.click(xy, name, *self._near(entry.id, xy, mpp), mpp))

    def answer(self, answers: Sequence[tuple[int, Spot, str]]) -> None:
        """Label nuclei that the model asked about, each by its image and class, as one undo."""
        by_image: dict[int, list[tuple[Spot, str]]] = defaultdict(list)
        for image, spot, name in answers:
            by_image[image].append((spot, name))
        self._store_all({image: self._answered(image, own) for image, own in by_image.items()})

    def _answered(self, image: int, answers: Sequence[tuple[Spot, str]]) -> Relabelling:
        """One query finds the nuclei with a label nearby, so that thousands need not take long."""
        xy, mpp = np.array([spot.xy for spot, _ in answers]), answers[0][0].cached_slide.slide.mpp
        (left, top), (right, bottom) = xy.min(0).tolist(), xy.max(0).tolist()
        labels = self.labels_near(image, (left, top, right, bottom), mpp)
        distances, _ = KDTree(points_of(labels)).query(xy, p=np.inf)
        new: list[Label] = []
        old: list[Label] = []
        for (spot, name), distance in zip(answers, distances.tolist(), strict=True):
            own = self.labels_on(image, spot) if distance <= MAX_NUCLEUS_UM / mpp else []
            relabelling = clicking.relabel(own, spot.xy, name, Source.ANSWER)
            new += relabelling.new
            old += relabelling.old
        return Relabelling(new, old)

    def labels_on(self, image: int, spot: Spot) -> list[Label]:
        mpp = spot.cached_slide.slide.mpp
        return clicking.labels_of(spot.xy, spot.radii, *self._near(image, spot.xy, mpp), mpp)

    def labels_near(self, image: int, bounds: Bounds, mpp: float) -> list[Label]:
        """All whose nuclei may reach into `bounds`."""
        reach = np.array([-1, -1, 1, 1]) * MAX_NUCLEUS_UM / mpp
        return self._opened.project.labels.within(image, (reach + bounds).tolist())

    def store(self, image: int, relabelling: Relabelling) -> None:
        self._store_all({image: relabelling})

    def begin_fully_labelled_region(self) -> frozenset[str]:
        """The classes that a region drawn now is complete for."""
        if self.active in (None, NOT_A_NUCLEUS, UNCLASSIFIED):
            raise EndingError("First choose the class that the region is fully labelled for.")
        self._opened.notices.tell(f"Drag a box in which every {self.active} nucleus has a label.")
        return frozenset([str(self.active)])

    def replace_regions(self, new: Sequence[Region], old: Sequence[Region] = ()) -> None:
        """On the image on screen. Others stay: an import may have added some not yet shown."""
        image = self._image_list.require_image()[0].id
        added, removed = [r for r in new if r not in old], [r for r in old if r not in new]
        if added or removed:
            self._opened.project.regions.edit(image, added, removed)
            self._undo_stack.record({image: Change(added_regions=added, removed_regions=removed)})

    def _store_all(self, by_image: Mapping[int, Relabelling]) -> None:
        project = self._opened.project
        with project.transaction():
            action = {
                image: Change(project.add_labels(image, new, [label.id for label in old]))
                for image, (new, old) in by_image.items()
                if new or old
            }
        if action:
            self._undo_stack.record(action)
        for image in action:
            self._explain_parents_label(image, by_image[image].new)

    def _explain_parents_label(self, image: int, labels: Sequence[Label]) -> None:
        """On a nucleus that is called one of its subtypes, it corrects nothing."""
        model, ready = self._opened.project.model, self._image_list.ready
        if len(labels) != 1 or not ready or ready[0].id != image:
            return
        (label,) = labels
        found = self._visible.nuclei_near((label.x, label.y, label.x, label.y))
        (under,) = nucleus_at(points_of(labels), found)
        call = model.channels[found.after[under]].name if under >= 0 else label.name
        if call != label.name and is_kind_of(call, label.name):
            self._opened.notices.tell(
                f'"{label.name}" includes "{call}". To say that a nucleus is not of that subtype, '
                f'label it as another, such as "{label.name}{SEPARATOR}other".'
            )

    def _near(self, image: int, xy: Floats, mpp: float) -> tuple[list[Label], Changes]:
        """The labels round a place and, if its image is on screen, the model's nuclei."""
        x, y = xy.tolist()
        found = self._visible.nuclei_near((x, y, x, y))
        is_on_screen = self._image_list.entry and self._image_list.entry.id == image
        return self.labels_near(image, (x, y, x, y), mpp), found if is_on_screen else found[:0]

    def _follow_classes(self) -> None:
        names = [c.name for c in self._opened.project.classes]
        # Learning may reorder the classes, and must not move the keys under the user's fingers.
        if set(names) >= set(self._keyed):
            names = list(dict.fromkeys([*self._keyed, *names]))
        self._keyed = names
        if self.active not in (None, *(c.name for c in RESERVED), *names):
            self.choose(None)
