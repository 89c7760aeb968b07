"""One level of a pyramid, seen as 8-bit RGB however its file stores it."""

import itertools
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from PIL import Image

from napari_ending.core.runtime.errors import EndingError

Pixels = NDArray[np.uint8]

_SAMPLE_SIDE = 96
_SAMPLE_GRID = 5
_MOST_STAND_IN_PX = 30_000_000
_COMPARED_REACH_PX = 8
_SAME_COLOUR = 40


class DamagedPixels(EndingError):
    """Some of the pixels asked for cannot be decoded. The rest of the image may be sound."""


class Level:
    """A lazy (rows, columns, 3) uint8 array, in which transparency reads as white glass."""

    dtype = np.dtype(np.uint8)
    ndim = 3

    def __init__(
        self, stored: Any, axes: str, name: str, white: float = 255, finer: Level | None = None
    ) -> None:
        """`stored` can be sliced; `axes` names its axes Y, X and C, and others have length 1.

        `finer` is the level before this one, which stands in where this one is damaged.
        """
        self._finer = finer
        self.stored, self._axes, self._name, self._white = stored, axes, name, white
        self.shape = (stored.shape[axes.index("Y")], stored.shape[axes.index("X")], 3)
        self.size = int(np.prod(self.shape))

    def __getitem__(self, key: Any) -> Pixels:
        rows, columns, channels = (*np.index_exp[key], slice(None), slice(None))[:3]
        try:
            block = self.raw(rows, columns)
        except DamagedPixels:
            if (shrunk := self._from_finer(rows, columns)) is None:
                raise
            return shrunk[..., channels]
        if block.dtype != np.uint8:
            block = as_bytes(block, self._white)
        if block.shape[2] == 4 and block[..., 3].min(initial=255) < 255:
            opacity = block[..., 3:] / np.float32(255)
            block = (255 - (255 - block) * opacity).round().astype(np.uint8)
        return block[..., :3][..., channels]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Pixels:
        return np.asarray(self[:], dtype)

    def raw(self, rows: slice, columns: slice) -> NDArray[Any]:
        """A block in its stored type, as (rows, columns, channels)."""
        wanted = {"Y": rows, "X": columns, "C": slice(None)}
        try:
            block = np.asarray(self.stored[tuple(wanted.get(axis, 0) for axis in self._axes)])
        except MemoryError:
            raise
        except Exception as error:  # Each codec raises its own kind.
            if isinstance(error, OSError) and error.errno:  # A lost drive is no damaged tile.
                raise EndingError(f"{self._name} cannot be read: {error.strerror}.") from error
            if isinstance(error, EndingError):  # From a section's own level.
                raise
            raise DamagedPixels(f"Part of {self._name} is damaged: {error}") from error
        kept = [axis for axis in self._axes if axis in wanted]
        return block.transpose([kept.index(axis) for axis in "YXC"])

    def differs_from_finer(self) -> bool:
        """In mean colour, at the centre. Converters have mislabelled the levels that they added."""
        rows, columns = (
            slice(max(side // 2 - _COMPARED_REACH_PX, 0), side // 2 + _COMPARED_REACH_PX)
            for side in self.shape[:2]
        )
        with suppress(DamagedPixels):
            if (expected := self._from_finer(rows, columns)) is not None:
                difference = self[rows, columns].mean((0, 1)) - expected.mean((0, 1))
                return bool(np.abs(difference).max() > _SAME_COLOUR)
        return False

    def _from_finer(self, rows: slice, columns: slice) -> Pixels | None:
        """None if there is no finer level, or too much of it would be needed."""
        if self._finer is None:
            return None
        down, across = range(self.shape[0])[rows], range(self.shape[1])[columns]
        wanted = np.array([(across.start, down.start), (across.stop, down.stop)])
        exact = wanted * self._finer.shape[1::-1] / self.shape[1::-1]
        (left, top), (right, bottom) = np.floor(exact[0]).astype(int), np.ceil(exact[1]).astype(int)
        if (right - left) * (bottom - top) > _MOST_STAND_IN_PX:
            return None
        source = Image.fromarray(self._finer[top:bottom, left:right])
        size, box = (wanted[1] - wanted[0]).tolist(), (exact - (left, top)).ravel().tolist()
        shrunk = np.asarray(source.resize(size, Image.Resampling.BOX, tuple(box)))
        return shrunk[:: down.step, :: across.step]

    def sample(self) -> NDArray[Any]:
        """(pixels, channels) in the stored type, from sound patches spread over the image."""
        starts = (
            np.unique(np.linspace(0, max(side - _SAMPLE_SIDE, 0), _SAMPLE_GRID).astype(int))
            for side in self.shape[:2]
        )
        patches = []
        for y, x in itertools.product(*starts):
            with suppress(DamagedPixels):
                patch = self.raw(slice(y, y + _SAMPLE_SIDE), slice(x, x + _SAMPLE_SIDE))[::3, ::3]
                patches.append(patch.reshape(-1, patch.shape[2]))
        # If none is sound, this raises the decoder's own complaint.
        return np.concatenate(patches) if patches else self.raw(slice(0, 1), slice(0, 1))[0]


def as_bytes(values: NDArray[Any], white: float) -> Pixels:
    """Not-a-number, which marks unscanned areas in floating-point files, is white."""
    scaled = np.nan_to_num(values * np.float32(255 / white), copy=False, nan=255)
    return scaled.round().clip(0, 255).astype(np.uint8)
