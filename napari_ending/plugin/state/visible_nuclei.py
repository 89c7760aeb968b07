"""The nuclei of the image on screen, under both compared models, found as the view moves."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from psygnal import Signal

from napari_ending.core.images.tiling import Grid, Tile
from napari_ending.core.inference.detector import Detector
from napari_ending.core.nuclei.outlines import MAX_RADIUS_PX
from napari_ending.core.nuclei.regions import included, tiles_for, to_count
from napari_ending.core.project.read_ahead import SMALL_IMAGE_TILES, read_ahead
from napari_ending.core.review.changes import Changes
from napari_ending.core.runtime.progress import Progress
from napari_ending.plugin.state.comparing import Comparing
from napari_ending.plugin.state.image_list import ImageList
from napari_ending.plugin.state.open_project import OpenProject

Bounds = tuple[float, float, float, float]
Finder = Callable[[Bounds], Changes]

_MAX_VIEW_TILES = 20
"""A view that spans more than this shows only what has been found already."""


class VisibleNuclei:
    """The classified tiles of the image on screen."""

    changed = Signal()
    """What should be drawn."""
    scanned = Signal()
    """The network has read more tissue."""

    def __init__(self, opened: OpenProject, image_list: ImageList, comparing: Comparing) -> None:
        self._opened, self._image_list, self._comparing = opened, image_list, comparing
        self.lane = opened.jobs.lane()
        self.tiles: dict[Tile, Changes] = {}
        self._rough: set[Tile] = set()
        """Those that no class's own mask head has redrawn. That waits until they are in view."""
        self.has_nuclei = False
        """Whether any have been found in this image, under any model."""
        self._view: Bounds | None = None
        self._wanted: set[Tile] | None = None
        self._running_all = False
        opened.jobs.task.changed.connect(self._task_changed)
        image_list.changed.connect(self._new_image)
        comparing.versions_changed.connect(self._new_models)

    @property
    def grid(self) -> Grid | None:
        ready, mpp = self._image_list.ready, self._comparing.comparison.after.network.config.mpp
        return ready and Grid(ready[1].slide, mpp)

    @property
    def is_partial(self) -> bool:
        """Whether the view is too wide to be filled in unasked, and has not been yet."""
        count = self.grid.count(self._view) if self.grid else 0
        return count > max(_MAX_VIEW_TILES, len(self.within(self._view)))

    def within(self, bounds: Bounds | None) -> list[Changes]:
        return _within(self.grid, self.tiles, bounds)

    def nuclei_near(self, bounds: Bounds) -> Changes:
        """The candidates found so far whose outlines may reach into `bounds`."""
        return _nuclei_near(self.grid, self.tiles, bounds)

    def finder_for(self, image: int) -> Finder:
        """`nuclei_near` as it is now, for any thread. It finds none in an image off the screen."""
        entry = self._image_list.entry
        tiles = dict(self.tiles) if entry and entry.id == image else {}
        return partial(_nuclei_near, self.grid, tiles)

    def look(self, view: Bounds) -> None:
        self._view = view
        missing = set(self._missing())
        if self._wanted is None or not missing <= self._wanted:
            self._search()

    def run_all(self) -> None:
        """The image's regions or, if it has none, all of it. After Cancel, this resumes."""
        cached_slide, regions = (
            self._image_list.require_image()[1],
            to_count(self._image_list.regions),
        )
        comparison, tiles = self._comparing.comparison, self.tiles

        def work(detector: Detector, progress: Progress) -> Iterator[tuple[Tile, Changes]]:
            wanted = tiles_for(detector.grid(cached_slide.slide), regions)
            todo = [tile for tile in wanted if not detector.is_cached(cached_slide, tile)]
            return comparison.detect(detector, cached_slide, todo, progress)

        def each(result: tuple[Tile, Changes]) -> None:
            if tiles is self.tiles:
                self._add(result, is_redrawn=False)

        def done() -> None:
            where = "the regions of " * bool(included(regions)) + cached_slide.slide.name
            self._opened.notices.tell(f"Done: all the nuclei in {where} have been found.")

        self._opened.jobs.require_free()
        self._opened.jobs.task.stream(self._opened.jobs.streaming(work), each, done)
        self._running_all = True

    def _task_changed(self) -> None:
        """A run's tiles count, however it ended."""
        if self._running_all and not self._opened.jobs.task.busy:
            self._running_all = False
            self._search()
            self.scanned.emit()

    def _in_view(self) -> list[Tile]:
        """Centre first."""
        grid = self.grid
        if grid is None:
            return []
        view = None if grid.count() <= SMALL_IMAGE_TILES else self._view
        if grid.count(view) > _MAX_VIEW_TILES:
            return []
        tiles = grid.tiles(view)
        middle = np.mean(tiles, 0)
        return sorted(tiles, key=lambda tile: float(np.hypot(*(tile - middle))))

    def _search(self) -> None:
        """Find the nuclei in view, then recolour those found earlier, then read ahead."""
        if not self._image_list.ready:
            self.lane.cancel()
            return
        cached_slide, comparison = self._image_list.ready[1], self._comparing.comparison
        first = self._missing()
        covered = {*self.tiles, *first}
        images = self._opened.project.images
        entries = images.all()
        self._wanted = set(first)
        ran_the_network = False

        def work(detector: Detector, progress: Progress) -> Iterator[tuple[Tile, Changes]]:
            nonlocal ran_the_network
            ran_the_network = not all(detector.is_cached(cached_slide, tile) for tile in first)
            yield from comparison.detect(detector, cached_slide, first, progress, to_show=True)
            rest = [tile for tile in detector.cached_tiles(cached_slide) if tile not in covered]
            yield from comparison.detect(detector, cached_slide, rest, progress)
            ran_the_network |= read_ahead(detector, images, entries, progress)

        def done() -> None:
            if ran_the_network:
                self.scanned.emit()

        def each(result: tuple[Tile, Changes]) -> None:
            self._add(result, is_redrawn=result[0] in first)

        self.lane.stream(self._opened.jobs.streaming(work), each, done)

    def _missing(self) -> list[Tile]:
        return [tile for tile in self._in_view() if tile not in self.tiles or tile in self._rough]

    def _add(self, result: tuple[Tile, Changes], is_redrawn: bool) -> None:
        (tile, found), comparison = result, self._comparing.comparison
        self.tiles[tile], self.has_nuclei = found, True
        if is_redrawn or not (comparison.before.class_masks or comparison.after.class_masks):
            self._rough.discard(tile)
        else:
            self._rough.add(tile)
        self.changed.emit()

    def _new_image(self) -> None:
        self.tiles, self._view, self._wanted = {}, None, None
        self.has_nuclei = False
        self._search()
        self.changed.emit()

    def _new_models(self) -> None:
        self.tiles = {}
        self._search()


def _within(grid: Grid | None, tiles: dict[Tile, Changes], bounds: Bounds | None) -> list[Changes]:
    rows, columns = grid.span(bounds) if grid else ((), ())
    return [found for (r, c), found in tiles.items() if r in rows and c in columns]


def _nuclei_near(grid: Grid | None, tiles: dict[Tile, Changes], bounds: Bounds) -> Changes:
    reach = MAX_RADIUS_PX * (grid.shrink if grid else 1)
    low, high = np.subtract(bounds[:2], reach), np.add(bounds[2:], reach)
    touched = _within(grid, tiles, (*low, *high))
    near = [tile[((tile.xy >= low) & (tile.xy <= high)).all(1)] for tile in touched]
    return Changes.joined([Changes.none(), *near])
