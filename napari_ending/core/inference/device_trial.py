"""A GPU earns its place by finding the same nuclei as the CPU in a piece of the sample tissue."""

import platform
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from pydantic import BaseModel
from torch.nn import functional as F

from napari_ending.core.images import samples
from napari_ending.core.images.opening import open_slide
from napari_ending.core.images.slide import Box
from napari_ending.core.images.tiling import Grid
from napari_ending.core.model.file import load_model
from napari_ending.core.network.folding import folded
from napari_ending.core.network.mask_head import SHARPNESS
from napari_ending.core.network.prototypes import Described, describe
from napari_ending.core.runtime.devices import CPU, GPU_LOCK, gpu_name, upload
from napari_ending.core.runtime.digests import digest_of
from napari_ending.core.runtime.errors import first_line
from napari_ending.core.runtime.files import replacing
from napari_ending.core.runtime.home import home

_CROPS = (Box(100, 420, 292, 612), Box(292, 420, 484, 612))
"""Tumour, lymphocytes and stroma, in the network's pixels. Two, so that a batch is tried."""
_AGREEMENT = 0.95
_SAME_PLACE_PX = 0.5
_SAME_PROTOTYPE = 0.99
"""A cosine."""


class Verdict(BaseModel):
    """What a GPU's trial showed."""

    float16: bool = False
    """Whether it was right in half precision."""
    fault: str = ""
    """What went wrong even in float32, if anything did."""


_errors: dict[torch.device, Verdict] = {}
"""Kept only until the program ends: a card may just be full, or its driver about to be updated."""


def verdict_on(gpu: torch.device, retry: bool = False) -> Verdict:
    """From one trial for each GPU and version of torch. With `retry`, a fault is tried again."""
    if gpu in _errors and not retry:
        return _errors[gpu]
    _errors.pop(gpu, None)
    try:
        record = _record_of(gpu)
        with suppress(OSError, ValueError):
            earlier = Verdict.model_validate_json(record.read_bytes())
            if not (retry and earlier.fault):
                return earlier
        verdict = _trial(gpu)
    except Exception as error:
        _errors[gpu] = Verdict(fault=f"failed its trial ({first_line(error)})")
        return _errors[gpu]
    with suppress(OSError), replacing(record) as scratch:
        scratch.write_text(verdict.model_dump_json(), encoding="utf-8")
    return verdict


def _record_of(gpu: torch.device) -> Path:
    # Apple's driver is part of macOS.
    key = digest_of([gpu_name(gpu), torch.__version__, platform.mac_ver()[0]])
    return home() / "gpu-trials" / f"{key}.json"


def _trial(gpu: torch.device) -> Verdict:
    expected = _describe_sample(CPU, torch.float32)

    def agreement(dtype: torch.dtype) -> float:
        with GPU_LOCK:
            found = _describe_sample(gpu, dtype)
        return min(map(_agreement, expected, found, strict=True))

    with suppress(Exception):  # Some cards are wrong only in float16.
        if agreement(torch.float16) >= _AGREEMENT:
            return Verdict(float16=True)
    if (share := agreement(torch.float32)) >= _AGREEMENT:
        return Verdict()
    return Verdict(fault=f"agreed with the CPU on only {share:.0%} of the nuclei in its trial")


def _describe_sample(device: torch.device, dtype: torch.dtype) -> list[Described]:
    network, slide = load_model().network, open_slide(samples.NEST)
    grid = Grid(slide, network.config.mpp, SHARPNESS)
    crops, blocks = zip(*map(grid.read, _CROPS), strict=True)
    on_device = folded(network, device, dtype)
    with torch.inference_mode():
        return describe(on_device, upload(np.stack(crops), device).permute(0, 3, 1, 2), blocks)


def _agreement(expected: Described, found: Described) -> float:
    """The share of nuclei that have the same centre, outline and prototype in both."""
    if not len(found.xy):
        return 0.0
    distance, nearest = (expected.xy[:, None] - found.xy).norm(dim=2).min(1)
    outline_gap = (expected.radii - found.radii[nearest]).abs().mean(1)
    cosine = F.cosine_similarity(expected.prototypes.float(), found.prototypes[nearest].float())
    same = (distance.maximum(outline_gap) < _SAME_PLACE_PX) & (cosine > _SAME_PROTOTYPE)
    return int(same.sum()) / max(len(expected.xy), len(found.xy))
