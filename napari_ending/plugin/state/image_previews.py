"""Small pictures of whole images, for the overview and the image list."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from psygnal import Signal

from napari_ending.core.images.level import Pixels
from napari_ending.core.images.slide import Box, Slide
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
        self._opened, self._lane = opened, opened.jobs.lane()
        self._made: dict[str, Pixels | None] = {}
        opened.project_changed.connect(self._made.clear)

    def get(self, entry: ImageEntry) -> Pixels | None:
        return self._made.get(entry.digest)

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
