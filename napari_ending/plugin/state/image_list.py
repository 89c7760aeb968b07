"""The project's images, and the one on screen."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from psygnal import Signal

from napari_ending.core.images.paths import find_images
from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.nuclei.regions import Region
from napari_ending.core.project.images import ImageEntry, ImageUnavailable
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.progress import Progress, track
from napari_ending.plugin.state.open_project import OpenProject


class ImageList:
    """Adds, shows, relinks and removes the project's images."""

    changed = Signal()
    """The list of images, or the one on screen."""
    regions_changed = Signal()
    look_at = Signal(float, float)

    def __init__(self, opened: OpenProject) -> None:
        self._opened, self._lane, self._adding = opened, opened.jobs.lane(), opened.jobs.lane()
        self.entry: ImageEntry | None = None
        self.cached_slide: CachedSlide | None = None
        self.needs_relink = False
        self._coming = 0
        self._queue: list[tuple[Callable[[], ImageEntry], Callable[[ImageEntry], None]]] = []
        opened.project_changed.connect(self._reopen)

    @property
    def needs_pixel_size(self) -> bool:
        return self.cached_slide is not None and self.cached_slide.slide.pixel_size is None

    @property
    def ready(self) -> tuple[ImageEntry, CachedSlide] | None:
        """The image on screen, if nuclei can be found in it."""
        if self.entry and self.cached_slide and not self.needs_pixel_size:
            return self.entry, self.cached_slide
        return None

    def require_image(self) -> tuple[ImageEntry, CachedSlide]:
        if self.ready is None:
            advice = "Enter the pixel size" if self.needs_pixel_size else "Open an image"
            raise EndingError(f"{advice} first.")
        return self.ready

    def open(self, paths: Sequence[Path]) -> None:
        """Add files and folders, and show the first. A file that cannot be read is left out."""
        images = self._opened.project.images

        def work(progress: Progress) -> tuple[list[ImageEntry], list[EndingError]]:
            entries, errors = [], []
            for path in track(find_images(paths), "Opening images", progress):
                try:
                    images.cached_slide(entry := ImageEntry.of_file(path))
                    entries.append(entry)
                except EndingError as error:
                    errors.append(error)
            return entries, errors

        def done(result: tuple[list[ImageEntry], list[EndingError]]) -> None:
            entries, errors = result
            if entries:
                self.show(self._opened.project.images.add(entries)[0])
            if errors:
                others = f" {len(errors) - 1} more were left out too." if errors[1:] else ""
                self._opened.notices.report(EndingError(f"{errors[0]}{others}"))

        self._opened.jobs.start(work, done)

    def adopt(
        self, identify: Callable[[], ImageEntry], added: Callable[[ImageEntry], None]
    ) -> None:
        """Add an image that is already in the viewer. Several may arrive at once."""
        self._queue.append((identify, added))
        if len(self._queue) == 1:
            self._adopt_next()

    def show(self, entry: ImageEntry, xy: Sequence[float] | None = None) -> None:
        images, self._coming = self._opened.project.images, entry.id

        def work(progress: Progress) -> CachedSlide | EndingError:
            try:
                return images.cached_slide(entry)
            except EndingError as error:
                return error

        def done(result: CachedSlide | EndingError) -> None:
            cached_slide = result if isinstance(result, CachedSlide) else None
            if cached_slide is None or (entry, cached_slide) != (self.entry, self.cached_slide):
                self.entry, self.cached_slide = entry, cached_slide
                self.needs_relink = isinstance(result, ImageUnavailable)
                with suppress(EndingError):  # Looking must still work on a full disk.
                    self._opened.project.last_image = entry.id
                self.changed.emit()
            if isinstance(result, EndingError):
                self._opened.notices.report(result)
            elif xy is not None:
                self.look_at.emit(float(xy[0]), float(xy[1]))

        self._lane.run(work, done)

    def show_id(self, image: int | None, xy: Sequence[float] | None = None) -> None:
        entries = self._opened.project.images.all()
        if entries:
            self.show(next((entry for entry in entries if entry.id == image), entries[0]), xy)

    def turn(self, step: int) -> None:
        entries = self._opened.project.images.all()
        if self.entry:
            # From the image that is on its way, so that quick presses all count.
            start = self._coming if self._lane.busy else self.entry.id
            position = [entry.id for entry in entries].index(start)
            self.show(entries[(position + step) % len(entries)])

    def set_pixel_size(self, mpp: float, whole_folder: bool) -> None:
        """For this image and, with `whole_folder`, for those beside it that record none."""
        current, images = self.entry, self._opened.project.images
        if current is None:
            return
        folder = current.path and current.path.parent
        beside = [e for e in images.all() if whole_folder and e.path and e.path.parent == folder]

        def work(progress: Progress) -> list[ImageEntry]:
            chosen = [current]
            for entry in track(beside, "Reading pixel sizes", progress):
                with suppress(EndingError):
                    # One that shares this image's entered size is being corrected along with it.
                    shared = entry.mpp is not None and entry.mpp == current.mpp
                    if shared or images.cached_slide(entry).slide.pixel_size is None:
                        chosen.append(entry)
            return chosen

        def done(chosen: list[ImageEntry]) -> None:
            images.set_mpp(chosen, mpp)
            self.show_id(current.id)
            self._opened.labels_changed.emit()

        self._opened.jobs.start(work, done)

    def relink(self, path: Path, even_if_changed: bool = False) -> None:
        if self.entry:
            self._opened.project.images.relink(self.entry, path, even_if_changed)
            self.show_id(self.entry.id)
            self._opened.labels_changed.emit()

    def remove(self) -> None:
        if self.entry:
            self._opened.project.images.remove(self.entry)
            self._reopen()
            self._opened.labels_changed.emit()
            self._opened.notices.tell(
                "The image was taken out. Open it again to get its labels back."
            )

    @property
    def regions(self) -> list[Region]:
        return self._opened.project.regions.on(self.entry.id) if self.entry else []

    def _adopt_next(self) -> None:
        identify, added = self._queue[0]

        def work(progress: Progress) -> ImageEntry | Exception:
            try:
                return identify()
            except Exception as error:
                return error

        def done(result: ImageEntry | Exception) -> None:
            self._queue.pop(0)
            with self._opened.notices.reporting():
                if isinstance(result, Exception):
                    self._opened.notices.report(result)
                else:
                    (entry,) = self._opened.project.images.add([result])
                    added(entry)
                    if entry == self.entry:  # The same image, but now in another layer.
                        self.changed.emit()
                    self.show(entry)
            if self._queue:
                self._adopt_next()

        self._adding.run(work, done)

    def _reopen(self) -> None:
        self.entry, self.cached_slide, self.needs_relink, self._queue = None, None, False, []
        self.changed.emit()
        self.show_id(self._opened.project.last_image)
