"""Running the frozen network over a slide: pixels in, candidate nuclei out."""

import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from napari_ending.core.images.level import Pixels
from napari_ending.core.images.slide import Box, Slide
from napari_ending.core.images.tiling import Grid, Tile
from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.network.folding import folded, folded_for_cpu
from napari_ending.core.network.network import Network
from napari_ending.core.network.prototypes import Described, describe
from napari_ending.core.nuclei import outlines
from napari_ending.core.nuclei.candidates import Candidates
from napari_ending.core.runtime.devices import Device, choose_device
from napari_ending.core.runtime.progress import Progress, silent, track
from napari_ending.core.runtime.threads import in_parallel

_GPU_BATCH = 8


class _Piece(NamedTuple):
    """The pixels of one tile with its margin."""

    rgb: Pixels
    """Empty for glass."""
    window: Box
    own: Box | None
    """The part of `rgb` whose nuclei are wanted. The rest is context."""


@contextmanager
def detecting(network: Network, device: str | Device = "auto") -> Iterator["Detector"]:
    """A detector that holds GPU memory only until the block ends."""
    detector = Detector(network, choose_device(device))
    with detector.device.in_use():
        try:
            yield detector
        finally:
            detector.unload()


class Detector:
    """Finds candidates with one network on one device, reading and filling slides' caches."""

    def __init__(self, network: Network, device: Device) -> None:
        self.network, self.device = network, device
        self._on_gpu: Network | None = None

    def grid(self, slide: Slide) -> Grid:
        return Grid(slide, self.network.config.mpp)

    def sibling(self, network: Network) -> AbstractContextManager["Detector"]:
        """A detector for `network` on the same device: this one, if the network is the same."""
        same = network.fingerprint == self.network.fingerprint
        return nullcontext(self) if same else detecting(network, self.device)

    def is_cached(self, cached_slide: CachedSlide, tile: Tile) -> bool:
        return self._key(*tile) in cached_slide.cache

    def cached_tiles(self, cached_slide: CachedSlide) -> list[Tile]:
        return [t for t in self.grid(cached_slide.slide).tiles() if self.is_cached(cached_slide, t)]

    def detect(
        self,
        cached_slide: CachedSlide,
        tiles: Sequence[Tile] | None = None,
        progress: Progress = silent,
    ) -> Iterator[tuple[Tile, Candidates]]:
        """Each of `tiles` (by default, all) in order, from the cache where it is there."""
        grid = self.grid(cached_slide.slide)
        tiles = grid.tiles() if tiles is None else tiles
        missing = dict.fromkeys(tile for tile in tiles if not self.is_cached(cached_slide, tile))
        fresh = self._compute(grid, list(missing))
        for tile in track(tiles, f"Finding nuclei in {cached_slide.slide.name}", progress):
            found = None if tile in missing else cached_slide.cache.get(self._key(*tile))
            if found is None:
                # A tile that was in the cache a moment ago may have been evicted or damaged.
                found = next(fresh if tile in missing else self._compute(grid, [tile]))
                if cached_slide.keeps:
                    cached_slide.cache[self._key(*tile)] = found
            yield tile, found

    def at(self, slide: Slide, window: Box, clicks: outlines.Floats) -> Candidates:
        """A candidate at each click, whether or not the decoder sees a nucleus there."""
        grid = self.grid(slide)
        local = torch.tensor(clicks / grid.shrink - window[:2], dtype=torch.float32)
        piece = _Piece(slide.read(window, grid.shrink), window, own=None)
        return self.device.attempt(lambda _: self._run(grid, [piece], local))[0]

    def unload(self) -> None:
        self._on_gpu = None

    def _key(self, row: int, column: int) -> str:
        return f"{self.network.fingerprint[:12]}_{row}_{column}"

    def _compute(self, grid: Grid, tiles: list[Tile]) -> Iterator[Candidates]:
        boxes = [grid.box(tile) for tile in tiles]
        if self.device.torch.type == "cpu":
            yield from in_parallel(lambda b: self._run_all(grid, [_read(grid, b)])[0], boxes)
            return
        groups = [boxes[start : start + _GPU_BATCH] for start in range(0, len(boxes), _GPU_BATCH)]
        with ThreadPoolExecutor(_GPU_BATCH) as readers:  # Each group is read as the last one runs.
            reads = (readers.map(partial(_read, grid), group) for group in groups)
            upcoming = next(reads, iter([]))
            for _ in groups:
                pieces, upcoming = list(upcoming), next(reads, iter([]))
                yield from self._run_all(grid, pieces)

    def _run_all(self, grid: Grid, pieces: list[_Piece]) -> list[Candidates]:
        found: list[Candidates] = []
        for shape, group in itertools.groupby(pieces, lambda piece: piece.rgb.shape):
            alike = list(group)
            while all(shape) and alike:
                done = self.device.attempt(lambda n, a=alike: self._run(grid, a[:n]), len(alike))  # type: ignore[misc]
                found, alike = found + done, alike[len(done) :]
            found += [Candidates.none(self.network.width)] * len(alike)
        return found

    @torch.inference_mode()
    def _run(
        self, grid: Grid, pieces: list[_Piece], clicks: Tensor | None = None
    ) -> list[Candidates]:
        device = self.device.torch
        if device.type == "cpu":
            self.unload()
        elif self._on_gpu is None:
            self._on_gpu = folded(self.network, device)
        rgb = torch.from_numpy(np.stack([piece.rgb for piece in pieces])).to(device)
        network = self._on_gpu or folded_for_cpu(self.network, self.device.has_bfloat16)
        boxes = [piece.own for piece in pieces]
        described = describe(network, rgb.permute(0, 3, 1, 2), boxes, clicks)
        return [_place(one, grid, p.window) for one, p in zip(described, pieces, strict=True)]


def _read(grid: Grid, box: Box) -> _Piece:
    rgb = grid.read(window := grid.window(box))
    return _Piece(
        np.empty(0, np.uint8) if rgb is None else rgb,
        window,
        Box(*np.subtract(box, window[:2] * 2).tolist()),
    )


def _place(described: Described, grid: Grid, window: Box) -> Candidates:
    """From a window's pixels to the slide's."""
    xy, radii, prototypes, context = (tensor.numpy() for tensor in described)
    xy = ((xy + np.array(window[:2])) * grid.shrink).clip(0, np.array(grid.slide.size) - 0.01)
    return Candidates(xy, (radii * grid.shrink).astype(np.float16), prototypes, context)
