"""`predict` with its default outputs, in seconds for each mm² of tissue."""

import tempfile
from pathlib import Path

import numpy as np
import torch

from benchmarks.mosaics import mosaic, real_slide_repeated
from benchmarks.speed.clock import command, seconds
from napari_ending import load_model
from napari_ending.core.batch import predict_batch
from napari_ending.core.images.opening import open_slide
from napari_ending.core.images.tiling import Grid
from napari_ending.core.inference.device_choice import choose_device
from napari_ending.core.network.folding import folded_for_cpu
from napari_ending.core.runtime.devices import Device
from napari_ending.core.runtime.threads import in_parallel

SIDE_UM = 4096
MM2 = (SIDE_UM / 1000) ** 2
SCANS = {"20x": 0.5, "40x": 0.25}


class WithoutBfloat16(Device):
    has_bfloat16 = False


def slide(mpp):
    return mosaic(int(SIDE_UM / mpp), mpp=mpp)


def to_files(model, path, device="cpu"):
    with tempfile.TemporaryDirectory() as folder:
        return seconds(lambda: predict_batch(model, [path], Path(folder), device=device)) / MM2


def with_glass(model):
    """Seconds for each mm² that is tissue, and how much of the slide that is."""
    path, outcomes = real_slide_repeated(SIDE_UM * 2), []
    with tempfile.TemporaryDirectory() as folder:
        took = seconds(
            lambda: outcomes.extend(predict_batch(model, [path], Path(folder), device="cpu"))
        )
    tissue_mm2 = outcomes[0].result.tallies[0].area_mm2
    return {"python": took / tissue_mm2, "tissue": tissue_mm2 / MM2}


@torch.inference_mode()
def instanseg():
    """Its network alone, untrained, on tiles with no overlap."""
    from instanseg.utils.models.InstanSeg_UNet import InstanSeg_UNet

    network = InstanSeg_UNet(3, [[2, 2, 1]], layers=[256, 128, 64, 32]).eval()
    times = {}
    forms = {"as it ships": {}, "channels last": {"memory_format": torch.channels_last}}
    if choose_device("cpu").has_bfloat16:
        forms["channels last, bfloat16"] = forms["channels last"] | {"dtype": torch.bfloat16}
    for name, form in forms.items():
        tile = torch.rand(1, 3, 512, 512).to(**form)
        network.to(**form)(tile)
        times[name] = seconds(lambda tile=tile: network(tile), 5) / 0.256**2
    return times


def network_alone(model):
    """On the same windows, margins included, and two at a time as in `predict`."""
    grid = Grid(open_slide(slide(0.5)), 0.5)
    network = folded_for_cpu(model.network, choose_device("cpu").inference_dtype)
    windows = [grid.window(grid.box(tile)) for tile in grid.tiles()]
    sample = torch.tensor(np.asarray(grid.slide.levels[0][:1216, :1216])).float()
    tiles = {w.size: sample[None, : w.size[1], : w.size[0]].contiguous() for w in windows}

    @torch.inference_mode()
    def run(window):
        network(tiles[window.size].permute(0, 3, 1, 2))

    return seconds(lambda: list(in_parallel(run, windows))) / MM2


def measure():
    """The peer is timed between our runs and keeps its best, since a machine's pace varies."""
    model, peer_runs, results = load_model(), [instanseg()], {}
    alone = network_alone(model)
    to_files(model, mosaic(512))
    for scan, mpp in SCANS.items():
        results[scan] = {"python": to_files(model, slide(mpp))}
        peer_runs.append(instanseg())
    glass = with_glass(model)
    peer = {name: min(run[name] for run in peer_runs) for name in peer_runs[0]}
    for scan, mpp in SCANS.items():
        ours = results[scan]["python"]
        with tempfile.TemporaryDirectory() as folder:
            whole = command("predict", slide(mpp), "-o", folder, "--device", "cpu") / MM2
        results[scan] |= {
            "command line": whole,
            "times faster": {name: time / ours for name, time in peer.items()},
            "added to the network": ours / alone - 1,
        }
        if choose_device("cpu").has_bfloat16:
            plain = WithoutBfloat16(torch.device("cpu"))
            results[scan]["float32"] = to_files(model, slide(mpp), plain)
    glass["beside solid"] = glass["python"] / results["20x"]["python"]
    return {"instanseg": peer, "network alone": alone, **results, "glass": glass}
