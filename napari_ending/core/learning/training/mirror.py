"""Training that outlasts a GPU's failure, after which nothing on the GPU may be readable."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from napari_ending.core.runtime.devices import CPU, Device

_COPY_EVERY = 50
"""Updates. A failure undoes fewer than this many."""


class Mirror:
    """A module and its optimiser on a device, with a recent copy of both on the host.

    They start on the CPU, and are there again after `to_host`.
    """

    def __init__(self, module: nn.Module, optimiser: torch.optim.Optimizer, device: Device) -> None:
        self._module, self._optimiser, self._device = module, optimiser, device
        self._place: torch.device | None = CPU
        """Where they are, or None while they may be half changed."""
        self._copy: tuple[list[Tensor], dict[str, Any]] = [], {}
        self._since_copy = 0
        position = {parameter: index for index, parameter in enumerate(module.parameters())}
        self._groups = [[position[p] for p in group["params"]] for group in optimiser.param_groups]

    def attempt[T](self, work: Callable[[int], T], batch: int) -> T:
        """As `Device.attempt`, with the module on the device. A second try starts from the copy."""

        def guarded(size: int) -> T:
            self._move_to(place := self._device.torch)
            if place == CPU:
                return work(size)
            self._place = None
            result = work(size)
            self._since_copy += 1
            if self._since_copy >= _COPY_EVERY:
                self._take_copy()
            self._place = place
            return result

        return self._device.attempt(guarded, batch, kind="training")

    def to_host(self) -> None:
        def fetch(_: int) -> None:
            if self._device.is_gpu and self._place == self._device.torch:
                self._take_copy()

        self._device.attempt(fetch)
        self._move_to(CPU)

    def _tensors(self) -> list[Tensor]:
        return [*self._module.parameters(), *self._module.buffers()]

    def _take_copy(self) -> None:
        def fetched(tensor: Tensor) -> Tensor:
            return tensor.detach().to(CPU, copy=True)

        settings = self._optimiser.state_dict()
        moments = {
            index: {name: fetched(tensor) for name, tensor in state.items()}
            for index, state in settings["state"].items()
        }
        self._copy = [fetched(t) for t in self._tensors()], settings | {"state": moments}
        self._since_copy = 0

    @torch.no_grad()
    def _move_to(self, place: torch.device) -> None:
        if place == self._place:
            return
        if self._place == CPU:
            self._take_copy()
        self._place = None
        weights, settings = self._copy
        self._optimiser.zero_grad()
        self._module.to_empty(device=place)  # Unlike `to`, this reads nothing from the GPU.
        for tensor, kept in zip(self._tensors(), weights, strict=True):
            tensor.copy_(kept)
        parameters = list(self._module.parameters())  # Moving may have made new objects of them.
        for group, positions in zip(self._optimiser.param_groups, self._groups, strict=True):
            group["params"] = [parameters[index] for index in positions]
        # Loading moves the optimiser's state to wherever its parameters now are.
        self._optimiser.load_state_dict(copy.deepcopy(settings))
        self._place = place
