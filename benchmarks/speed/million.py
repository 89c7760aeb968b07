"""A million cached nuclei: comparing two models, exporting and reporting, beside one read.

The slide's tissue repeats every two tiles, so the cache is filled by running four and copying them.
"""

import os
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.mosaics import mosaic
from benchmarks.speed.clock import seconds
from napari_ending import load_model
from napari_ending.core.exchange.export import export, result_paths
from napari_ending.core.images.opening import open_slide
from napari_ending.core.images.tiling import TILE_PX, Tile
from napari_ending.core.labels import Label
from napari_ending.core.learning.evidence import Lesson, gather
from napari_ending.core.learning.quick_step import quick_step
from napari_ending.core.prediction import stream_nuclei
from napari_ending.core.project.cache import PrototypeCache
from napari_ending.core.review.assessment import assess
from napari_ending.core.review.changes import Comparison
from napari_ending.core.review.report import write_report
from napari_ending.core.review.transitions import count_transitions
from napari_ending.core.scanner import Specimen, scanning

SIDE = 28 * TILE_PX


def fill_cache(model, specimen, span):
    """Fills the rows and columns in `span`, and returns 20 labels on nuclei that look alike."""
    first = span[len(span) // 2] // 2 * 2
    with scanning(model.network) as scanner:
        tiles = [Tile(first + row, first + column) for row, column in np.ndindex(2, 2)]
        sources = dict(scanner.scan(specimen, tiles))
        for row in span:
            for column in span:
                source = Tile(first + row % 2, first + column % 2)
                xy = sources[source].xy + np.subtract((column, row), source[::-1]) * TILE_PX
                specimen.cache[scanner._key(row, column)] = replace(sources[source], xy=xy)
    found = sources[tiles[0]]
    vectors = found.prototypes.astype(np.float32)
    typical = vectors[model.heads.classify(found.prototypes).confidence.argmax()]
    return [Label(*xy, "new") for xy in found.xy[np.argsort(-vectors @ typical)[:40:2]].tolist()]


def measure():
    before, slide = load_model(), open_slide(mosaic(SIDE))
    with tempfile.TemporaryDirectory() as name, scanning(before.network) as scanner:
        folder = Path(name)

        def from_disk(work):
            for path in (folder / "cache").glob("*/*"):
                with path.open("rb") as file:
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            return seconds(work)

        def read():
            return sum(len(found) for _, found in scanner.scan(specimen()))

        def specimen():
            """With nothing held in memory, though the system may hold the files."""
            return Specimen(slide, PrototypeCache(folder / "cache").of("slide"))

        def compare():
            return count_transitions(scanner, comparison, [specimen()])

        def report():
            write_report(folder, compare(), assess(scanner, comparison, lessons))

        def write():
            paths = result_paths(folder, "slide", slide, [])
            export(stream_nuclei(scanner, comparison.after, specimen()), paths, slide, "model")

        lessons = [Lesson(specimen(), fill_cache(before, specimen(), range(SIDE // TILE_PX)))]
        comparison = Comparison(before, quick_step(before, gather(scanner, lessons)))
        return {
            "nuclei": int(compare().counts.sum()),
            "files in memory": {"read": seconds(read, 3), "compare": seconds(compare, 3)},
            "files on disk": {"read": from_disk(read), "compare": from_disk(compare)},
            "report": seconds(report),
            "export": seconds(write),
        }
