"""Printing whole columns at once, since a slide's outlines hold a hundred million numbers.

A column of text is an array of bytes, and a number's text is looked up in a table. NumPy pads the
shorter texts of an array with NULs, which `printed` leaves out. It copies texts of 1, 2 or 4 bytes
five times as fast as those of 3 or 5, so a number is spelt by several columns of those widths.
"""

from collections.abc import Iterable
from functools import cache

import numpy as np
from numpy.typing import NDArray

type Texts = NDArray[np.bytes_]
type Column = Texts | bytes
"""Plain bytes stand in every row."""

_GROUP = 10_000
"""Digits are looked up four at a time."""


def encoded(texts: Iterable[str]) -> Texts:
    return np.array([text.encode() for text in texts], np.bytes_)


def integers(values: NDArray[np.integer]) -> list[Column]:
    """The columns that spell whole numbers."""
    return _fixed_point(values, 0)


def decimals(values: NDArray[np.floating], places: int) -> list[Column]:
    """The columns that spell finite numbers, rounded to that many decimal places."""
    scaled = np.multiply(values, 10**places, dtype=np.float64)
    return _fixed_point(np.rint(scaled, out=scaled).astype(np.int64), places)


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


def _fixed_point(scaled: NDArray[np.integer], places: int) -> list[Column]:
    if scaled.min() < 0:
        return [np.where(scaled < 0, b"-", b""), *_fixed_point(np.abs(scaled), places)]
    tens = scaled // 10 ** (places + 1)
    rest = scaled - tens * 10 ** (places + 1)
    return [*_leading_digits(tens), *(table.take(rest) for table in _from_the_units(places))]


def _leading_digits(values: NDArray[np.integer]) -> list[Column]:
    """Zero has none."""
    if (most := values.max()) < _GROUP:
        return [table.take(values) for table in _first_groups(len(str(most)))] if most else []
    high = values // _GROUP
    return [*_leading_digits(high), _later_groups().take(values - (high - (high > 0)) * _GROUP)]


@cache
def _from_the_units(places: int) -> list[Texts]:
    return _in_columns(b"%.*f" % (places, n / 10**places) for n in range(10 ** (places + 1)))


@cache
def _first_groups(digits: int) -> list[Texts]:
    return _in_columns(b"%d" % n if n else b"" for n in range(10**digits))


@cache
def _later_groups() -> Texts:
    """Each group with no digits before it, and then each with its leading zeros."""
    return np.append(_first_groups(4)[0], [b"%04d" % n for n in range(_GROUP)])


def _in_columns(texts: Iterable[bytes]) -> list[Texts]:
    """A table of texts, cut into tables whose widths are powers of two."""
    table = np.array(list(texts))
    widths = [width for width in (4, 2, 1) if table.itemsize & width]
    parts = table.view([("", f"S{width}") for width in widths])
    return [parts[f"f{index}"].copy() for index in range(len(widths))]
