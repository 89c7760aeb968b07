"""Columns are printed as Python would print their numbers one by one."""

import numpy as np
import pytest

from napari_ending.core.exchange.printing import decimals, encoded, integers, printed, run_together


@pytest.mark.parametrize("digits", range(1, 13))
def test_integers_of_any_length(digits):
    edges = [0, 10 ** (digits - 1), 10**digits - 1]
    values = np.append(np.random.default_rng(digits).integers(10**digits, size=200), edges)
    assert printed(*integers(values), b" ").decode().split() == list(map(str, values))


@pytest.mark.parametrize("places", [1, 2, 3])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_decimals_of_any_size_and_sign(places, dtype):
    random = np.random.default_rng(places)
    sizes = random.normal(size=2000) * 10.0 ** random.integers(-4, 8, 2000)
    values = np.append(sizes, [0, -0.0001, -0.5, 9.9999, 99_999.9999]).astype(dtype)
    expected = [f"{value:z.{places}f}" for value in values.tolist()]
    assert printed(*decimals(values, places), b" ").decode().split() == expected


def test_texts_of_unequal_length_leave_no_gaps():
    items = run_together(*integers(np.array([[1, 200], [30, 4]])), b";")
    assert printed(encoded(["é", "long"]), b"=", items, b"|").decode() == "é=1;200;|long=30;4;|"
