"""Clicks and regions, and the class that a click gives."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import batched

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
from napari_ending.core.nuclei.regions import Region
from napari_ending.core.nuclei.reshaping import MAX_NUCLEUS_UM
from napari_ending.core.project.labels import Edit
from napari_ending.core.project.project import Change
from napari_ending.core.review.crops import Spot
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.progress import Progress, track
from napari_ending.plugin.state.image_list import ImageList
from napari_ending.plugin.state.open_project import OpenProject
from napari_ending.plugin.state.undo_stack import UndoStack
from napari_ending.plugin.state.visible_nuclei import Bounds, Finder, VisibleNuclei

Answer = tuple[int, Spot, str]
"""An image, a nucleus in it, and its class."""

_BATCH = 500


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
            labels = self.labels_near(entry.id, (x, y, x, y), mpp)
            found = self._visible.nuclei_near((x, y, x, y))
            self.store(entry.id, clicking.click(xy, name, labels, found, mpp))

    def answer(self, answers: Sequence[Answer]) -> None:
        """Label nuclei that the model asked about, as one undo."""
        self._store_all(
            {
                image: self._answered(image, own, self._visible.finder_for(image))
                for image, own in _by_image(answers).items()
            }
        )

    def answer_in_background(self, answers: Sequence[Answer], done: Callable[[], None]) -> None:
        """`answer`, for very many. After Cancel, those that were stored stay, as one undo."""
        project, jobs, by_image = self._opened.project, self._opened.jobs, _by_image(answers)
        finders = {image: self._visible.finder_for(image) for image in by_image}
        edits = {image: (list[int](), list[int]()) for image in by_image}

        def work(progress: Progress) -> None:
            # In batches, because the window cannot read the project during a write.
            batches = [
                (image, batch)
                for image, own in by_image.items()
                for batch in batched(sorted(own, key=_down_the_image), _BATCH, strict=False)
            ]
            try:
                for image, batch in track(batches, "Storing labels", progress):
                    new, old = self._answered(image, batch, finders[image])
                    edit = project.add_labels(image, new, [label.id for label in old])
                    edits[image][0].extend(edit.added)
                    edits[image][1].extend(edit.deleted)
            finally:
                jobs.post(record)  # Not in `done`, which Cancel drops.

        def record() -> None:
            action = {image: Change(Edit(*ids)) for image, ids in edits.items() if any(ids)}
            if action and project.is_open:
                self._undo_stack.record(action)

        jobs.start(work, lambda _: done())

    def _answered(self, image: int, answers: Sequence[Answer], find: Finder) -> Relabelling:
        """One query finds the labels near all the nuclei, so that thousands need not take long."""
        xy = np.array([spot.xy for _, spot, _ in answers])
        mpp = answers[0][1].cached_slide.slide.mpp
        (left, top), (right, bottom) = xy.min(0).tolist(), xy.max(0).tolist()
        labels = self.labels_near(image, (left, top, right, bottom), mpp)
        nearby = KDTree(points_of(labels)).query_ball_point(
            xy, MAX_NUCLEUS_UM / mpp, p=np.inf, return_sorted=True
        )
        new: list[Label] = []
        old: list[Label] = []
        for (_, spot, name), rows in zip(answers, nearby, strict=True):
            own = _labels_of(spot, [labels[row] for row in rows], find)
            relabelling = clicking.relabel(own, spot.xy, name, Source.ANSWER)
            new += relabelling.new
            old += relabelling.old
        return Relabelling(new, old)

    def labels_on(self, image: int, spot: Spot) -> list[Label]:
        x, y = spot.xy.tolist()
        labels = self.labels_near(image, (x, y, x, y), spot.cached_slide.slide.mpp)
        return _labels_of(spot, labels, self._visible.finder_for(image))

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

    def _follow_classes(self) -> None:
        names = [c.name for c in self._opened.project.classes]
        # Learning may reorder the classes, and must not move the keys under the user's fingers.
        if set(names) >= set(self._keyed):
            names = list(dict.fromkeys([*self._keyed, *names]))
        self._keyed = names
        if self.active not in (None, *(c.name for c in RESERVED), *names):
            self.choose(None)


def _by_image(answers: Sequence[Answer]) -> dict[int, list[Answer]]:
    by_image = defaultdict(list)
    for answer in answers:
        by_image[answer[0]].append(answer)
    return by_image


def _down_the_image(answer: Answer) -> float:
    """In this order a batch covers a narrow strip, which has few labels to read."""
    return float(answer[1].xy[1])


def _labels_of(spot: Spot, nearby: list[Label], find: Finder) -> list[Label]:
    if not nearby:
        return []
    (x, y), mpp = spot.xy.tolist(), spot.cached_slide.slide.mpp
    return clicking.labels_of(spot.xy, spot.radii, nearby, find((x, y, x, y)), mpp)
