"""File to table, a quick step and a deep step on a GPU, each beside the CPU."""

import shapely
import torch

from benchmarks.scoring import pairs_within
from benchmarks.speed.clock import seconds
from benchmarks.speed.prediction import slide, to_files
from napari_ending import load_model, predict
from napari_ending.core.exchange.labelled_images import LabelledImage
from napari_ending.core.images import samples
from napari_ending.core.images.opening import open_slide
from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.inference.detector import detecting
from napari_ending.core.inference.device_choice import choose_device
from napari_ending.core.learning.deep.step import deep_step
from napari_ending.core.learning.quick.label_features import describe_labels
from napari_ending.core.learning.quick.step import quick_step
from napari_ending.core.nuclei.labels import Label


def measure():
    gpu = choose_device()
    if not gpu.is_gpu:
        print(gpu.note or "There is no GPU here.", "That part was skipped.")
        return None
    model, image = load_model(), open_slide(samples.NEST)
    here, there = (predict(model, image, device=device) for device in ("cpu", gpu))
    a, b = pairs_within(here.xy, there.xy, 1 / image.mpp)
    chosen = here[here.classes == "inflammatory"][:200]
    shapes = shapely.polygons(chosen.outlines)
    labels = [Label(*xy, "new", outline=s) for xy, s in zip(chosen.xy, shapes, strict=True)]
    labelled_images = [LabelledImage(CachedSlide(image), labels)]
    with detecting(model.network, gpu) as detector:
        describe_labels(detector, labelled_images)
        figures = {
            "device": f"{gpu}, {gpu.inference_dtype}, torch {torch.__version__}",
            "agreement": (here.channel[a] == there.channel[b]).sum() / max(len(here), len(there)),
            "s per mm2": {
                "cpu": to_files(model, slide(0.5)),
                "gpu": to_files(model, slide(0.5), gpu),
            },
            "quick step": seconds(
                lambda: quick_step(model, describe_labels(detector, labelled_images)), 5
            ),
            "deep step": seconds(lambda: deep_step(detector, model, labelled_images)),
        }
    if not gpu.is_gpu:
        raise SystemExit(f"These would not be a GPU's figures. {gpu.note}")
    return figures
