"""The few array operations that differ between NumPy and a GPU. The rest reach CuPy through NumPy's own dispatch."""

from __future__ import annotations

from typing import Any

import numpy as np

from widemargin.machine.arrays import Array


class Segments:
    """Long arrays that are cut at `offsets`. The offsets, and whatever has an entry for each segment, are NumPy's."""

    def put(self, array: Array) -> Array:
        """To where the long arrays live."""
        return array

    def get(self, array: Array) -> Array:
        """Back to NumPy."""
        return array

    def zeros(self, size: int, dtype: Any = np.float64) -> Array:
        return np.zeros(size, dtype)

    def spread(self, values: Array, offsets: Array) -> Array:
        """Repeat each segment's value along it."""
        return values.repeat(offsets[1:] - offsets[:-1])

    def total(self, values: Array, offsets: Array) -> Array:
        return np.add.reduceat(values, offsets[:-1], dtype=np.float64)

    def largest(self, values: Array, offsets: Array) -> Array:
        return np.fmax.reduceat(values, offsets[:-1])

    def select(self, keep: Array, offsets: Array) -> tuple[Array, Array]:
        """The places where `keep` is true, and the offsets of the segments among them."""
        kept = np.flatnonzero(keep)
        return kept, kept.searchsorted(offsets)
