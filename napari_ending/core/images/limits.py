"""What a header may claim. Each limit is checked before any pixel is decoded."""

import math
from collections.abc import Sequence

from napari_ending.core.runtime.errors import EndingError

MAX_SIDE_PX = 1_000_000
MAX_SIDE_MM = 250
"""Over the length of the largest whole-mount slide."""
MAX_SERIES = 1000
MAX_PICTURE_PX = 179_000_000
"""Of an image that can only be decoded whole. It is Pillow's limit, which other code may lift."""
MAX_PIECE_PX = 100_000_000
MAX_PIECE_BYTES = 800_000_000
"""A tile, strip or chunk is decoded in one piece, so its size bounds the memory of a read."""


class NotColour(EndingError):
    """A greyscale picture, or one whose channels cannot be red, green and blue."""

    @classmethod
    def because(cls, name: str, reason: str) -> NotColour:
        return cls(f"{name} {reason}. A colour image of an H&E section is needed.")


def check_shape(shape: Sequence[int], axes: str, name: str) -> None:
    """One plane of RGB or RGBA. `axes` has Y, X, C for colour, and anything else for the rest."""
    sizes = dict(zip(axes, shape, strict=True))
    if sizes.get("C") not in (3, 4):
        raise NotColour.because(name, f"has {sizes.get('C', 1)} channel(s)")
    if any(length != 1 for axis, length in zip(axes, shape, strict=True) if axis not in "YXC"):
        raise stack_error(name)
    check_sides(sizes["X"], sizes["Y"], name)


def stack_error(name: str) -> EndingError:
    return EndingError(f"{name} is a stack of several planes. Save one plane as its own file.")


def check_sides(width: int, height: int, name: str) -> None:
    if not 0 < min(width, height) <= max(width, height) <= MAX_SIDE_PX:
        raise EndingError(
            f"{name} claims {width:,} x {height:,} pixels; a side must be 1 to {MAX_SIDE_PX:,}."
        )


def check_extent(side_px: int, mpp: float, name: str) -> None:
    if (side_mm := side_px * mpp / 1000) > MAX_SIDE_MM:
        raise EndingError(
            f"At {mpp:g} µm/px, {name} would be {side_mm:,.0f} mm across; the limit is "
            f"{MAX_SIDE_MM} mm. Its size or its pixel size is wrong."
        )


def check_piece(shape: Sequence[int], channels: int, value_bytes: int, name: str) -> None:
    """`shape` is that of a tile, strip or chunk, which holds that many channels."""
    values = math.prod(shape)
    if values > MAX_PIECE_PX * channels or values * value_bytes > MAX_PIECE_BYTES:
        raise EndingError(
            f"{name} stores over {MAX_PIECE_PX:,} pixels or {MAX_PIECE_BYTES // 10**6} MB in one "
            "piece. Save it as a tiled TIFF."
        )


def check_series(count: int, name: str) -> None:
    if count > MAX_SERIES:
        raise EndingError(
            f"{name} lists {count:,} pictures or planes; the limit is {MAX_SERIES:,}."
        )
