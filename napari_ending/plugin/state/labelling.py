"""Clicks, the class that they give, undo and redo."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from psygnal import Signal

from napari_ending.core import outlines
from napari_ending.core.classes import NOT_A_NUCLEUS, RESERVED, NucleusClass, checked_name
from napari_ending.core.clicks import CLICK_TOLERANCE_UM
from napari_ending.core.errors import EndingError
from napari_ending.core.exchange.annotations import Annotations
from napari_ending.core.exchange.label_files import as_labels, label_files_for, read_annotations
from napari_ending.core.labels import Label, by_people
from napari_ending.core.memory import Source
from napari_ending.core.progress import Progress, track
from napari_ending.core.project.labels import Edit
from napari_ending.core.review.changes import Changes
from napari_ending.core.review.crops import Spot
from napari_ending.plugin.state.browser import Browser
from napari_ending.plugin.state.survey import Survey
from napari_ending.plugin.state.workbench import Workbench

_MISSED_RADIUS_UM = 2.0
_SEARCH_UM = 25.0


class Labelling:
    active_changed = Signal()
    clicked = Signal()

    def __init__(self, bench: Workbench, browser: Browser, survey: Survey) -> None:
        self._bench, self._browser, self._survey = bench, browser, survey
        self.active: str | None = None
        """The class that a click gives. With none, a click does nothing."""
        self._done: list[Edit] = []
        self._undone: list[Edit] = []
        bench.project_changed.connect(self._forget)
        bench.model_changed.connect(self._check_active)

    @property
    def can_undo(self) -> bool:
        return bool(self._done)

    @property
    def can_redo(self) -> bool:
        return bool(self._undone)

    def class_for_key(self, key: int) -> str | None:
        names = [NOT_A_NUCLEUS, *(c.name for c in self._bench.project.classes)]
        return names[key] if key < len(names) else None

    def choose(self, name: str | None) -> None:
        self.active = name
        self.active_changed.emit()

    def add_class(self, name: str) -> NucleusClass:
        added = self._bench.project.add_class(checked_name(name))
        self._bench.model_changed.emit()
        self.choose(added.name)
        return added

    def click(self, x: float, y: float, erase: bool = False) -> None:
        """Label the nucleus at a place in the image on screen, or remove its label."""
        self.clicked.emit()
        if not self._browser.specimen or not (erase or self.active):
            return
        entry, specimen = self._browser.require_image()
        (width, height), mpp = specimen.slide.size, specimen.slide.mpp
        if not (0 <= x < width and 0 <= y < height):
            return
        spot = Spot(specimen, np.array([x, y]), np.full(outlines.RAYS, _MISSED_RADIUS_UM / mpp))
        near = self._outlines_near(entry.id, spot)
        (hit,) = outlines.hit(spot.xy[None], *near, CLICK_TOLERANCE_UM / mpp)
        if hit >= 0:
            spot = Spot(specimen, near[0][hit], near[1][hit])
        self.put(entry.id, spot, None if erase else self.active, Source.CLICK)

    def labels_on(self, image: int, spot: Spot) -> list[Label]:
        """Those that a step would take to mean this nucleus."""
        labels = self._bench.project.labels.on(image)
        xy = np.reshape([(label.x, label.y) for label in labels], (-1, 2))
        centres, radii = self._outlines_near(image, spot)
        centres, radii = np.vstack([centres, spot.xy]), np.vstack([radii, spot.radii])
        hits = outlines.hit(xy, centres, radii, CLICK_TOLERANCE_UM / spot.specimen.slide.mpp)
        own = (hits >= 0) & (centres[hits] == spot.xy).all(1)
        return [label for label, here in zip(labels, own, strict=True) if here]

    def put(self, image: int, spot: Spot, name: str | None, source: Source) -> None:
        """Replace whatever label `spot` has."""
        project, old = self._bench.project, self.labels_on(image, spot)
        new = [] if name is None else [Label(float(spot.xy[0]), float(spot.xy[1]), name, source)]
        if [label.name for label in old] != [label.name for label in new] or old != by_people(old):
            self._record([project.add_labels(image, new, [label.id for label in old])])

    def undo(self) -> None:
        self._replay(self._done, self._undone)

    def redo(self) -> None:
        self._replay(self._undone, self._done)

    def import_file(self, path: Path) -> None:
        """Labels and regions for the image on screen."""
        entry, specimen = self._browser.require_image()
        self._bench.start(
            lambda _: {entry.id: read_annotations([path], specimen.slide)}, self._add_imported
        )

    def import_folder(self, folder: Path) -> None:
        """From files that are named after the project's images."""
        images = self._bench.project.images
        entries = images.all()
        if not entries:
            raise EndingError("Open an image first.")

        def work(progress: Progress) -> dict[int, Annotations]:
            files = label_files_for([entry.named_path for entry in entries], folder)
            pairs = [pair for pair in zip(entries, files, strict=True) if pair[1]]
            return {
                entry.id: read_annotations(own, images.specimen(entry).slide)
                for entry, own in track(pairs, "Reading labels", progress)
            }

        self._bench.start(work, self._add_imported)

    def _outlines_near(self, image: int, spot: Spot) -> tuple[outlines.Floats, outlines.Floats]:
        (x, y), reach = spot.xy.tolist(), _SEARCH_UM / spot.specimen.slide.mpp
        on_screen = self._browser.entry is not None and self._browser.entry.id == image
        tiles = self._survey.within((x - reach, y - reach, x + reach, y + reach)) * on_screen
        if not tiles:
            return np.empty((0, 2)), np.empty((0, outlines.RAYS))
        near = Changes.joined(tiles)
        return near.xy, near.radii

    def _add_imported(self, found: dict[int, Annotations]) -> None:
        project = self._bench.project
        with project.transaction():
            edits = [
                project.import_annotations(image, as_labels(annotations), annotations.regions)
                for image, annotations in found.items()
            ]
        self._bench.model_changed.emit()
        self._browser.regions_changed.emit()
        self._record(edits)
        skipped = sum((annotations.skipped for annotations in found.values()), Counter[str]())
        self._bench.tell(
            f"Imported {sum(len(edit.added) for edit in edits):,} label(s) and "
            f"{sum(len(annotations.regions) for annotations in found.values())} region(s)."
            + f" Skipped {Annotations(skipped=skipped).describe_skipped()}."
            * bool(skipped)
        )

    def _record(self, edits: Sequence[Edit]) -> None:
        added = [number for edit in edits for number in edit.added]
        self._done.append(Edit(added, [number for edit in edits for number in edit.deleted]))
        self._undone.clear()
        self._bench.labels_changed.emit()

    def _replay(self, source: list[Edit], target: list[Edit]) -> None:
        if source:
            self._bench.project.labels.apply(source[-1].inverse(), rejecting=source is self._undone)
            target.append(source.pop().inverse())
            self._bench.labels_changed.emit()

    def _forget(self) -> None:
        self._done, self._undone = [], []

    def _check_active(self) -> None:
        if self.active not in (None, *(c.name for c in (*RESERVED, *self._bench.project.classes))):
            self.choose(None)
