"""Time and memory at two sizes of slide, seams, and the cache's size. It needs Linux or macOS."""

import os
import shutil
import subprocess
import sys
import time

import numpy as np

from benchmarks.mosaics import MPP, mosaic
from benchmarks.scoring import pairs_within
from benchmarks.workspace import RUNS, record
from napari_ending import load_model, predict
from napari_ending.core.images.opening import open_slide
from napari_ending.core.images.tiling import TILE_PX
from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.inference.detector import detecting
from napari_ending.core.project.cache import PrototypeCache

SMALL, LARGE, EMPTY = 4096, 12952, 512


def command_line(side):
    shutil.rmtree(RUNS / "slides", ignore_errors=True)
    command = [
        sys.executable,
        "-m",
        "napari_ending",
        "predict",
        mosaic(side),
        "-o",
        RUNS / "slides",
    ]
    began = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
    assert status == 0
    return {
        "mm2": (side * MPP / 1000) ** 2,
        "seconds": time.perf_counter() - began,
        "peak_gb": usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6),
    }


def seams(model):
    """The share of nuclei with the same place and class once the tissue has moved on the grid."""
    pixels, shift = (
        np.asarray(open_slide(mosaic(SMALL)).levels[0])[:2600, :2600],
        25 * model.network.stride,
    )
    whole, moved = (predict(model, image, mpp=MPP) for image in (pixels, pixels[shift:, shift:]))
    whole, moved = whole[(whole.xy > shift + 128).all(1)], moved[(moved.xy > 128).all(1)]
    a, b = pairs_within(whole.xy, moved.xy + shift, 1 / MPP)
    same = a[whole.channel[a] == moved.channel[b]]
    by_a_seam = (np.abs((whole.xy + TILE_PX / 2) % TILE_PX - TILE_PX / 2) < 32).any(1)
    return {
        "everywhere": len(same) / max(len(whole), len(moved)),
        "within_16_um_of_a_seam": by_a_seam[same].sum() / by_a_seam.sum(),
    }


def cache_size(model):
    cache = PrototypeCache(RUNS / "slide-cache")
    with detecting(model.network) as detector:
        cached_slide = CachedSlide(open_slide(mosaic(SMALL)), cache.of("mosaic"))
        candidates = sum(len(found) for _, found in detector.detect(cached_slide))
    size, area = cache.size_bytes, (SMALL * MPP / 1000) ** 2
    cache.clear()
    return {"mb_per_mm2": size / 1e6 / area, "candidates_per_mm2": candidates / area}


if __name__ == "__main__":
    runs = {side: command_line(side) for side in (EMPTY, SMALL, LARGE)}
    record(
        "slides", {"predict": runs, "seams": seams(load_model()), "cache": cache_size(load_model())}
    )
