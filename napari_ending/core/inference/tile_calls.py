"""Classifying a tile once under each model, however many readers want its calls.

After a step, the overlay, the table of changes and the counts all read the same slide at once, and
the earlier model has been over it already.
"""

import threading
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from torch import Tensor

from napari_ending.core.images.tiling import Tile
from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.inference.detector import Detector
from napari_ending.core.inference.pieces import Findings
from napari_ending.core.model.heads import Calls, Heads
from napari_ending.core.model.model import Model
from napari_ending.core.nuclei.candidates import Candidates
from napari_ending.core.runtime.progress import Progress, silent
from napari_ending.core.runtime.threads import in_parallel

_MOST_TILES = 8192
"""A whole slide's under two models. Dense tissue takes 7 kB for each."""


@dataclass
class _Entry:
    lock: threading.Lock = field(default_factory=threading.Lock)
    calls: Calls | None = None


def classified_tiles(
    detector: Detector,
    model: Model,
    cached_slide: CachedSlide,
    tiles: Sequence[Tile] | None = None,
    progress: Progress = silent,
) -> Iterator[tuple[Tile, Findings, Calls]]:
    """As `Detector.examine`, with calls. If no network needs the cores, tiles share them."""

    def classify(examined: tuple[Tile, Findings]) -> tuple[Tile, Findings, Calls]:
        tile, findings = examined
        return tile, findings, classify_tile(model, cached_slide, findings.candidates)

    tiles = detector.grid(cached_slide.slide).tiles() if tiles is None else tiles
    is_cached = all(detector.is_cached(cached_slide, tile) for tile in tiles)
    cores_are_free = is_cached and not model.class_masks
    run = in_parallel if cores_are_free and len(tiles) > 1 else map
    yield from run(classify, detector.examine(cached_slide, tiles, progress))


def classify_tile(model: Model, cached_slide: CachedSlide, found: Candidates) -> Calls:
    """The calls of `found`, a tile's candidates under the model's network."""
    if not cached_slide.keeps:
        return model.heads.classify(found)
    # Flaws, the scale and the device all change a tile's candidates, so they are known by content.
    content = hash((found.xy.tobytes(), found.prototypes[:, 0].tobytes()))
    tile = cached_slide.slide.key, content
    entry = _entry(model.id, tile)
    with entry.lock:
        if entry.calls is None:
            entry.calls = model.heads.classify(found, _look_lengths(model.heads, tile, found))
        return Calls(entry.calls.channel.copy(), entry.calls.confidence.copy())


def _look_lengths(heads: Heads, tile: Hashable, found: Candidates) -> Tensor | None:
    """They outlast a quick step, so they are kept apart from any one model's calls."""
    if not heads.look_lengths:
        return None
    kept = _lengths(heads.look_lengths.key, tile)
    if not kept:
        kept.append(heads.look_lengths(found))
    return kept[0]


@lru_cache(_MOST_TILES)
def _entry(model_id: str, tile: Hashable) -> _Entry:
    return _Entry()


@lru_cache(_MOST_TILES // 2)
def _lengths(key: str, tile: Hashable) -> list[Tensor]:
    return []
