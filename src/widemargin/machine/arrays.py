"""Array types, and arrays in the form that compiled code wants."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any
"""A two-dimensional NumPy array or a SciPy CSR matrix."""

CACHE_LINE = 64


def aligned_empty(size: int, dtype: DTypeLike) -> Array:
    """An uninitialised vector that starts on a cache line, so that no vector load straddles two."""
    length = size * np.dtype(dtype).itemsize
    memory = np.empty(length + CACHE_LINE, np.uint8)
    skip = -memory.__array_interface__["data"][0] % CACHE_LINE
    return memory[skip : skip + length].view(dtype)


def read_only(array: Array) -> Array:
    """A view that cannot be written. Numba compiles again for such arrays, so callers' data always goes as one."""
    view = array.view(np.ndarray)
    view.flags.writeable = False
    return view


def scattered(numbers: Array) -> Array:
    """A fraction for each number, by which to sort: any stretch of the order is spread evenly over the numbers."""
    multiples = numbers * ((5**0.5 - 1) / 2)
    fractions: Array = multiples - np.floor(multiples)
    return fractions
