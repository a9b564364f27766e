"""The caller's data in the form that compiled code reads, copied only if it must be or if the copy is small."""

from __future__ import annotations

import numpy as np

from widemargin.kernels.table import copy_nonzeros, count_nonzeros
from widemargin.machine.arrays import Array, Matrix, read_only
from widemargin.machine.compiler import jit
from widemargin.machine.threads import parallel_ranges

DISTINCT, REPEATED, DAMAGED = range(3)
LARGE = 2**20  # entries; a smaller array stays in the processor's cache, where its zeros cost little
MOST_DENSITY, MOST_COPIED = 0.25, 2**24  # of an array whose non-zeros are copied, which takes at most 200 MB
GLANCE = 200  # rows, which spare most dense arrays a count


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


def without_zeros(X: Array) -> Matrix:
    """The array, or CSR if it is large and mostly zeros: every pass over it is bound by the speed of memory."""
    rows, width = X.shape
    most = min(MOST_DENSITY * X.size, MOST_COPIED)
    if X.size < LARGE or np.mean(X[:: 1 + rows // GLANCE] != 0) * X.size > 1.2 * most:
        return X
    frozen, origin, counts = read_only(X), np.zeros(width, X.dtype), np.empty(rows, np.int64)
    parallel_ranges(lambda *span: count_nonzeros(frozen, origin, counts, *span), rows, width)
    if (stored := int(counts.sum())) > most:
        return X
    from scipy.sparse import csr_array  # slow to import

    values, columns = np.empty(stored, X.dtype), np.empty(stored, np.int32)
    starts = np.append(0, counts.cumsum()).astype(np.int32)
    parallel_ranges(lambda *span: copy_nonzeros(frozen, origin, values, columns, starts, *span), rows, width)
    return csr_array((values, columns, starts), shape=X.shape)


def laid_out(X: Matrix) -> Matrix:
    """A C-ordered array, or a CSR matrix over contiguous arrays with no column repeated in a row."""
    if isinstance(X, np.ndarray):
        return without_zeros(np.ascontiguousarray(X))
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
