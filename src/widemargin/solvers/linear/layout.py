"""The caller's data in the form that compiled code reads, copied only if it must be."""

from __future__ import annotations

import numpy as np

from widemargin.machine.arrays import Array, Matrix, read_only
from widemargin.machine.compiler import jit

DISTINCT, REPEATED, DAMAGED = range(3)


@jit
def inspect(columns: Array, starts: Array, last_seen_in: Array) -> int:
    """Look over a CSR matrix's columns. Text often comes with them unsorted, and sorting would cost more than a fit."""
    verdict, width = DISTINCT, len(last_seen_in)
    for i in range(len(starts) - 1):
        first, last, disorder = starts[i], starts[i + 1], False
        if not 0 <= first <= last <= len(columns):
            return DAMAGED
        for k in range(first + 1, last):
            disorder |= columns[np.uint64(k)] <= columns[np.uint64(k - 1)]
        if disorder or (first < last and (columns[first] < 0 or columns[last - 1] >= width)):
            for k in range(first, last):
                j = np.uint64(columns[np.uint64(k)])
                if j >= width:
                    return DAMAGED
                if last_seen_in[j] == i + 1:
                    verdict = REPEATED
                last_seen_in[j] = i + 1
    return verdict


def laid_out(X: Matrix) -> Matrix:
    """A C-ordered array, or a CSR matrix over contiguous arrays with no column repeated in a row."""
    if isinstance(X, np.ndarray):
        return np.ascontiguousarray(X)
    if not all(part.flags.c_contiguous for part in (X.data, X.indices, X.indptr)):
        X = X.copy()
    verdict = inspect(read_only(X.indices), read_only(X.indptr), np.zeros(X.shape[1], np.int64))
    if verdict == DAMAGED or len(X.data) < X.indptr[-1]:
        raise ValueError("The sparse matrix is damaged: its indices point outside it.")
    if verdict == REPEATED:
        X = X.copy()
        X.has_canonical_format = X.has_sorted_indices = False
        X.sum_duplicates()
    return X
