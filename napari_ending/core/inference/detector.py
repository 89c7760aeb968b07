"""Running the frozen network over a slide: pixels in, candidate nuclei out."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial

import numpy as np
import torch
from torch import Tensor

from napari_ending.core.images.slide import Box, Slide
from napari_ending.core.images.surface import Surface
from napari_ending.core.images.tiling import Grid, Tile
from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.inference.device_choice import choose_device
from napari_ending.core.inference.pieces import Findings, Piece, in_batches, read_piece
from napari_ending.core.network.folding import folded, folded_for_cpu
from napari_ending.core.network.mask_head import SHARPNESS
from napari_ending.core.network.network import Network
from napari_ending.core.network.prototypes import describe
from napari_ending.core.nuclei import outlines
from napari_ending.core.nuclei.candidates import Candidates
from napari_ending.core.runtime.devices import Device, on_lasting_thread, upload
from napari_ending.core.runtime.progress import Progress, silent, track
from napari_ending.core.runtime.threads import ahead, in_parallel


@contextmanager
def detecting(network: Network, device: str | Device = "auto") -> Iterator[Detector]:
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
        return Grid(slide, self.network.config.mpp, SHARPNESS if self.network.mask_head else 1)

    def sibling(self, network: Network) -> AbstractContextManager[Detector]:
        """A detector for `network` on the same device: this one, if the network is the same."""
        same = network.fingerprint == self.network.fingerprint
        return nullcontext(self) if same else detecting(network, self.device)

    def is_cached(self, cached_slide: CachedSlide, tile: Tile) -> bool:
        return all(key in cached_slide.cache for key in self._keys(tile))

    def cached_tiles(self, cached_slide: CachedSlide) -> list[Tile]:
        return [t for t in self.grid(cached_slide.slide).tiles() if self.is_cached(cached_slide, t)]

    def cached_surfaces(self, cached_slide: CachedSlide) -> dict[Tile, Surface]:
        """Quick even for a whole slide, since no candidates are loaded."""
        cache = cached_slide.cache
        stored = {tile: cache.get(self._keys(tile)[1]) for tile in self.cached_tiles(cached_slide)}
        return {tile: Surface(**arrays) for tile, arrays in stored.items() if arrays}

    def detect(
        self,
        cached_slide: CachedSlide,
        tiles: Sequence[Tile] | None = None,
        progress: Progress = silent,
    ) -> Iterator[tuple[Tile, Candidates]]:
        """Each of `tiles` (by default, all) in order, from the cache where it is there.

        Candidates in blur, ink, dust or damage are left out here, so that every caller agrees.
        """
        for tile, findings in self.examine(cached_slide, tiles, progress):
            yield tile, findings.candidates

    def examine(
        self,
        cached_slide: CachedSlide,
        tiles: Sequence[Tile] | None = None,
        progress: Progress = silent,
    ) -> Iterator[tuple[Tile, Findings]]:
        """As `detect`, with each tile's surface too."""
        grid = self.grid(cached_slide.slide)
        tiles = grid.tiles() if tiles is None else tiles
        missing = dict.fromkeys(tile for tile in tiles if not self.is_cached(cached_slide, tile))
        fresh = self._compute(grid, list(missing))
        for tile in track(tiles, f"Finding nuclei in {cached_slide.slide.name}", progress):
            found = None if tile in missing else self._recall(cached_slide, tile)
            if found is None:
                # A tile that was in the cache a moment ago may have been evicted or damaged.
                found = next(fresh if tile in missing else self._compute(grid, [tile]))
                if cached_slide.keeps:
                    self.remember(cached_slide, tile, found)
            yield tile, found.without_flaws(grid, tile, cached_slide.insisted)

    def at(self, slide: Slide, window: Box, clicks: outlines.Floats) -> Candidates:
        """A candidate at each click, whether or not the decoder sees a nucleus there."""
        grid = self.grid(slide)
        local = torch.tensor(clicks / grid.shrink - window[:2], dtype=torch.float32)
        piece = Piece(grid, window, *grid.read(window), None, Surface.glass(window))
        return self.device.attempt(partial(self._run_batch, [piece], local))[0]

    def pipeline[T, R](
        self, read: Callable[[T], tuple[R, list[Piece]]], items: Iterable[T], readers: int = 8
    ) -> Iterator[tuple[R, list[Findings]]]:
        """Keeps a GPU fed. For each item in order: what `read` gave, and its pieces' findings.

        Some threads read, another runs the network, and the caller is free to write. The pieces
        of neighbouring items share batches.
        """

        def run(batch: list[tuple[R, list[Piece]]]) -> list[tuple[R, list[Findings]]]:
            every = [piece for _, pieces in batch for piece in pieces]
            found = iter(on_lasting_thread(partial(self._run, every)))
            return [(about, [next(found) for _ in pieces]) for about, pieces in batch]

        for finished in ahead(run, in_batches(ahead(read, items, readers)), threads=1):
            yield from finished

    def remember(self, cached_slide: CachedSlide, tile: Tile, found: Findings) -> None:
        for key, part in zip(self._keys(tile), found, strict=True):
            cached_slide.cache[key] = vars(part)

    def unload(self) -> None:
        self._on_gpu = None

    def _keys(self, tile: Tile) -> tuple[str, str]:
        key = f"{self.network.fingerprint[:12]}_{tile.row}_{tile.column}"
        return key, f"{key}_surface"

    def _recall(self, cached_slide: CachedSlide, tile: Tile) -> Findings | None:
        candidates, surface = map(cached_slide.cache.get, self._keys(tile))
        if not candidates or not surface:
            return None
        return Findings(Candidates(**candidates), Surface(**surface))

    def _compute(self, grid: Grid, tiles: list[Tile]) -> Iterator[Findings]:
        if not self.device.is_gpu:
            return in_parallel(lambda tile: self._run([read_piece(grid, tile)])[0], tiles)
        finished = self.pipeline(lambda tile: (tile, [read_piece(grid, tile)]), tiles)
        return (found for _, (found,) in finished)

    def _run(self, pieces: list[Piece]) -> list[Findings]:
        """Only crops of one shape share a batch: padding would change what is seen at an edge."""
        crops = [(owner, crop) for owner, piece in enumerate(pieces) for crop in piece.crops()]
        found, by_shape = {}, defaultdict(list)
        for index, (_, crop) in enumerate(crops):
            by_shape[crop.rgb.shape].append(index)
        for shape, waiting in by_shape.items():
            while waiting:
                work = partial(self._run_batch, [crops[index][1] for index in waiting], None)
                for candidates in self.device.attempt(work, len(waiting), kind=shape):
                    found[waiting.pop(0)] = candidates
        parts = [[Candidates.none(self.network.width)] for _ in pieces]
        for index, (owner, _) in enumerate(crops):
            parts[owner].append(found[index])
        return [
            Findings(Candidates.joined(own), p.surface)
            for p, own in zip(pieces, parts, strict=True)
        ]

    @torch.inference_mode()
    def _run_batch(self, pieces: list[Piece], clicks: Tensor | None, size: int) -> list[Candidates]:
        """The first `size` pieces. The CPU gains nothing from a batch, so it takes one."""
        pieces = pieces[: size if self.device.is_gpu else 1]
        rgb = upload(np.stack([piece.rgb for piece in pieces]), self.device.torch)
        boxes = [piece.own for piece in pieces if piece.own]
        blocks = [piece.sharp for piece in pieces]
        described = describe(self._folded(), rgb.permute(0, 3, 1, 2), blocks, boxes, clicks)
        return [piece.place(one) for piece, one in zip(pieces, described, strict=True)]

    def _folded(self) -> Network:
        device = self.device
        if not device.is_gpu:
            self.unload()
            return folded_for_cpu(self.network, device.inference_dtype)
        if self._on_gpu is None:
            self._on_gpu = folded(self.network, device.torch, device.inference_dtype)
        return self._on_gpu
