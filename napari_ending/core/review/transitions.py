"""The from/to table of a comparison, with a fair sample of the nuclei in each cell."""

from bisect import insort
from collections.abc import Sequence
from copy import copy
from typing import NamedTuple

import numpy as np

from napari_ending.core.images.quality.screening import may_be_unusable
from napari_ending.core.images.slide import Slide
from napari_ending.core.images.tissue import TissueMap
from napari_ending.core.images.verdict import Verdict
from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.inference.detector import Detector
from napari_ending.core.nuclei.channels import BACKGROUND, FIRST_CLASS, UNSEEN
from napari_ending.core.review.changes import Changes, Comparison, Kind
from napari_ending.core.review.crops import Spot
from napari_ending.core.runtime.plurals import counted
from napari_ending.core.runtime.progress import Progress, part, silent

SAMPLE_SIZE = 100


class SampledNucleus(NamedTuple):
    """A nucleus kept as an example of its cell."""

    rank: float
    """Uniformly random, so the nuclei of lowest rank in any set are a fair sample of it."""
    spot: Spot


class Transitions:
    """How many nuclei went from each class to each other, gathered tile by tile."""

    def __init__(self, comparison: Comparison) -> None:
        self.comparison = comparison
        self.counts = np.zeros((len(comparison.channels),) * 2, np.int64)
        """[before, after]. Candidates that both models reject are not counted."""
        self.pixel_sizes: dict[Slide, float] = {}
        """Of each image that was counted."""
        self.unusable: dict[Slide, Verdict] = {}
        """The images that were left out."""
        self.tiles_counted = self.tiles_in_all = 0
        self._samples: dict[tuple[int, int], list[SampledNucleus]] = {}
        self._rank_to_beat = np.ones(self.counts.shape)
        """For each cell, the highest rank in its sample. A lower one takes its place."""
        self._rank_to_beat[BACKGROUND, BACKGROUND] = 0
        self._random = np.random.default_rng(0)

    @property
    def coverage(self) -> str:
        """What was not counted, in a sentence or two. Empty if everything was."""
        sentences = []
        if self.tiles_counted < self.tiles_in_all:
            sentences.append(
                f"This covers only the {self.tiles_counted:,} of {self.tiles_in_all:,} squares of "
                "0.5 mm in which nuclei have been sought."
            )
        if self.unusable:
            sentences.append(f"This leaves out {counted(len(self.unusable), 'unusable image')}.")
        return " ".join(sentences)

    def copy(self) -> Transitions:
        """One that can be added to, and then dropped."""
        twin = copy(self)
        twin.counts, twin._rank_to_beat = self.counts.copy(), self._rank_to_beat.copy()
        twin.pixel_sizes = dict(self.pixel_sizes)
        twin._samples = {cell: list(kept) for cell, kept in self._samples.items()}
        return twin

    def add(self, cached_slide: CachedSlide, changes: Changes) -> None:
        self.pixel_sizes[cached_slide.slide] = cached_slide.slide.mpp
        self.tiles_counted += 1
        side = len(self.counts)
        cells = changes.before.astype(int) * side + changes.after
        ranks = self._random.random(len(changes))
        self.counts += np.bincount(cells, minlength=side**2).reshape(side, side)
        self.counts[BACKGROUND, BACKGROUND] = 0
        drawn = np.flatnonzero(ranks < self._rank_to_beat.take(cells))
        for cell in set(cells[drawn].tolist()):
            before, after = divmod(cell, side)
            kept, own = self._samples.setdefault((before, after), []), drawn[cells[drawn] == cell]
            for i in own[ranks[own].argsort()[:SAMPLE_SIZE]]:
                spot = Spot(cached_slide, changes.xy[i].copy(), changes.radii[i].copy())
                insort(kept, SampledNucleus(ranks[i], spot), key=lambda sampled: sampled.rank)
            del kept[SAMPLE_SIZE:]
            if len(kept) == SAMPLE_SIZE:
                self._rank_to_beat[before, after] = kept[-1].rank

    def examples(self, before: int, after: int) -> list[Spot]:
        return [sampled.spot for sampled in self._samples.get((before, after), [])]

    def totals(self) -> dict[Kind, int]:
        totals = dict.fromkeys(Kind, 0)
        for (before, after), count in np.ndenumerate(self.counts):
            totals[self.comparison.kind(before, after)] += int(count)
        return totals

    def axes(self) -> tuple[list[int], list[int]]:
        """The channels that have nuclei before, and after: classes first."""
        order = [*self.comparison.tree.in_order()[FIRST_CLASS:], UNSEEN, BACKGROUND]
        rows, columns = self.counts.sum(1), self.counts.sum(0)
        return [c for c in order if rows[c]], [c for c in order if columns[c]]

    def cells(self) -> list[tuple[int, int]]:
        """Each (before, after) that has nuclei: the changes first, and the largest first."""
        cells = [(before, after) for before, after in np.argwhere(self.counts).tolist()]
        return sorted(cells, key=lambda cell: (cell[0] == cell[1], -self.counts[cell]))

    def by_name(self) -> dict[str, dict[str, int]]:
        name, (rows, columns) = self.comparison.name, self.axes()
        return {name(b): {name(a): int(self.counts[b, a]) for a in columns} for b in rows}


def count_transitions(
    detector: Detector,
    comparison: Comparison,
    cached_slides: Sequence[CachedSlide],
    *,
    cached_only: bool = False,
    include_unusable: bool = False,
    progress: Progress = silent,
) -> Transitions:
    transitions = Transitions(comparison)
    for index, cached_slide in enumerate(cached_slides):
        tiles = detector.cached_tiles(cached_slide) if cached_only else None
        grid, share = detector.grid(cached_slide.slide), part(progress, index, len(cached_slides))
        # An image's verdict is known only when all of it has been read.
        extended, surfaces = transitions.copy(), {}
        extended.tiles_in_all += grid.count()
        for tile, surface, changes in comparison.examine(detector, cached_slide, tiles, share):
            surfaces[tile] = surface
            extended.add(cached_slide, changes)
        is_wanted = include_unusable or cached_slide.insisted
        is_suspect = not is_wanted and surfaces and may_be_unusable(grid, surfaces.values())
        if is_suspect and (verdict := TissueMap(grid, surfaces).verdict).is_unusable:
            transitions.unusable[cached_slide.slide] = verdict
        else:
            transitions = extended
    return transitions


def nuclei_in_cell(
    detector: Detector,
    comparison: Comparison,
    cached_slide: CachedSlide,
    cell: tuple[int, int],
    progress: Progress = silent,
) -> Changes:
    """All that went from one channel to another, in the tiles that have been read."""
    before, after = cell
    tiles = comparison.detect(detector, cached_slide, detector.cached_tiles(cached_slide), progress)
    parts = [found[(found.before == before) & (found.after == after)] for _, found in tiles]
    return Changes.joined([Changes.none(), *parts])
