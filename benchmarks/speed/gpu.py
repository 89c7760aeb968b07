"""File to table, a quick step and a deep step on a CUDA GPU, each beside the CPU."""

import shapely
import torch

from benchmarks.speed.clock import seconds
from benchmarks.speed.prediction import slide, to_files
from napari_ending import load_model, predict
from napari_ending.core import samples
from napari_ending.core.images.opening import open_slide
from napari_ending.core.labels import Label
from napari_ending.core.learning.deep.step import deep_step
from napari_ending.core.learning.evidence import Lesson, gather
from napari_ending.core.learning.quick_step import quick_step
from napari_ending.core.outlines import pair_up
from napari_ending.core.scanner import Specimen, scanning


def measure(gpu="cuda"):
    if gpu == "cuda" and not torch.cuda.is_available():
        print("There is no CUDA GPU here, so that part was skipped.")
        return None
    model, image = load_model(), open_slide(samples.NEST)
    here, there = (predict(model, image, device=device) for device in ("cpu", gpu))
    a, b = pair_up(here.xy, there.xy, 1 / image.mpp)
    chosen = here[here.classes == "inflammatory"][:200]
    shapes = shapely.polygons(chosen.outlines)
    labels = [Label(*xy, "new", outline=s) for xy, s in zip(chosen.xy, shapes, strict=True)]
    lessons = [Lesson(Specimen(image), labels)]
    with scanning(model.network, gpu) as scanner:
        gather(scanner, lessons)
        return {
            "agreement": (here.channel[a] == there.channel[b]).sum() / max(len(here), len(there)),
            "s per mm2": {device: to_files(model, slide(0.5), device) for device in ("cpu", gpu)},
            "quick step": seconds(lambda: quick_step(model, gather(scanner, lessons)), 5),
            "deep step": seconds(lambda: deep_step(scanner, model, lessons)),
        }
