"""Compiled reading and printing of numbers, against Python's."""

import io

import numpy as np
import pytest

from widemargin.formats.decimals import LOSSLESS
from widemargin.formats.lines import Reader
from widemargin.formats.printing import write_lines


@pytest.fixture(scope="module")
def floats():
    rng = np.random.default_rng(0)
    x = np.r_[
        rng.integers(0, 2**64, 20_000, np.uint64).view(float),
        rng.normal(size=5000),
        rng.integers(0, 10**8, 5000) / 2.0 ** rng.integers(0, 12, 5000),  # with many ties
        rng.integers(0, 10**7, 5000) / 1e7,
        [float(f"{digits}e{power}") for digits in (1, 9.999995) for power in range(-323, 308)],
        [0.0, -0.0, 5e-324, np.finfo(float).max],
    ]
    x = x[np.isfinite(x)]
    return np.r_[x, np.nextafter(x, 0)]


def printed(x, digits):
    write_lines(file := io.BytesIO(), np.array(x)[:, None], digits=digits, trim=True)
    return file.getvalue().decode().splitlines()


def assert_read_exactly(words):
    found = Reader(io.BytesIO("\n".join(words).encode()), "words").whole().heads
    assert found.tobytes() == np.array([float(word) for word in words]).tobytes()


@pytest.mark.parametrize("digits", [1, 6, 17])
def test_prints_as_printf_does(floats, digits):
    assert printed(floats, digits) == [f"{x:.{digits}g}" for x in floats.tolist()]


def test_lossless_printing_is_short_where_it_can_be(floats):
    assert [float(word) for word in printed(floats, LOSSLESS)] == floats.tolist()
    assert printed([0.1, -0.708333, 1e-7, 1700000000.25], LOSSLESS) == ["0.1", "-0.708333", "1e-07", "1700000000.25"]


@pytest.mark.parametrize("style", ["", "+.6g", ".16g", ".18E", ".30e", ".12f"])
def test_reads_as_strtod_does(floats, style):
    assert_read_exactly([format(x, style) for x in floats[np.abs(floats) < 1e308].tolist()])


def test_reads_ties_and_odd_spellings():
    halfway = [str(2**53 + odd << shift) for odd in (1, 3) for shift in range(40)]
    near = [f"{word}.{'0' * 30}1" for word in halfway] + [f"{int(word) - 1}.{'9' * 30}" for word in halfway]
    odd = ["5.", ".5", "-.5e+1", "000012", "0e999999999999999999999", "1e-999", "0." + "0" * 400 + "1e400", "1E22"]
    assert_read_exactly(halfway + near + odd)
