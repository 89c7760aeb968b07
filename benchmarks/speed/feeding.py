"""What the host must do to keep a GPU busy. It needs no GPU: these are counts and CPU times."""

import tempfile
import time
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from PIL import Image

from napari_ending import load_model
from napari_ending.core.batch import predict_batch
from napari_ending.core.exchange.result_files import GEOJSON, TABLE, write_result_files
from napari_ending.core.images import samples
from napari_ending.core.images.opening import open_slide
from napari_ending.core.images.tiling import TILE_PX, Tile
from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.inference.detector import Detector, detecting
from napari_ending.core.inference.prediction import stream_nuclei
from napari_ending.core.nuclei.candidates import Candidates
from napari_ending.core.runtime.devices import Device
from tests.pretend_gpu import pretend_gpu

IMAGES = 300


def cpu_ms(work):
    """Of all this process's threads, and of none of its children."""
    began = time.process_time()
    work()
    return 1000 * (time.process_time() - began)


def eight_tiles(model, tissue):
    """Whole ones with full margins, from the inside of a slide."""
    slide = open_slide(np.tile(tissue, (5, 14, 1))[: 3 * TILE_PX, : 10 * TILE_PX], 0.5)
    with pretend_gpu() as gpu, detecting(model.network, Device(gpu.device, True)) as detector:
        list(detector.detect(CachedSlide(slide), [Tile(0, 0)]))
        gpu.forget()
        list(detector.detect(CachedSlide(slide), [Tile(1, column) for column in range(1, 9)]))
    return {"waits": gpu.waits.total(), "operators": gpu.operators.total()}


def ms_for_each_image(model, tissue):
    """From file to files, for images so small that all the cost is fixed. The GPU takes no time."""

    def at_once(detector, pieces, clicks, size):
        return [Candidates.none(model.network.width)] * size

    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{index}.png") for index in range(IMAGES)]
        for index, path in enumerate(paths):
            Image.fromarray(tissue[index : index + 32, :32]).save(path)

        def run(name):
            gpu = Device(torch.device("cuda"))
            predict_batch(model, paths, Path(folder, name), mpp=0.5, device=gpu)

        with mock.patch.object(Detector, "_run_batch", at_once):
            return min(cpu_ms(partial(run, name)) for name in "abcde") / IMAGES


def seconds_to_write(model, tissue):
    """Classifying and writing 1 mm² of dense tissue, which one thread does beside the GPU."""
    cached_slide = CachedSlide(open_slide(np.tile(tissue, (3, 3, 1))[:2000, :2000], 0.5))
    with detecting(model.network, "cpu") as detector, tempfile.TemporaryDirectory() as folder:
        paths = {kind: Path(folder, f"slide{kind}") for kind in (TABLE, GEOJSON)}

        def write():
            stream = stream_nuclei(detector, model, cached_slide)
            write_result_files(stream, paths)

        return min(cpu_ms(write) for _ in range(5)) / 1000  # The first fills the cache.


def measure():
    torch.set_num_threads(1)
    model, tissue = load_model(), np.asarray(Image.open(samples.NEST).reduce(2))
    return {
        "ms for each image": ms_for_each_image(model, tissue),
        "s to classify and write 1 mm2": seconds_to_write(model, tissue),
        "eight tiles": eight_tiles(model, tissue),
    }
