"""Images that are decoded in one piece. Only the last few stay in memory, however many are open."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np


class WholeImage:
    """An array that is decoded again if it has left memory."""

    def __init__(self, decode: Callable[[], np.ndarray]) -> None:
        self._decode = decode
        self.shape = _decoded(decode).shape

    def __getitem__(self, key: Any) -> np.ndarray:
        return _decoded(self._decode)[key]


@lru_cache(maxsize=6)
def _decoded(decode: Callable[[], np.ndarray]) -> np.ndarray:
    return decode()
