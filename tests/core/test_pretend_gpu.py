"""Prediction, both kinds of step, base training and the fallbacks, on a pretend GPU."""

import gc
import itertools
import re
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
import shapely
import torch
from PIL import Image

import napari_ending as ending
from napari_ending.core.batch import predict_batch
from napari_ending.core.exchange.labelled_images import LabelledImage
from napari_ending.core.images import samples, tiling
from napari_ending.core.images.opening import open_slide
from napari_ending.core.inference import device_trial
from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.inference.detector import detecting
from napari_ending.core.inference.device_choice import choose_device
from napari_ending.core.learning.deep import step
from napari_ending.core.learning.deep.method import Method
from napari_ending.core.learning.training import mirror
from napari_ending.core.learning.training.optimiser import Optimiser
from napari_ending.core.network.proposals import propose
from napari_ending.core.nuclei.labels import Label
from napari_ending.core.runtime.devices import CPU, GPU_LOCK, Device, available_devices
from tests.core.test_network import ideal_maps
from tests.core.test_training import recipe  # noqa: F401
from tests.helpers import agreement, read_csv
from tests.pretend_gpu import pretend_gpu

pytestmark = pytest.mark.skipif(available_devices() != ["cpu"], reason="There is a real GPU.")

_LISTED = Path(__file__).with_name("gpu_operators.txt").read_text().splitlines()
OPERATORS = {line for line in _LISTED if line and not line.startswith("#")}
STEM = (40, 3, 6, 6)
"""The shape of the first convolution's weights, and of no other tensor."""


@pytest.fixture
def gpu(request, monkeypatch):
    """Whatever a test does there, it holds the lock and keeps to what Apple's GPUs can do."""
    monkeypatch.setattr(Device, "has_bfloat16", False)
    monkeypatch.setattr(device_trial, "_errors", {})
    with pretend_gpu(trains=getattr(request, "param", False)) as gpu:
        yield gpu
    assert not gpu.unlocked
    assert not {name for name, _ in gpu.operators} - OPERATORS
    assert not {use for use in gpu.operators if use[1] == torch.float64}
    assert ("scatter_reduce_.two", torch.int64) not in gpu.operators


training = pytest.mark.parametrize("gpu", [True], indirect=True, ids=["training"])


@pytest.fixture
def device(gpu):
    return Device(gpu.device, float16=True)


def dies_at(operator, count=1):
    """A fault after which every call fails, as CUDA's do after an illegal access."""
    seen = []

    def fault(op, result):
        seen.extend([op] if op.overloadpacket.__name__ == operator else [])
        if len(seen) >= count:
            raise RuntimeError("CUDA error: an illegal memory access was encountered")

    return fault


def test_torch_has_every_listed_operator_on_apple_gpus():
    table = (files("torchgen") / "packaged/ATen/native/native_functions.yaml").read_text("utf-8")
    uncommented = re.sub(r"#.*", "", table)
    entries = {entry.split("(")[0]: entry for entry in uncommented.split("- func: ")[1:]}

    def runs_on_mps(name):
        if delegate := re.search(r"structured_delegate: (\S+)", entries[name]):
            return runs_on_mps(delegate[1])
        kernels = entries[name].partition("dispatch:")[2]
        return not kernels or bool(re.search(r"\bMPS\b|CompositeExplicitAutograd\w*\b", kernels))

    assert not runs_on_mps("_cudnn_rnn")
    assert [name for name in sorted(OPERATORS) if not runs_on_mps(name)] == []


def test_a_gpu_is_tried_once_for_each_version_of_torch(gpu, monkeypatch, caplog):
    chosen = choose_device()
    assert (str(chosen), chosen.inference_dtype) == ("GPU (Pretend)", torch.float16)
    gpu.fault = dies_at("convolution")
    assert choose_device().is_gpu
    monkeypatch.setattr(torch, "__version__", "99.0")
    assert re.match(r"The GPU failed its trial \(CUDA error.*the CPU is used", choose_device().note)
    gpu.fault = None
    assert not choose_device().is_gpu and caplog.text.count("failed its trial") == 1
    device_trial._errors.clear()
    assert choose_device().is_gpu, "an error may pass, so the next launch tries again"


@pytest.mark.parametrize("wrong_in", [[torch.float16], [torch.float16, torch.float32]])
def test_a_gpu_is_not_used_in_a_precision_that_it_gets_wrong(gpu, wrong_in, monkeypatch):
    def fault(op, result):
        if op.overloadpacket.__name__ == "gelu" and result.dtype in wrong_in:
            result *= 0.7

    monkeypatch.setattr(device_trial, "_CROPS", device_trial._CROPS[:1])
    gpu.fault = fault
    chosen = choose_device()
    if torch.float32 not in wrong_in:
        assert chosen.is_gpu and chosen.inference_dtype == torch.float32
        return
    assert not chosen.is_gpu and "agreed with the CPU on only" in chosen.note
    gpu.fault = None
    assert not choose_device().is_gpu
    assert choose_device("cuda").note == "" and choose_device().is_gpu


def test_it_predicts_and_takes_a_quick_step_as_the_cpu_does(
    gpu, device, two_class_model, patch, clicks
):
    labels, results = [*clicks, (3.0, 3.0, "stromal")], []
    for where in (device, "cpu"):
        taught = ending.learn(two_class_model, patch, labels, mpp=0.5, device=where)
        results.append(ending.predict(taught, patch, mpp=0.5, device=where))
    assert device.is_gpu and gpu.operators["convolution", torch.float16]
    assert agreement(*results) >= 0.99
    assert not gpu.tensors


