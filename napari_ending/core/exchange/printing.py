"""Printing whole columns at once, since a slide's outlines hold a hundred million numbers.

A column of text is an array of bytes, and a number's text is looked up in a table. NumPy pads the
shorter texts of an array with NULs, which `printed` leaves out.
"""

from collections.abc import Iterable
from functools import cache

import numpy as np
from numpy.typing import NDArray

type Texts = NDArray[np.bytes_]
type Column = Texts | bytes
"""Plain bytes stand in every row."""

_MOST_DIGITS = 5
"""Of the numbers in a table. A longer one is looked up in parts."""


def encoded(texts: Iterable[str]) -> Texts:
    return np.array([text.encode() for text in texts], np.bytes_)


def integers(values: NDArray[np.integer]) -> Texts:
    """None may be negative."""
    digits = len(str(values.max()))
    if digits <= _MOST_DIGITS:
        return _table(b"%d", digits).take(values)
    high, low = np.divmod(values, 10**_MOST_DIGITS)
    in_parts = _side_by_side(integers(high), _table(b"%%0%dd" % _MOST_DIGITS, _MOST_DIGITS)[low])
    return np.where(high > 0, in_parts, integers(low))


def decimals(values: NDArray[np.floating], places: int) -> list[Column]:
    """The columns that spell finite numbers, rounded to that many decimal places."""
    scaled = np.rint(np.multiply(values, 10**places, dtype=np.float64)).astype(np.int64)
    sign = [np.where(scaled < 0, b"-", b"")] if scaled.min() < 0 else []
    size = np.abs(scaled)
    whole = size // 10**places
    fraction = _table(b".%%0%dd" % places, places).take(size - whole * 10**places)
    return [*sign, integers(whole), fraction]


def run_together(*columns: Column) -> Texts:
    """From columns of shape (rows, items) to one text for each row, an item after another."""
    items = _side_by_side(*columns)
    return items.view(f"S{items.itemsize * items.shape[1]}")[:, 0]


def printed(*columns: Column) -> bytes:
    """A row after another."""
    return _side_by_side(*columns).tobytes().replace(b"\0", b"")


def _side_by_side(*columns: Column) -> Texts:
    arrays = [np.asarray(column) for column in columns]
    rows = np.empty(np.broadcast(*arrays).shape, [("", array.dtype) for array in arrays])
    for index, array in enumerate(arrays):
        rows[f"f{index}"] = array
    return rows.view(f"S{rows.itemsize}")


@cache
def _table(form: bytes, digits: int) -> Texts:
    return np.array([form % number for number in range(10**digits)])
