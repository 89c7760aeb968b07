"""Finding red, green and blue among a file's channels."""

import re
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

type Fourth = Literal["other", "premultiplied", "alpha"]

_PRIMARIES = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}
_MAX_CHANNELS = 8


class Channel(NamedTuple):
    """What a header says of one channel."""

    name: str = ""
    colour: tuple[int, ...] = ()
    """The red, green and blue that it is to be shown in, out of 255."""

    def is_named(self, primary: str) -> bool:
        words = re.findall("[a-z]+", self.name.casefold())
        return primary in words or primary[0] in words

    def is_shown_in(self, primary: str) -> bool:
        return self.colour == _PRIMARIES[primary]


def declared_order(channels: Sequence[Channel]) -> list[int] | None:
    """Where red, green and blue are. Names come before colours, which writers fill by default."""
    for is_primary in (Channel.is_named, Channel.is_shown_in):
        found = [
            [index for index, channel in enumerate(channels) if is_primary(channel, primary)]
            for primary in _PRIMARIES
        ]
        order = [indices[0] for indices in found if len(indices) == 1]
        if len(set(order)) == 3:
            return order
    return None


class AsRgb:
    """A lazy array of red, green and blue, with a fourth channel only if that is plain alpha."""

    def __init__(self, stored: Any, axes: str, kept: Sequence[int], premultiplied: bool) -> None:
        self._stored, self._kept, self._premultiplied = stored, kept, premultiplied
        self._axis = [axis for axis in axes if axis in "YXC"].index("C")
        self.shape = tuple(
            len(kept) if axis == "C" else length
            for axis, length in zip(axes, stored.shape, strict=True)
        )

    def __getitem__(self, key: Any) -> np.ndarray:
        """`key` slices Y and X, takes all of C, and indexes the other axes."""
        block = self._stored[key]
        kept = block.take(self._kept, self._axis)
        if not self._premultiplied:
            return kept
        alpha = block.take([3], self._axis)
        return np.minimum(kept, alpha) + (white(block.dtype) - alpha)


def as_rgb(
    stored: Any, axes: str, channels: Sequence[Channel] = (), fourth: Fourth | None = None
) -> Any:
    """`stored` with its channels in order and no spare ones. What is no RGB is left as it is.

    `fourth` is given where the file says that it holds RGB followed by extra samples.
    """
    count = stored.shape[axes.index("C")] if "C" in axes else 1
    order = declared_order(channels) if len(channels) == count else None
    if order is None and count >= 4 and (fourth or count == 4):
        order = [0, 1, 2, 3] if fourth == "alpha" else [0, 1, 2]
    if order is None or order == list(range(count)) or count > _MAX_CHANNELS:
        return stored
    return AsRgb(stored, axes, order, fourth == "premultiplied")


def white(dtype: np.dtype) -> int:
    return np.iinfo(dtype).max if dtype.kind == "u" else 1
