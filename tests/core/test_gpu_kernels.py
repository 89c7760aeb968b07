"""Faults in torch's GPU kernels that the code keeps clear of."""

import threading

import pytest
import torch
from torch.nn import functional as F

from napari_ending.core.images.opening import open_slide
from napari_ending.core.inference.cached_slide import CachedSlide
from napari_ending.core.inference.detector import detecting
from napari_ending.core.runtime.devices import CPU, Device, available_devices
from tests.pretend_gpu import pretend_gpu

pretending = pytest.mark.skipif(available_devices() != ["cpu"], reason="There is a real GPU.")


def gradients(network, pixels, device):
    """Of each parameter, for a loss on everything that the network puts out."""
    network = network.for_classes(3).to(device)
    features, _, maps = network(torch.tensor(pixels).permute(2, 0, 1)[None].to(device))
    sum(output.square().mean() for output in (*features, maps)).backward()
    named = network.named_parameters()
    return {name: p.grad.cpu().flatten() for name, p in named if p.grad is not None}


@pretending
def test_no_gradient_of_a_mean_is_taken_with_channels_last(model, patch):
    is_contiguous = []

    def watch(op, result):
        if op.overloadpacket.__name__ == "avg_pool2d_backward":
            is_contiguous.append(result.is_contiguous())

    with pretend_gpu(trains=True) as gpu:
        gpu.fault = watch
        gradients(model.network, patch[:48, :48], gpu.device)
    assert is_contiguous == [True, True]


@pretending
def test_every_image_is_run_on_the_same_thread(model, patch):
    threads = set()
    with pretend_gpu() as gpu, detecting(model.network, Device(gpu.device)) as detector:
        gpu.fault = lambda op, result: threads.add(threading.current_thread())
        for _ in range(2):
            list(detector.detect(CachedSlide(open_slide(patch[:64, :64], 0.5))))
    assert len(threads) == 1


@pytest.mark.real_gpu
def test_a_gpus_gradients_are_the_cpus(model, patch, real_gpu):
    here, there = (gradients(model.network, patch, device) for device in (CPU, real_gpu))
    cosines = {name: F.cosine_similarity(here[name], there[name], 0) for name in here}
    assert not {name: cosine for name, cosine in cosines.items() if not cosine > 0.99}
