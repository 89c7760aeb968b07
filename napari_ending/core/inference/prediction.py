"""From a slide to its classified nuclei, one tile at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from napari_ending.core.images.tiling import Grid, Tile
from napari_ending.core.images.tissue import TissueMap
from napari_ending.core.images.verdict import Verdict
from napari_ending.core.inference.agreed import agreed_nuclei
from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.inference.class_outlines import class_outlines
from napari_ending.core.inference.detector import Detector
from napari_ending.core.inference.tile_calls import classified_tiles
from napari_ending.core.model.heads import Calls
from napari_ending.core.model.model import Model
from napari_ending.core.nuclei.candidates import Candidates
from napari_ending.core.nuclei.channels import BACKGROUND
from napari_ending.core.nuclei.classes import (
    RESERVED,
    NucleusClass,
    channel_by_key,
    class_key,
    with_classes,
)
from napari_ending.core.nuclei.classified import Nuclei
from napari_ending.core.nuclei.labels import Label, positions
from napari_ending.core.nuclei.matching import drawn_outline_at, holds_any
from napari_ending.core.nuclei.outlines import rays_of
from napari_ending.core.nuclei.regions import Region, is_counted, tiles_for
from napari_ending.core.nuclei.tallies import Tally, Tallying
from napari_ending.core.runtime.progress import Progress, silent


class _Part(NamedTuple):
    nuclei: Nuclei
    found: Candidates
    rows: NDArray[np.bool_]
    """Those of `found` that are the nuclei. Few readers want them, and they are slow to copy."""


@dataclass
class NucleusStream:
    """The labelled nuclei of one image, then each tile's others. Only counted ones are given.

    Its other attributes are there once it has been read to the end.
    """

    detector: Detector
    model: Model
    cached_slide: CachedSlide
    regions: Sequence[Region]
    labels: Sequence[Label]
    tiles: Sequence[Tile] | None
    redraw: bool
    progress: Progress
    tissue: TissueMap = field(init=False)
    tallies: list[Tally] = field(init=False)
    """The whole image's, then each included region's."""

    def __iter__(self) -> Iterator[Nuclei]:
        return (part.nuclei for part in self._tallied())

    def with_candidates(self) -> Iterator[tuple[Nuclei, Candidates]]:
        """Each part with what the network saw of it, row for row."""
        return ((nuclei, found[rows]) for nuclei, found, rows in self._tallied())

    @property
    def verdict(self) -> Verdict:
        return self.tissue.verdict

    @property
    def has_counts(self) -> bool:
        """Whether what it gave may be used: the image is usable, or the user insisted."""
        return self.cached_slide.insisted or not self.verdict.is_unusable

    def finished(self) -> Self:
        """Read it to the end, keeping no nuclei."""
        for _ in self:
            pass
        return self

    def _tallied(self) -> Iterator[_Part]:
        tallying = Tallying(self.regions)
        for part in self._parts():
            tallying.add(part.nuclei)
            yield part
        self.tallies = tallying.tallies(self.tissue)

    def _parts(self) -> Iterator[_Part]:
        grid, surfaces = self.detector.grid(self.cached_slide.slide), {}
        tiles, labels = tiles_for(grid, self.regions), self.labels
        if self.tiles is not None:
            tiles = sorted(set(tiles).intersection(self.tiles))
            labels = [labels[row] for row in _rows_in(self.tiles, grid, labels)]
        labels, under, _, _ = agreed_nuclei(self.detector, self.cached_slide, labels)
        yield self._labelled(under, labels)

        outline_at = drawn_outline_at(labels)
        classified = classified_tiles(
            self.detector, self.model, self.cached_slide, tiles, self.progress
        )
        for tile, findings, calls in classified:
            found, surfaces[tile] = findings
            if labels:
                was_clicked = holds_any(found, under.xy)
                was_redrawn = outline_at(found.xy) >= 0
                rest = np.where(was_clicked | was_redrawn, BACKGROUND, calls.channel)
                calls = calls._replace(channel=rest)
            part = self._counted(found, calls, labelled=False)
            yield part._replace(nuclei=self._outlined(part.nuclei, part.nuclei.channel))
        self.tissue = TissueMap(grid, surfaces, self.cached_slide.insisted)

    @cached_property
    def _classes(self) -> tuple[NucleusClass, ...]:
        return tuple(with_classes(self.model.classes, (label.name for label in self.labels)))

    def _labelled(self, under: Candidates, labels: Sequence[Label]) -> _Part:
        channels = channel_by_key(self._classes)
        named = np.array([channels[class_key(label.name)] for label in labels], np.uint8)
        shown = _with_drawn_outlines(self._outlined(under, named), labels)
        return self._counted(shown, Calls(named, np.ones(len(named), np.float32)), labelled=True)

    def _counted(self, found: Candidates, calls: Calls, labelled: bool) -> _Part:
        by_people, mpp = np.full(len(found), labelled), self.cached_slide.slide.mpp
        nuclei = Nuclei(found.xy, found.radii, *calls, by_people, (*RESERVED, *self._classes), mpp)
        counts = (calls.channel != BACKGROUND) & is_counted(self.regions, found.xy)
        return _Part(nuclei[counts], found, counts)

    def _outlined[Table: (Candidates, Nuclei)](
        self, nuclei: Table, channel: NDArray[np.uint8]
    ) -> Table:
        if not self.redraw:
            return nuclei
        radii = class_outlines(self.model, self.cached_slide.slide, nuclei, channel)
        changes: Any = {"radii": radii}
        return replace(nuclei, **changes)


def stream_nuclei(
    detector: Detector,
    model: Model,
    cached_slide: CachedSlide,
    *,
    regions: Sequence[Region] = (),
    labels: Sequence[Label] = (),
    tiles: Sequence[Tile] | None = None,
    redraw: bool = True,
    progress: Progress = silent,
) -> NucleusStream:
    """Nothing is read until the stream is.

    `tiles` limits the nuclei, labels and tissue to those tiles. Without `redraw`, classes' own
    mask heads are not run: counts are the same, and cached tiles need no pixels.
    """
    return NucleusStream(detector, model, cached_slide, regions, labels, tiles, redraw, progress)


def tissue_so_far(detector: Detector, cached_slide: CachedSlide) -> TissueMap:
    """Of the tiles that are in the cache. It reads no pixels."""
    surfaces = detector.cached_surfaces(cached_slide)
    return TissueMap(detector.grid(cached_slide.slide), surfaces, cached_slide.insisted)


def _rows_in(tiles: Sequence[Tile], grid: Grid, labels: Sequence[Label]) -> list[int]:
    members = grid.tiles_at(positions(grid.slide, labels))
    return sorted(row for tile in set(tiles) for row in members.get(tile, ()))


def _with_drawn_outlines(under: Candidates, labels: Sequence[Label]) -> Candidates:
    """The nucleus under each label, with the label's own outline where it has one."""
    xy, radii = under.xy.copy(), under.radii.copy()
    for row, label in enumerate(labels):
        if label.outline:
            xy[row] = label.x, label.y
            radii[row] = rays_of(label.outline, (label.x, label.y))
    return replace(under, xy=xy, radii=radii)
