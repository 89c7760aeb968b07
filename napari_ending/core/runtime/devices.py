"""Where computation runs, and what happens when a GPU fails."""

import logging
import threading
import traceback
import warnings
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

import torch
from torch import Tensor

from napari_ending.core.runtime.errors import first_line

logger = logging.getLogger(__name__)

CPU = torch.device("cpu")

GPU_LOCK = threading.RLock()
"""Held by the one piece of work that has the GPU. Two at once can crash Apple's driver."""

_LASTING_THREAD = ThreadPoolExecutor(1, "napari-ending GPU")


def available_devices() -> list[str]:
    """Best first: CUDA, then Apple's MPS, then the CPU."""
    with warnings.catch_warnings(action="ignore"):  # We have plainer words for an old driver.
        # Cards are counted even when their driver is too old for torch to use them.
        cards = torch.cuda.device_count() if torch.cuda.is_available() else 0
    gpus = [f"cuda:{index}" for index in range(cards)]
    if torch.backends.mps.is_available():
        gpus.append("mps")
    return [*gpus, "cpu"]


def gpu_name(gpu: torch.device) -> str:
    return "Apple MPS" if gpu.type == "mps" else torch.cuda.get_device_name(gpu)


def upload(values: Any, device: torch.device) -> Tensor:
    """A tensor, an array or some numbers on `device`. The host does not wait for a CUDA GPU."""
    tensor = torch.as_tensor(values)
    if device.type in ("cpu", "mps"):
        return tensor.to(device)
    return tensor.pin_memory().to(device, non_blocking=True)


def on_lasting_thread[T](work: Callable[[], T]) -> T:
    """For GPU work from a thread that will soon end.

    torch plans each convolution again for every thread, and never frees a thread's plans.
    """
    return _LASTING_THREAD.submit(work).result()


class Device:
    """The CPU or a GPU, with what has been learnt of it.

    Attributes:
        torch: Where work is to run now. It becomes the CPU if the GPU fails.
        float16: Whether the GPU is to run the frozen network in half precision.
        note: Why a GPU is not in use, and what to install, in sentences for the user.
    """

    def __init__(self, device: torch.device, float16: bool = False, note: str = "") -> None:
        self.torch, self.float16, self.note = device, float16, note
        self._batch_limits: dict[Hashable, int] = {}

    def __str__(self) -> str:
        return f"GPU ({gpu_name(self.torch)})" if self.is_gpu else "CPU"

    @property
    def is_gpu(self) -> bool:
        return self.torch != CPU

    @property
    def has_bfloat16(self) -> bool:
        """Whether the hardware itself computes in bfloat16; emulated, it is slower than float32."""
        if self.torch.type == "cuda":
            return torch.cuda.get_device_capability(self.torch) >= (8, 0)
        features: dict[str, bool] = getattr(torch.cpu, "get_capabilities", dict)()
        return self.torch == CPU and bool(features.get("avx512_bf16"))

    @property
    def inference_dtype(self) -> torch.dtype:
        """For feature maps. Every GPU has float16, which is closer to float32 than bfloat16 is."""
        if self.is_gpu:
            return torch.float16 if self.float16 else torch.float32
        return torch.bfloat16 if self.has_bfloat16 else torch.float32

    def mixed_precision(self) -> AbstractContextManager:
        """For training, where float16 would lose the smallest gradients."""
        if not self.has_bfloat16:
            return nullcontext()
        return torch.autocast(self.torch.type, torch.bfloat16)

    def attempt[T](self, work: Callable[[int], T], batch: int = 1, kind: Hashable = None) -> T:
        """Call `work(batch)`. If a GPU fails, halve the batch; at one, move to the CPU.

        Running out of memory has many wordings, so every error is treated alike. One that is no
        fault of the GPU's comes again on the CPU, and is raised there.

        `work` must read `self.torch` afresh each time, and return nothing that is on the GPU.
        A smaller batch holds for later work of the same `kind`.
        """
        while self.is_gpu:
            with GPU_LOCK:
                if not self.is_gpu:  # It failed in another thread while this one waited.
                    break
                size = min(batch, self._batch_limits.get(kind, batch))
                try:
                    return work(size)
                except Exception as error:
                    failure = first_line(error)
                self._empty_cache()
                if size > 1:
                    self._batch_limits[kind] = size // 2
                else:
                    self._fall_back(failure)
        return work(batch)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Hands GPU memory back when the block finishes, fails or is cancelled."""
        try:
            yield
        except BaseException as error:
            # A traceback keeps its frames' tensors alive for as long as anyone holds the error.
            traceback.clear_frames(error.__traceback__)
            raise
        finally:
            self._empty_cache()

    @contextmanager
    def repeatable(self) -> Iterator[None]:
        """Within the block a GPU adds up in a fixed order, as the CPU always does."""
        was_on = torch.are_deterministic_algorithms_enabled()
        if was_on or not self.is_gpu:
            yield
            return
        torch.use_deterministic_algorithms(True, warn_only=True)
        try:
            yield
        finally:
            torch.use_deterministic_algorithms(False)

    def _fall_back(self, failure: str) -> None:
        what = "ran out of memory" if "out of memory" in failure.lower() else f"failed ({failure})"
        self.torch, self.note = CPU, f"The GPU {what}, so work continues on the CPU."
        logger.warning(self.note)

    def _empty_cache(self) -> None:
        if self.is_gpu:
            with GPU_LOCK, suppress(RuntimeError):  # After some errors, CUDA refuses every call.
                torch.get_device_module(self.torch).empty_cache()