def test_whole_cells_have_one_peak_there_too(gpu):
    maps = ideal_maps(torch.tensor([[64.0, 65.0]]), radius=30)
    maps[0, 0, 32, 37] = 9
    with GPU_LOCK:
        assert propose(maps.to(gpu.device)).xy.tolist() == propose(maps).xy.tolist()
    assert gpu.operators["scatter_reduce.two", torch.float32]


def test_the_host_waits_at_most_20_times_for_eight_tiles(gpu, device, model, nest, monkeypatch):
    monkeypatch.setattr(tiling, "TILE_PX", 80)  # With these margins, they come in two shapes.
    slide = open_slide(nest[420:580, 100:420], 0.5)
    with detecting(model.network, device) as detector:
        list(detector.detect(CachedSlide(slide), [tiling.Tile(0, 0)]))
        gpu.waits.clear()
        found = list(detector.detect(CachedSlide(slide)))
    assert len(found) == 8 and all(len(candidates) for _, candidates in found)
    assert gpu.waits.total() <= 20, gpu.waits
    assert gpu.uploads.count(STEM) == 1


def test_a_folders_images_share_weights_and_batches(
    gpu, device, model, nest, tmp_path, monkeypatch
):
    paths = [tmp_path / f"{index}.png" for index in range(7)]
    for index, path in enumerate(paths):
        Image.fromarray(nest[420 : 500 + 16 * (index == 2), 80 * index :][:, :80]).save(path)
    paths[4].write_bytes(b"damaged")
    monkeypatch.setattr(gc, "collect", lambda: pytest.fail("It takes 100 ms."))
    for name, where in {"gpu": device, "cpu": "cpu"}.items():
        outcomes = predict_batch(model, paths, tmp_path / name, mpp=0.5, device=where)
        assert [job.name for job, result in outcomes if isinstance(result, Exception)] == ["4"]
    there, here = (read_csv(tmp_path / name / "cohort.csv") for name in ("gpu", "cpu"))
    assert sum(abs(int(a["count"]) - int(b["count"])) for a, b in zip(there, here, strict=True)) < 3
    batches = [shape for shape in gpu.uploads if shape[-2:] == (80, 3)]
    assert batches == [(5, 80, 80, 3), (1, 96, 80, 3)] and gpu.uploads.count(STEM) == 1

    gpu.uploads.clear()
    predict_batch(model, paths, tmp_path / "gpu", mpp=0.5, device=device)
    assert not gpu.uploads, "finished images are not run again"


@pytest.mark.parametrize("fault", ["dies", "overflows"])
def test_a_prediction_whose_gpu_fails_ends_as_on_the_cpu(gpu, device, model, patch, fault):
    def overflow(op, result):
        if op.overloadpacket.__name__ == "gelu":
            result.fill_(torch.inf)

    gpu.fault = dies_at("grid_sampler_2d") if fault == "dies" else overflow
    small = patch[:96, :96]
    found, expected = (ending.predict(model, small, mpp=0.5, device=d) for d in (device, "cpu"))
    assert len(found) and np.array_equal(found.xy, expected.xy)
    assert "continues on the CPU" in device.note and not gpu.tensors


@training
def test_a_deep_step_seldom_waits(gpu, device, model, patch, tile, monkeypatch):
    Image.fromarray(patch[:128, :128]).save(tile, dpi=(50_800, 50_800))
    for name in ("NEST", "STROMA"):
        monkeypatch.setattr(samples, name, tile)
    cell = Label(80, 80, "cell", outline=shapely.Point(80, 80).buffer(25))
    labelled_image = LabelledImage(CachedSlide(open_slide(patch[:192, :192], 0.5)), [cell])
    waits = []
    with detecting(model.network, device) as detector:
        deep = step.deep_step(
            detector,
            model,
            [labelled_image],
            method=Method(updates=4, batch=1),
            watch=lambda done, loss: waits.append(gpu.waits.total()),
        )
    assert device.is_gpu
    assert deep.class_names[-1] == "cell" and deep.network.fingerprint != model.network.fingerprint
    assert np.diff(waits).min() <= 8
    assert not gpu.tensors


@training
@pytest.mark.parametrize(("fault", "updates_kept"), [(None, 5), ("once", 5), ("for good", 4)])
def test_training_goes_on_from_the_hosts_copy(gpu, device, fault, updates_kept, monkeypatch):
    def trained(device, updates):
        torch.manual_seed(0)
        layer = torch.nn.Linear(3, 2)
        optimiser = Optimiser(layer, 0.1, weight_decay=0)
        copies = mirror.Mirror(layer, optimiser, device)

        def update(size):
            return optimiser.descend(layer(torch.ones(3, device=device.torch)).square().sum(), 0.5)

        for _ in range(updates):
            copies.attempt(update, 2)
        copies.to_host()
        return layer.state_dict()

    calls = itertools.count()

    def in_adams_first_step(op, result):
        if op.overloadpacket.__name__ == "zeros_like" and next(calls) == 1:
            raise torch.OutOfMemoryError

    monkeypatch.setattr(mirror, "_COPY_EVERY", 2)
    # Half-way through the fourth update, which loses the third as well.
    gpu.fault = {None: None, "once": in_adams_first_step, "for good": dies_at("addcdiv_", 7)}[fault]
    torch.testing.assert_close(trained(device, 5), trained(Device(CPU), updates_kept))
    assert device.is_gpu == (fault != "for good")


@training
@pytest.mark.parametrize("fails", [False, True])
def test_base_training_ends_there_or_on_the_cpu(gpu, device, recipe, fails, tmp_path):  # noqa: F811
    gpu.fault = dies_at("addcdiv_", 150) if fails else None
    trained = ending.train(
        recipe(steps=2, complete="false"), checkpoint=tmp_path / "checkpoint", device=device
    )
    assert trained.class_names == ["epithelial", "other"] and device.is_gpu != fails
