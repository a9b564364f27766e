"""Rows in one canonical form, dense or sparse by their density and not by the container that they came in.

Everything downstream sees only this form, so the same data gives the same bits however it was stored.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from widemargin.kernels.base import running_total
from widemargin.kernels.functions import Measure, product
from widemargin.machine.arrays import Array, Matrix, read_only
from widemargin.machine.compiler import jit
from widemargin.machine.properties import cached_property
from widemargin.machine.threads import parallel_ranges

SAMPLE_ROWS, FEWEST_SAMPLE_ROWS, SAMPLE_ENTRIES = 256, 16, 2**18
SPARSE_BELOW = 0.3  # the share of non-zeros at which skipping zeros starts to beat a register tile
ALWAYS_DENSE = 2**16  # entries
NARROW = 16  # features
MOST_FEATURES = 2**31 - 1


@dataclass(frozen=True)
class Table:
    """Row `i` is `values[starts[i]:starts[i + 1]]`, at `columns` in rising order if the table is sparse."""

    values: Array
    columns: Array | None
    starts: Array
    width: int

    @classmethod
    def of(cls, X: Matrix, sparse: bool | None = None) -> Table:
        """The canonical form of an array or CSR matrix, which is not changed. `sparse` overrules the density."""
        height, width = X.shape
        if width > MOST_FEATURES:
            raise ValueError(f"X has {width} features, and at most {MOST_FEATURES} are supported.")
        if not isinstance(X, np.ndarray):
            X = tidied(X)
        if sparse is None:
            sparse = width > NARROW and height * width > ALWAYS_DENSE and density(X) < SPARSE_BELOW
        if isinstance(X, np.ndarray) or not sparse:
            values = np.ascontiguousarray(X if isinstance(X, np.ndarray) else X.toarray(), np.float64).reshape(-1)
            dense = cls(read_only(values), None, np.arange(height + 1) * width, width)
            return dense.compressed(np.zeros(width)) if sparse else dense
        values, columns = np.ascontiguousarray(X.data, np.float64), np.ascontiguousarray(X.indices, np.int32)
        return cls(read_only(values), read_only(columns), X.indptr.astype(np.int64), width)

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def matrix(self) -> Matrix:
        if self.columns is None:
            return self.values.reshape(len(self), self.width)
        import scipy.sparse as sp  # dense fits need not wait for it

        return sp.csr_array((self.values, self.columns, self.starts), shape=(len(self), self.width))

    @property
    def row_length(self) -> float:
        return len(self.values) / max(len(self), 1)

    def compressed(self, origin: Array) -> Table:
        """Dense rows less `origin`, as sparse ones."""
        counts = np.empty(len(self), np.int64)
        parallel_ranges(partial(count_nonzeros, self.matrix, origin, counts), len(self), self.width)
        starts = running_total(counts)
        values, columns = np.empty(starts[-1]), np.empty(starts[-1], np.int32)
        parallel_ranges(partial(copy_nonzeros, self.matrix, origin, values, columns, starts), len(self), self.width)
        return Table(read_only(values), read_only(columns), starts, self.width)

    def moments(self, origin: float) -> Array:
        """Each row's sums of (value − origin) and of its square, over the stored values."""
        sums = np.empty((2, len(self)))
        parallel_ranges(
            lambda *rows: sum_rows(self.values, self.starts, origin, sums, *rows), len(self), self.row_length
        )
        return sums

    @cached_property
    def squares(self) -> Array:
        squares: Array = self.moments(0.0)[1]
        return squares

    def norms(self, measure: Measure) -> Array:
        """Each row's overlap with itself."""
        if measure.overlap is product:
            return self.squares
        terms = measure.overlap(np, self.values, self.values)
        return np.bincount(np.repeat(np.arange(len(self)), np.diff(self.starts)), terms, len(self))


def tidied(X: Matrix) -> Matrix:
    """A CSR matrix with sorted columns, no repeats and no stored zeros."""
    X = type(X)((X.data, X.indices, X.indptr), shape=X.shape)  # even asking about the format leaves a mark
    if not (X.has_canonical_format and X.data.all()):
        X = X.astype(np.float64)  # always a copy
        X.sum_duplicates()
        X.eliminate_zeros()
    return X


def sample_step(height: int, width: int = 1) -> int:
    """The stride of an even sample of rows, which has fewer of them if they are very wide."""
    return max(1, height // min(SAMPLE_ROWS, max(FEWEST_SAMPLE_ROWS, SAMPLE_ENTRIES // width)))


def density(X: Matrix) -> float:
    """The share of non-zeros, in an even sample of the rows."""
    step = sample_step(X.shape[0], X.shape[1])
    counts = np.count_nonzero(X[::step], axis=1) if isinstance(X, np.ndarray) else np.diff(X.indptr)[::step]
    return float(counts.mean() / X.shape[1])


@jit
def count_nonzeros(X: Array, origin: Array, counts: Array, start: int, stop: int) -> None:
    for i in range(start, stop):
        count = 0
        for j in range(X.shape[1]):
            count += X[i, j] != origin[j]
        counts[i] = count


@jit
def copy_nonzeros(X: Array, origin: Array, values: Array, columns: Array, starts: Array, start: int, stop: int) -> None:
    for i in range(start, stop):
        at, end, j = np.uint64(starts[i]), np.uint64(starts[i + 1]), np.uint64(0)
        while at < end:  # a zero is written too, then overwritten: cheaper than a branch
            value = X[i, j] - origin[j]
            values[at], columns[at] = value, j
            at += np.uint64(value != 0)
            j += np.uint64(1)


@jit(reorder=True)
def sum_rows(values: Array, starts: Array, origin: float, sums: Array, start: int, stop: int) -> None:
    for i in range(start, stop):
        row = values[starts[i] : starts[i + 1]]
        total = squares = 0.0
        for j in range(len(row)):
            value = row[j] - origin
            total += value
            squares += value * value
        sums[0, i], sums[1, i] = total, squares
