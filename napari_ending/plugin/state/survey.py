"""The nuclei of the image on screen, under both compared models, found as the view moves."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
from psygnal import Signal

from napari_ending.core.candidates import Candidates
from napari_ending.core.errors import EndingError
from napari_ending.core.images.tiling import Grid, Tile
from napari_ending.core.outlines import MAX_RADIUS_PX
from napari_ending.core.progress import Progress
from napari_ending.core.regions import tiles_for, to_count
from napari_ending.core.review.changes import Changes
from napari_ending.core.scanner import Scanner, Specimen
from napari_ending.plugin.state.browser import Browser
from napari_ending.plugin.state.history import History
from napari_ending.plugin.state.workbench import Workbench

Bounds = tuple[float, float, float, float]

_MAX_VIEW_TILES = 20
"""A view that spans more than this shows only what has been found already."""
_READ_AHEAD_IMAGES = 60
_READ_AHEAD_TILES = 4


class Survey:
    changed = Signal()
    """What should be drawn."""
    scanned = Signal()
    """The network has read more tissue."""

    def __init__(self, bench: Workbench, browser: Browser, history: History) -> None:
        self._bench, self._browser, self._history = bench, browser, history
        self.lane = bench.lane()
        self.tiles: dict[Tile, Changes] = {}
        self.showing_before = self.changed_only = self.side_by_side = False
        self.has_nuclei = False
        """Whether any have been found in this image, under any model."""
        self._view: Bounds | None = None
        self._wanted: set[Tile] | None = None
        self._running_all = False
        bench.task.changed.connect(self._task_changed)
        browser.changed.connect(self._new_image)
        history.compared.connect(self._new_models)

    @property
    def grid(self) -> Grid | None:
        ready, mpp = self._browser.ready, self._history.comparison.after.network.config.mpp
        return ready and Grid(ready[1].slide, mpp)

    @property
    def is_partial(self) -> bool:
        """Whether the view is too wide to be filled in unasked, and has not been yet."""
        count = self.grid.count(self._view) if self.grid else 0
        return count > max(_MAX_VIEW_TILES, len(self.within(self._view)))

    def within(self, bounds: Bounds | None) -> list[Changes]:
        rows, columns = self.grid.span(bounds) if self.grid else ((), ())
        return [found for (r, c), found in self.tiles.items() if r in rows and c in columns]

    def nuclei_near(self, bounds: Bounds) -> Changes:
        """The candidates found so far whose outlines may reach into `bounds`."""
        reach = MAX_RADIUS_PX * (self.grid.shrink if self.grid else 1)
        low, high = np.subtract(bounds[:2], reach), np.add(bounds[2:], reach)
        tiles = self.within((*low, *high))
        near = [tile[((tile.xy >= low) & (tile.xy <= high)).all(1)] for tile in tiles]
        none = np.empty(0, np.uint8)
        return Changes.joined([Changes.of(Candidates.none(0), none, none), *near])

    def look(self, view: Bounds) -> None:
        self._view = view
        missing = {tile for tile in self._in_view() if tile not in self.tiles}
        if self._wanted is None or not missing <= self._wanted:
            self._search()

    def toggle(self, setting: str) -> None:
        """Switch `showing_before`, `changed_only` or `side_by_side`."""
        setattr(self, setting, self._history.has_before and not getattr(self, setting))
        self.changed.emit()
        if not self._history.has_before:
            raise EndingError("There is no earlier model to compare with yet. Press Learn first.")

    def run_all(self) -> None:
        """The image's regions or, if it has none, all of it. After Cancel, this resumes."""
        specimen, regions = self._browser.require_image()[1], to_count(self._browser.regions)
        comparison, tiles = self._history.comparison, self.tiles

        def work(scanner: Scanner, progress: Progress) -> Iterator[tuple[Tile, Changes]]:
            wanted = tiles_for(scanner.grid(specimen.slide), regions)
            todo = [tile for tile in wanted if not scanner.is_cached(specimen, tile)]
            return comparison.scan(scanner, specimen, todo, progress)

        def each(result: tuple[Tile, Changes]) -> None:
            if tiles is self.tiles:
                self._add(result)

        self._bench.require_free()
        self._bench.task.stream(self._bench.streaming(work), each)
        self._running_all = True

    def _task_changed(self) -> None:
        """A run's tiles count, however it ended."""
        if self._running_all and not self._bench.task.busy:
            self._running_all = False
            self._search()
            self.scanned.emit()

    def _in_view(self) -> list[Tile]:
        """Centre first."""
        grid = self.grid
        if grid is None:
            return []
        view = None if grid.count() <= _READ_AHEAD_TILES else self._view
        if grid.count(view) > _MAX_VIEW_TILES:
            return []
        tiles = grid.tiles(view)
        middle = np.mean(tiles, 0)
        return sorted(tiles, key=lambda tile: float(np.hypot(*(tile - middle))))

    def _search(self) -> None:
        if not self._browser.ready:
            self.lane.cancel()
            return
        specimen, comparison = self._browser.ready[1], self._history.comparison
        first, have = [t for t in self._in_view() if t not in self.tiles], set(self.tiles)
        images = self._bench.project.images
        entries, self._wanted, read = images.all()[:_READ_AHEAD_IMAGES], set(first), [False]

        def unread(scanner: Scanner, other: Specimen, tiles: Sequence[Tile]) -> list[Tile]:
            missing = [tile for tile in tiles if not scanner.is_cached(other, tile)]
            read[0] |= bool(missing)
            return missing

        def work(scanner: Scanner, progress: Progress) -> Iterator[tuple[Tile, Changes]]:
            unread(scanner, specimen, first)
            yield from comparison.scan(scanner, specimen, first, progress)
            rest = [t for t in scanner.cached_tiles(specimen) if t not in have and t not in first]
            yield from comparison.scan(scanner, specimen, rest, progress)
            # The project's other tiles are read now, so that learning and review cover them.
            for entry in entries:
                with suppress(EndingError):
                    other = images.specimen(entry)
                    tiles = scanner.grid(other.slide).tiles()
                    if len(tiles) <= _READ_AHEAD_TILES:
                        list(scanner.scan(other, unread(scanner, other, tiles), progress))

        def done() -> None:
            if read[0]:
                self.scanned.emit()

        self.lane.stream(self._bench.streaming(work), self._add, done)

    def _add(self, result: tuple[Tile, Changes]) -> None:
        self.tiles[result[0]], self.has_nuclei = result[1], True
        self.changed.emit()

    def _new_image(self) -> None:
        self.tiles, self._view, self._wanted = {}, None, None
        self.has_nuclei = False
        self._search()
        self.changed.emit()

    def _new_models(self) -> None:
        self.tiles, self.showing_before = {}, False
        if not self._history.has_before:
            self.changed_only = self.side_by_side = False
        self._search()
