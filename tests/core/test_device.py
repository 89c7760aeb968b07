import weakref
from contextlib import suppress

import pytest
import torch

import napari_ending as ending
from napari_ending.core.runtime.devices import Device, available_devices, choose_device
from tests.helpers import agreement

gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def work_that_fits(device, largest, log):
    def work(batch):
        log.append((device.torch.type, batch))
        if device.torch.type != "cpu" and batch > largest:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return batch

    return work


def test_auto_takes_the_best_device_and_an_absent_one_is_refused():
    assert str(choose_device().torch) == available_devices()[0]
    assert str(choose_device("CPU")) == "CPU"
    with pytest.raises(ending.EndingError, match='no device "cuda:99"'):
        choose_device("cuda:99")


def test_out_of_memory_shrinks_the_batch_and_remembers():
    device, log = Device(torch.device("meta")), []
    assert [device.attempt(work_that_fits(device, 2, log), 8) for _ in range(2)] == [2, 2]
    assert [batch for _, batch in log] == [8, 4, 2, 2]


def test_when_nothing_fits_work_moves_to_the_cpu_and_says_so(caplog):
    device, log = Device(torch.device("meta")), []
    device.attempt(work_that_fits(device, 0, log), 2)
    assert log == [("meta", 2), ("meta", 1), ("cpu", 2)]
    assert "continues on the CPU" in caplog.text
    assert "ran out of memory" in str(device)


def test_a_held_error_keeps_no_tensor_alive():
    references = []

    def fail():
        tensor = torch.zeros(3)
        references.append(weakref.ref(tensor))
        raise ending.Cancelled

    with pytest.raises(ending.Cancelled) as held, choose_device("cpu").in_use():
        fail()
    assert held.value and references[0]() is None


@gpu
def test_gpu_and_cpu_agree(model, nest):
    on_gpu, on_cpu = (ending.predict(model, nest, mpp=0.5, device=d) for d in ("cuda", "cpu"))
    assert agreement(on_gpu, on_cpu) >= 0.99


@gpu
@pytest.mark.parametrize("stop", [None, ending.Cancelled, ValueError])
def test_gpu_memory_is_released(model, nest, stop):
    def progress(activity, fraction):
        if stop and fraction == 1:
            raise stop

    ending.predict(
        model, nest, mpp=0.5, device="cuda"
    )  # cuBLAS keeps a workspace from its first use.
    before = torch.cuda.memory_allocated()
    with suppress(ending.Cancelled, ValueError):
        ending.predict(model, nest, mpp=0.5, device="cuda", progress=progress)
    assert torch.cuda.memory_allocated() <= before


@gpu
def test_a_full_gpu_falls_back_to_the_cpu(model, nest):
    device = choose_device("cuda")
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1e-5)
    try:
        assert len(ending.predict(model, nest, mpp=0.5, device=device)) > 1000
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "ran out of memory" in str(device)
