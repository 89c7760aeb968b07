"""Random numbers that no other thread can disturb, so that the same labels give the same model.

Outside `seeded`, they are torch's own.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor

_generator = ContextVar("generator", default=torch.default_generator)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    token = _generator.set(torch.Generator().manual_seed(seed))
    try:
        yield
    finally:
        _generator.reset(token)


def uniform(*shape: int, low: float = 0, high: float = 1) -> Tensor:
    return torch.empty(shape).uniform_(low, high, generator=_generator.get())


def normal(*shape: int) -> Tensor:
    return torch.randn(shape, generator=_generator.get())


def flags(share: float, *shape: int) -> Tensor:
    """That share of them are true."""
    return uniform(*shape) < share


def integers(high: int, *shape: int) -> Tensor:
    return torch.randint(high, shape, generator=_generator.get())


def some_of(count: int, most: int) -> list[int]:
    """Up to `most` different numbers below `count`, in rising order."""
    return sorted(torch.randperm(count, generator=_generator.get())[:most].tolist())


def draws(chances: Tensor, count: int) -> Tensor:
    """Indices, each as often as its chance says."""
    return chances.multinomial(count, replacement=True, generator=_generator.get())
