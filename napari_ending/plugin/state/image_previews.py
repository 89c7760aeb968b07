"""Whole images at a glance: a small picture of each, and the verdict on its quality."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from psygnal import Signal

from napari_ending.core.images.level import Pixels
from napari_ending.core.images.slide import Box, Slide
from napari_ending.core.images.verdict import Verdict
from napari_ending.core.inference.detector import Detector
from napari_ending.core.inference.prediction import tissue_so_far
from napari_ending.core.project.images import ImageEntry
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.progress import Progress, track
from napari_ending.plugin.state.open_project import OpenProject

_SIDE_PX = 192
_MOST_READ_PX = 50_000_000
"""A larger image without a pyramid has no preview, since all of it would have to be read."""


class ImagePreviews:
    """Makes each in the background when it is first wanted."""

    arrived = Signal()

    def __init__(self, opened: OpenProject) -> None:
        self._opened, self._lane, self._judging = opened, opened.jobs.lane(), opened.jobs.lane()
        self._made: dict[str, Pixels | None] = {}
        self._verdicts: dict[ImageEntry, Verdict] = {}
        opened.project_changed.connect(self._forget)

    def get(self, entry: ImageEntry) -> Pixels | None:
        return self._made.get(entry.digest)

    def verdict(self, entry: ImageEntry) -> Verdict | None:
        """On the tissue that had been read when it was last judged."""
        return self._verdicts.get(entry)

    def want(self, entries: Sequence[ImageEntry]) -> None:
        """Make these, in this order, in place of any that are still waiting."""
        images = self._opened.project.images
        missing = [entry for entry in entries if entry.digest not in self._made]

        def work(progress: Progress) -> Iterator[tuple[ImageEntry, Pixels | None]]:
            for entry in track(missing, "Making previews", progress):
                with suppress(EndingError):  # Opening the image will say what is wrong with it.
                    yield entry, _preview(images.cached_slide(entry).slide)

        if missing:
            self._lane.stream(work, self._add)

    def judge(self, entries: Sequence[ImageEntry]) -> None:
        """From the cache alone, so an image that has not been read gets no verdict."""
        images = self._opened.project.images

        def work(detector: Detector, progress: Progress) -> Iterator[tuple[ImageEntry, Verdict]]:
            for entry in track(entries, "Judging images", progress):
                with suppress(EndingError):
                    cached_slide = images.cached_slide(entry)
                    if detector.cached_tiles(cached_slide):
                        yield entry, tissue_so_far(detector, cached_slide).verdict

        def each(result: tuple[ImageEntry, Verdict]) -> None:
            self._verdicts.update([result])
            self.arrived.emit()

        self._judging.stream(self._opened.jobs.streaming(work), each)

    def _forget(self) -> None:
        self._made, self._verdicts = {}, {}

    def _add(self, result: tuple[ImageEntry, Pixels | None]) -> None:
        entry, preview = result
        self._made[entry.digest] = preview
        self.arrived.emit()


def _preview(slide: Slide) -> Pixels | None:
    shrink = max(slide.size) / _SIDE_PX
    rows, columns, _ = slide.level_for(shrink).shape
    if rows * columns > _MOST_READ_PX:
        return None
    return slide.read(Box(0, 0, *slide.size_at(shrink)), shrink)
