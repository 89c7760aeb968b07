"""The one choice of where computation runs, and what happens when a GPU runs out of memory."""

import gc
import logging
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch

from napari_ending.core.runtime.errors import EndingError

T = TypeVar("T")
logger = logging.getLogger(__name__)

_CPU = torch.device("cpu")


def available_devices() -> list[str]:
    """Best first: CUDA, then Apple's MPS, then the CPU."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if torch.backends.mps.is_available():
        gpus.append("mps")
    return [*gpus, "cpu"]


def choose_device(choice: "str | Device" = "auto") -> "Device":
    if isinstance(choice, Device):
        return choice
    available = available_devices()
    name = {"auto": available[0], "cuda": "cuda:0"}.get(choice.lower(), choice.lower())
    if name not in available:
        raise EndingError(f'There is no device "{choice}" here. Use auto, {", ".join(available)}.')
    return Device(torch.device(name))


class Device:
    """The CPU or a GPU, with what has been learnt of its memory."""

    def __init__(self, device: torch.device) -> None:
        self.torch = device
        self._batch_limit: int | None = None
        self._fell_back = False

    def __str__(self) -> str:
        if self.torch.type == "cuda":
            return f"GPU ({torch.cuda.get_device_name(self.torch)})"
        if self.torch.type == "mps":
            return "GPU (Apple MPS)"
        return "CPU (the GPU ran out of memory)" if self._fell_back else "CPU"

    @property
    def has_bfloat16(self) -> bool:
        """Whether the hardware itself computes in bfloat16; emulated, it is slower than float32."""
        if self.torch.type == "cuda":
            return torch.cuda.is_bf16_supported(including_emulation=False)
        features: dict[str, bool] = getattr(torch.cpu, "get_capabilities", dict)()
        return self.torch == _CPU and bool(features.get("avx512_bf16"))

    def mixed_precision(self) -> torch.autocast:
        return torch.autocast(self.torch.type, torch.bfloat16, enabled=self.has_bfloat16)

    def attempt(self, work: Callable[[int], T], batch: int = 1) -> T:
        """Call `work(batch)`. Out of GPU memory, halve the batch; at one, move to the CPU.

        `work` must read `self.torch` afresh each time. What was learnt holds for later calls.
        """
        while True:
            size = min(batch, self._batch_limit or batch)
            try:
                return work(size)
            except RuntimeError as error:
                # MPS has no exception type of its own for this.
                if self.torch == _CPU or "out of memory" not in str(error).lower():
                    raise
            self._release()
            if size > 1:
                self._batch_limit = size // 2
            else:
                self.torch, self._batch_limit, self._fell_back = _CPU, None, True
                logger.warning("The GPU ran out of memory, so work continues on the CPU.")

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
            self._release()

    def _release(self) -> None:
        if self.torch.type in ("cuda", "mps"):
            gc.collect()
            getattr(torch, self.torch.type).empty_cache()
