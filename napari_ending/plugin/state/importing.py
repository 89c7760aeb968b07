"""Reading label files into the project."""

from collections.abc import Callable
from pathlib import Path

from napari_ending.core.exchange.alignment import check_alignment
from napari_ending.core.exchange.annotations import Annotations
from napari_ending.core.exchange.label_files import (
    as_labels,
    label_files_for,
    naming,
    read_annotations,
    read_regions,
)
from napari_ending.core.inference.detector import Detector
from napari_ending.core.project.importing import count_conflicts, import_annotations
from napari_ending.core.project.project import Project
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.plurals import counted
from napari_ending.core.runtime.progress import Progress, track
from napari_ending.plugin.state.image_list import ImageList
from napari_ending.plugin.state.open_project import OpenProject
from napari_ending.plugin.state.undo_stack import Action, UndoStack


class Importing:
    """Imports in the background, as one action that can be undone."""

    def __init__(self, opened: OpenProject, image_list: ImageList, undo_stack: UndoStack) -> None:
        self._opened, self._image_list, self._undo_stack = opened, image_list, undo_stack

    def import_file(self, path: Path) -> None:
        """Labels and regions for the image on screen."""
        entry, cached_slide = self._image_list.require_image()
        self._import(lambda _: {entry.id: read_annotations([path], cached_slide.slide)})

    def import_regions(self, path: Path) -> None:
        """Every outline in the file as a region of the image on screen, however small."""
        entry, cached_slide = self._image_list.require_image()
        self._import(
            lambda _: {entry.id: Annotations([], read_regions([path], cached_slide.slide))}
        )

    def import_layer(self, name: str, read: Callable[[], Annotations]) -> None:
        """What `read` makes, in the background, of a napari layer on the image on screen."""
        entry, cached_slide = self._image_list.require_image()

        def work(_: Progress) -> dict[int, Annotations]:
            with naming(f'The layer "{name}"', "labels"):
                annotations = read()
            annotations.marks = [mark._replace(file=name) for mark in annotations.marks]
            check_alignment({cached_slide.slide: as_labels(annotations)}, f'The layer "{name}"')
            return {entry.id: annotations}

        self._import(work)

    def import_folder(self, folder: Path) -> None:
        """From files that are named after the project's images."""
        images = self._opened.project.images
        entries = images.all()
        if not entries:
            raise EndingError("Open an image first.")

        def work(progress: Progress) -> dict[int, Annotations]:
            files = label_files_for([entry.named_path for entry in entries], folder)
            pairs = [pair for pair in zip(entries, files, strict=True) if pair[1]]
            found, labels = {}, {}
            for entry, own in track(pairs, "Reading labels", progress):
                slide = images.cached_slide(entry).slide
                found[entry.id] = read_annotations(own, slide)
                labels[slide] = as_labels(found[entry.id])
            if len(labels) > 1:  # Files with too few labels to be judged alone.
                check_alignment(labels, str(folder))
            return found

        self._import(work)

    def _import(self, read: Callable[[Progress], dict[int, Annotations]]) -> None:
        project, jobs = self._opened.project, self._opened.jobs

        def work(detector: Detector, progress: Progress) -> None:
            found = read(progress)
            # Posted, not returned: a late Cancel drops a job's result, but the labels are stored.
            try:
                action = import_annotations(project, found, progress, detector)
            except Exception:
                jobs.post(lambda: self._show_nothing_stored(project))
                raise
            conflicts = 0
            try:
                conflicts = count_conflicts(detector, project, found)
            finally:
                jobs.post(lambda: self._announce(project, found, action, conflicts))

        jobs.start(jobs.with_detector(work), lambda _: None)

    def _show_nothing_stored(self, project: Project) -> None:
        """The window may have drawn some of the labels before they were taken back."""
        if project.is_open:
            self._opened.classes_changed.emit()
            self._opened.labels_changed.emit()

    def _announce(
        self, project: Project, found: dict[int, Annotations], action: Action, conflicts: int
    ) -> None:
        if not project.is_open:
            return
        self._opened.classes_changed.emit()
        self._undo_stack.record(action)
        pooled = Annotations()
        for annotations in found.values():
            pooled.extend(annotations)
        added = sum(len(change.labels.added) for change in action.values())
        message = f"Imported {added:,} label(s) and {len(pooled.regions)} region(s)."
        if pooled.skipped:
            message += f" Skipped {pooled.describe_skipped()}."
        if conflicts:
            message += f" Settle {counted(conflicts, 'conflict')} between labels under Teach > Ask."
        self._opened.notices.tell(message)
