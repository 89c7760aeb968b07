"""A level for the screen, where one damaged tile must not hide the tissue round it."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from napari_ending.core.images.level import DamagedPixels, Level, Pixels

_GREY = 128
_SMALLEST_PATCH_PX = 128


class Patched:
    """A `Level` in which what cannot be decoded is grey."""

    def __init__(self, level: Level) -> None:
        self._level = level
        self.shape, self.size = level.shape, level.size
        self.dtype, self.ndim = level.dtype, level.ndim

    def __getitem__(self, key: Any) -> Pixels:
        rows, columns, channels = (*np.index_exp[key], slice(None), slice(None))[:3]
        return self._read(range(self.shape[0])[rows], range(self.shape[1])[columns])[..., channels]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Pixels:
        return np.asarray(self[:], dtype)

    def _read(self, rows: range, columns: range) -> Pixels:
        """A block that fails is halved until the damage is cornered."""
        try:
            return self._level[tuple(slice(r.start, r.stop, r.step) for r in (rows, columns))]
        except DamagedPixels:
            half = max(len(rows), len(columns)) // 2
        if 2 * half <= _SMALLEST_PATCH_PX:
            return np.full((len(rows), len(columns), 3), _GREY, np.uint8)
        if len(rows) > len(columns):
            return np.vstack([self._read(rows[:half], columns), self._read(rows[half:], columns)])
        return np.hstack([self._read(rows, columns[:half]), self._read(rows, columns[half:])])
