"""AdamW on a warm-up and a cosine."""

import math

import torch
from torch import Tensor, nn

_ENCODER_RATE = 0.4
"""The pretrained encoder learns at this fraction of the rate."""
_WARM_UP = 0.02


class Optimiser(torch.optim.AdamW):
    """AdamW with this project's schedule, and a lower rate for the encoder."""

    def __init__(self, module: nn.Module, rate: float, weight_decay: float) -> None:
        groups: dict[tuple[bool, bool], list[nn.Parameter]] = {}
        for name, parameter in module.named_parameters():
            groups.setdefault((".encoder." in name, parameter.ndim > 1), []).append(parameter)
        settings = [
            {
                "params": parameters,
                "peak": rate * (_ENCODER_RATE if encoder else 1.0),
                "weight_decay": weight_decay * decays,
            }
            for (encoder, decays), parameters in groups.items()
        ]
        super().__init__(settings, betas=(0.9, 0.99))
        self._module = module

    def descend(self, loss: Tensor, done: float) -> float:
        """One update, when the fraction `done` of the run is over. Returns the loss."""
        for group in self.param_groups:
            group["lr"] = group["peak"] * min(done / _WARM_UP, (1 + math.cos(math.pi * done)) / 2)
        self.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self._module.parameters(), 5.0)
        self.step()
        value = loss.item()
        if not (loss.is_cpu or math.isfinite(value)):  # A GPU can be wrong without an error.
            raise FloatingPointError("the loss was not a number")
        return value
