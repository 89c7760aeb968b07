"""A million cached nuclei: recolouring, comparing, exporting and reporting, beside one read.

The slide's tissue repeats every two tiles, so the cache is filled by running four and copying them.
"""

import os
import tempfile
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.mosaics import mosaic
from benchmarks.speed.clock import seconds
from napari_ending import load_model
from napari_ending.core.exchange.labelled_images import LabelledImage
from napari_ending.core.exchange.result_files import result_paths, write_result_files
from napari_ending.core.images.opening import open_slide
from napari_ending.core.images.tiling import TILE_PX, Tile
from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.inference.detector import detecting
from napari_ending.core.inference.pieces import Findings
from napari_ending.core.inference.prediction import stream_nuclei
from napari_ending.core.learning.quick.label_features import describe_labels
from napari_ending.core.learning.quick.step import quick_step
from napari_ending.core.nuclei.labels import Label
from napari_ending.core.project.cache import PrototypeCache
from napari_ending.core.review.assessment import assess
from napari_ending.core.review.changes import Comparison
from napari_ending.core.review.report import write_report
from napari_ending.core.review.transitions import count_transitions

SIDE = 28 * TILE_PX


def fill_cache(model, cached_slide, span):
    """Fills the rows and columns in `span`, and returns 20 labels on nuclei that look alike."""
    first = span[len(span) // 2] // 2 * 2
    with detecting(model.network) as detector:
        tiles = [Tile(first + row, first + column) for row, column in np.ndindex(2, 2)]
        sources = dict(detector.examine(cached_slide, tiles))
        for row in span:
            for column in span:
                source = Tile(first + row % 2, first + column % 2)
                found, surface = sources[source]
                xy = found.xy + np.subtract((column, row), source[::-1]) * TILE_PX
                moved = Findings(replace(found, xy=xy), surface)
                detector.remember(cached_slide, Tile(row, column), moved)
    found = sources[tiles[0]].candidates
    vectors = found.prototypes.astype(np.float32)
    typical = vectors[model.heads.classify(found).confidence.argmax()]
    return [Label(*xy, "new") for xy in found.xy[np.argsort(-vectors @ typical)[:40:2]].tolist()]


def measure():
    before, slide = load_model(), open_slide(mosaic(SIDE))
    with tempfile.TemporaryDirectory() as name, detecting(before.network) as detector:
        folder = Path(name)

        def from_disk(work):
            for path in (folder / "cache").glob("*/*"):
                with path.open("rb") as file:
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            return seconds(work)

        def read():
            return sum(len(found) for _, found in detector.detect(cached_slide()))

        def cached_slide(keeps=False):
            """With no candidates in memory and, unless it `keeps`, no calls either."""
            return CachedSlide(slide, PrototypeCache(folder / "cache").of("slide"), keeps)

        def show(earlier, later):
            """What the overlay does when the model changes."""
            return dict(Comparison(earlier, later).detect(detector, cached_slide(keeps=True)))

        def recolour():
            """Three steps in turn. Only the earlier model has been over the slide."""
            models = [before, *(teach(labels[:count]) for count in (18, 19, 20))]
            show(before, before)
            steps = [seconds(partial(show, *pair)) for pair in pairwise(models)]
            return {"recolour": median(steps), "recolour after the first step": steps[0]}

        def teach(some):
            features = describe_labels(detector, [LabelledImage(cached_slide(), some)])
            return quick_step(before, features)

        def compare():
            return count_transitions(detector, comparison, [cached_slide()])

        def report():
            write_report(folder, compare(), assess(detector, comparison, labelled_images))

        def write():
            paths = result_paths(folder, "slide", slide)
            write_result_files(stream_nuclei(detector, comparison.after, cached_slide()), paths)

        labels = fill_cache(before, cached_slide(), range(SIDE // TILE_PX))
        labelled_images = [LabelledImage(cached_slide(), labels)]
        comparison = Comparison(before, teach(labels))
        return {
            "nuclei": int(compare().counts.sum()),
            **recolour(),
            "files in memory": {"read": seconds(read, 3), "compare": seconds(compare, 3)},
            "files on disk": {"read": from_disk(read), "compare": from_disk(compare)},
            "report": seconds(report),
            "export": seconds(write),
        }
