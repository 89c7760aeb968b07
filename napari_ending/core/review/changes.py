"""What two models say about the same nuclei.

A change is not an error. Only a person's labels can say whether it is forgetting, and
`scores.py` does that.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum

import numpy as np
from numpy.typing import NDArray

from napari_ending.core.images.slide import Slide
from napari_ending.core.images.surface import Surface
from napari_ending.core.images.tiling import Tile
from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.inference.class_outlines import class_outlines
from napari_ending.core.inference.detector import Detector
from napari_ending.core.inference.tile_calls import classified_tiles, classify_tile
from napari_ending.core.model.heads import Calls
from napari_ending.core.model.model import Model
from napari_ending.core.nuclei.candidates import Candidates
from napari_ending.core.nuclei.channels import BACKGROUND, FIRST_CLASS
from napari_ending.core.nuclei.class_tree import tree_of
from napari_ending.core.nuclei.classes import ABSENT, NucleusClass, channel_by_key, class_key
from napari_ending.core.nuclei.matching import Outlined, Outlines, pair_up
from napari_ending.core.nuclei.outlines import Floats
from napari_ending.core.runtime.columns import Columns
from napari_ending.core.runtime.errors import EndingError
from napari_ending.core.runtime.progress import Progress, silent


class Kind(Enum):
    """What a change of call means."""

    SAME = "Unchanged"
    REFINED = "Divided into subtypes"
    TAKEN = "Taken by a new class"
    MOVED = "Moved to an old class"
    GAINED = "Newly found"
    LOST = "No longer found"


@dataclass(frozen=True)
class Changes(Columns):
    """Candidates, with their channel in a `Comparison` under each model."""

    xy: Floats
    radii: Floats
    before: NDArray[np.uint8]
    after: NDArray[np.uint8]
    earlier_xy: Floats
    earlier_radii: Floats
    """The earlier model's outline, which a deep step or taught outlines may have changed."""
    confidence: NDArray[np.float32]
    earlier_confidence: NDArray[np.float32]
    """NaN where that model's network did not find the nucleus."""

    @classmethod
    def none(cls) -> Changes:
        found, calls, confidence = Candidates.none(0), np.empty(0, np.uint8), np.empty(0, "f4")
        return cls.between(found, Calls(calls, confidence), found, Calls(calls, confidence))

    @classmethod
    def between(cls, old: Outlined, was: Calls, new: Outlined, now: Calls) -> Changes:
        return cls(
            xy=new.xy,
            radii=new.radii,
            before=was.channel,
            after=now.channel,
            earlier_xy=old.xy,
            earlier_radii=old.radii,
            confidence=now.confidence,
            earlier_confidence=was.confidence,
        )

    def calls(self, before: bool) -> Calls:
        if before:
            return Calls(self.before, self.earlier_confidence)
        return Calls(self.after, self.confidence)

    def centres(self, before: bool) -> Floats:
        return self.earlier_xy if before else self.xy

    def rays(self, before: bool) -> Floats:
        return self.earlier_radii if before else self.radii


class Comparison:
    """Two models on one list of channels: the later model's, then those it lacks."""

    def __init__(self, before: Model, after: Model, still_new: Collection[str] = ()) -> None:
        """`still_new` names classes that count as new even if the earlier model has them."""
        if before.network.config.mpp != after.network.config.mpp:
            raise EndingError("Models that work at different pixel sizes cannot be compared.")
        self.before, self.after = before, after
        channels = list(after.channels)
        lookup = []
        for old in before.channels:
            key = _later_key(old.name, before, after)
            if key not in channel_by_key(channels[FIRST_CLASS:]):
                channels.append(old)
                key = class_key(old.name)
            lookup.append(channel_by_key(channels[FIRST_CLASS:])[key])
        self.channels: tuple[NucleusClass, ...] = tuple(channels)
        self.tree = tree_of(self.channels)
        self.from_before = np.array(lookup, np.uint8)
        self.is_added = ~np.isin(np.arange(len(channels)), lookup)
        """For each channel, whether the earlier model lacks it."""
        self.is_new = self.is_added | [channel.name in still_new for channel in channels]

    def name(self, channel: int) -> str:
        return ABSENT if channel == BACKGROUND else self.channels[channel].name

    def kind(self, before: int, after: int) -> Kind:
        if before == after:
            return Kind.SAME
        if BACKGROUND in (before, after):
            return Kind.GAINED if before == BACKGROUND else Kind.LOST
        if self.tree.kind_of[after, before] or self.tree.kind_of[before, after]:
            return Kind.REFINED
        return Kind.TAKEN if self.is_new[after] else Kind.MOVED

    def detect(
        self,
        detector: Detector,
        cached_slide: CachedSlide,
        tiles: Sequence[Tile] | None = None,
        progress: Progress = silent,
        to_show: bool = False,
    ) -> Iterator[tuple[Tile, Changes]]:
        """`detector` runs the later model's network.

        Only nuclei that are `to_show` are redrawn by their class's mask head, which reads pixels.
        """
        for tile, _, changes in self.examine(detector, cached_slide, tiles, progress, to_show):
            yield tile, changes

    def examine(
        self,
        detector: Detector,
        cached_slide: CachedSlide,
        tiles: Sequence[Tile] | None = None,
        progress: Progress = silent,
        to_show: bool = False,
    ) -> Iterator[tuple[Tile, Surface, Changes]]:
        """As `detect`, with each tile's surface too."""
        slide = cached_slide.slide if to_show else None
        classified = classified_tiles(detector, self.after, cached_slide, tiles, progress)
        with detector.sibling(self.before.network) as earlier:
            for tile, (new, surface), now in classified:
                old = new if earlier is detector else next(earlier.detect(cached_slide, [tile]))[1]
                was = classify_tile(self.before, cached_slide, old)
                yield tile, surface, self._compare(old, was, new, now, slide)

    def _compare(
        self, old: Candidates, was: Calls, new: Candidates, now: Calls, slide: Slide | None
    ) -> Changes:
        earlier, later = Outlines(old.xy, old.radii), Outlines(new.xy, new.radii)
        if slide:
            earlier = Outlines(old.xy, class_outlines(self.before, slide, old, was.channel))
            later = Outlines(new.xy, class_outlines(self.after, slide, new, now.channel))
        was = was._replace(channel=self.from_before[was.channel])
        if old is new:
            return Changes.between(earlier, was, later, now)

        # Each model's nuclei, as if the other had none, until they are paired.
        was_nucleus, is_nucleus = was.channel != BACKGROUND, now.channel != BACKGROUND
        lost = Changes.between(earlier, was, earlier, _not_found(len(old)))[was_nucleus]
        found = Changes.between(later, _not_found(len(new)), later, now)[is_nucleus]
        in_old, in_new = pair_up(old[was_nucleus], new[is_nucleus])
        for column in ("before", "earlier_xy", "earlier_radii", "earlier_confidence"):
            getattr(found, column)[in_new] = getattr(lost, column)[in_old]
        return Changes.joined([found, lost[np.setdiff1d(np.arange(len(lost)), in_old)]])


def _not_found(count: int) -> Calls:
    return Calls(np.full(count, BACKGROUND, np.uint8), np.full(count, np.nan, np.float32))


def _later_key(name: str, before: Model, after: Model) -> str:
    """A class's name in `after`, through the renames and merges since the two models parted."""
    if class_key(name) not in channel_by_key(after.classes):
        for step in after.lineage:
            if step not in before.lineage:
                name = step.renamed.get(name, name)
    return class_key(name)
