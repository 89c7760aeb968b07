"""Choosing a device and leaving one that fails, and the tests that need a real GPU."""

import subprocess
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import torch
from typer.testing import CliRunner

import napari_ending as ending
from napari_ending.cli import app
from napari_ending.core.inference.device_choice import choose_device
from napari_ending.core.runtime import nvidia
from napari_ending.core.runtime.devices import Device, available_devices
from tests.helpers import agreement


@pytest.fixture(autouse=True)
def _fresh_advice():
    nvidia.what_to_install.cache_clear()
    yield
    nvidia.what_to_install.cache_clear()


@pytest.fixture
def device():
    """One that counts as a GPU, for work that never touches it."""
    return Device(torch.device("meta"))


def work_that_fits(device, largest, log, words="CUDA out of memory."):
    def work(batch):
        log.append((device.torch.type, batch))
        if device.is_gpu and batch > largest:
            raise RuntimeError(words)
        return batch

    return work


def test_an_absent_device_is_refused():
    assert str(choose_device("CPU")) == "CPU"
    with pytest.raises(ending.EndingError, match='no device "cuda:99"'):
        choose_device("cuda:99")


def test_a_smaller_batch_is_remembered_for_that_kind_of_work_alone(device):
    log = []
    tiles = work_that_fits(device, 2, log, "CUBLAS_STATUS_ALLOC_FAILED")
    assert [device.attempt(tiles, 8, "tiles") for _ in range(2)] == [2, 2]
    assert [batch for _, batch in log] == [8, 4, 2, 2]
    assert device.attempt(work_that_fits(device, 8, log), 8, "crops") == 8


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("MPS backend out of memory (MPS allocated: 9 GB)", "The GPU ran out of memory, so"),
        ("cuDNN error: NOT_INITIALIZED\nAdvice.", "failed (cuDNN error: NOT_INITIALIZED), so"),
        ("", "failed (RuntimeError), so"),
    ],
)
def test_after_any_failure_work_moves_to_the_cpu_and_says_why(device, words, said, caplog):
    log = []
    device.attempt(work_that_fits(device, 0, log, words), 2)
    assert log == [("meta", 2), ("meta", 1), ("cpu", 2)]
    assert str(device) == "CPU" and said in device.note and said in caplog.text


def test_an_error_that_is_not_the_gpus_is_raised(device):
    with pytest.raises(ZeroDivisionError):
        device.attempt(lambda batch: batch / 0)


def test_a_second_thread_waits_for_the_gpu_and_follows_it_to_the_cpu(device, caplog):
    log, second = [], []

    def first(batch):
        if device.is_gpu:
            second.append(pool.submit(device.attempt, work_that_fits(device, 0, log)))
            threading.Event().wait(0.05)
            raise RuntimeError("CUDA error: unspecified launch failure")

    with ThreadPoolExecutor(1) as pool:
        device.attempt(first)
    assert second[0].result() == 1 and log == [("cpu", 1)]
    assert len(caplog.records) == 1


def test_a_held_error_keeps_no_tensor_alive():
    references = []

    def fail():
        tensor = torch.zeros(3)
        references.append(weakref.ref(tensor))
        raise ending.Cancelled

    with pytest.raises(ending.Cancelled) as held, choose_device("cpu").in_use():
        fail()
    assert held.value and references[0]() is None


@pytest.mark.parametrize(
    ("card", "torch_cuda", "advice"),
    [
        ("RTX 4060, 581.29, 8.9", None, "--index-url https://download.pytorch.org/whl/cu130"),
        ("RTX 3060, 552.22, 8.6", "13.0", "whl/cu126"),
        ("GTX 1080, 581.29, 6.1", "13.0", "whl/cu126"),
        ("RTX 2060, 510.47.03, 7.5", "13.0", "update NVIDIA's driver to version 528"),
        ("RTX 5070, 572.16, 12.0", None, "update NVIDIA's driver to version 580"),
        ("Tesla K80, 470.256, 3.7", "13.0", "Tesla K80 is too old"),
    ],
)
def test_info_says_what_to_install_for_a_card_that_torch_cannot_use(
    card, torch_cuda, advice, monkeypatch
):
    answer = subprocess.CompletedProcess([], 0, f"{card}\n")
    monkeypatch.setattr(nvidia.subprocess, "run", lambda *_, **__: answer)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.version, "cuda", torch_cuda)
    # As with a driver that is too old: the card is counted, but cannot be opened.
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    said = CliRunner().invoke(app, ["info"], catch_exceptions=False).output
    assert available_devices() == ["cpu"] and "Device: CPU" in said and advice in said
    with pytest.raises(ending.EndingError, match=advice):
        choose_device("cuda")


@pytest.mark.parametrize(("vendor", "advised"), [("0x10de", True), ("0x8086", False)])
def test_a_card_without_a_driver_is_noticed(vendor, advised, tmp_path, monkeypatch):
    (tmp_path / "slot").mkdir()
    (tmp_path / "slot" / "vendor").write_text(f"{vendor}\n")
    (tmp_path / "slot" / "class").write_text("0x030200\n")
    monkeypatch.setattr(nvidia, "_PCI_DEVICES", tmp_path)
    monkeypatch.setattr(nvidia, "_QUERY", [str(tmp_path / "absent")])
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert ("install NVIDIA's latest driver" in nvidia.what_to_install("13.0")) == advised


@pytest.mark.real_gpu
def test_the_gpu_passes_its_trial_and_agrees_with_the_cpu(model, nest, real_gpu):
    device = choose_device()
    on_gpu, on_cpu = (ending.predict(model, nest, mpp=0.5, device=d) for d in (device, "cpu"))
    assert str(device.torch) == real_gpu, device.note
    assert agreement(on_gpu, on_cpu) >= 0.99


@pytest.mark.real_gpu
@pytest.mark.parametrize("stop", [None, ending.Cancelled, ValueError])
def test_gpu_memory_is_released(model, nest, stop, real_gpu):
    def progress(activity, fraction):
        if stop and fraction == 1:
            raise stop

    held = torch.mps.current_allocated_memory if real_gpu == "mps" else torch.cuda.memory_allocated
    ending.predict(model, nest, mpp=0.5, device=real_gpu)  # cuBLAS keeps its first workspace.
    before = held()
    with suppress(ending.Cancelled, ValueError):
        ending.predict(model, nest, mpp=0.5, device=real_gpu, progress=progress)
    assert held() <= before


@pytest.mark.real_gpu
def test_a_full_gpu_falls_back_to_the_cpu(model, nest, real_gpu):
    device = choose_device(real_gpu)
    backend = torch.get_device_module(device.torch)
    backend.empty_cache()
    backend.set_per_process_memory_fraction(1e-5)
    try:
        assert len(ending.predict(model, nest, mpp=0.5, device=device)) > 1000
    finally:
        backend.set_per_process_memory_fraction(1.0)
    assert not device.is_gpu and "continues on the CPU" in device.note
