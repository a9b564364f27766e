"""Feature indices can be huge and scattered. These renumber them, so that memory follows the non-zeros."""

from __future__ import annotations

from typing import Any

import numpy as np

from widemargin.machine.arrays import Array, Matrix

TABLE_SLACK = 8  # an array with an entry for every index may be so many times longer than the indices given


def csr(*arguments: Any, **options: Any) -> Matrix:
    from scipy.sparse import csr_array  # a fifth of a command's start-up, which dense rows can do without

    return csr_array(*arguments, **options)


def distinct(indices: Array) -> Array:
    if indices.max(initial=0) > TABLE_SLACK * len(indices):
        return np.unique(indices)
    seen = np.zeros(int(indices.max(initial=0)) + 1, bool)
    seen[indices] = True
    return np.flatnonzero(seen)


def locate(columns: Array, indices: Array) -> Array:
    """The place of each index among the rising `columns`, or −1."""
    end = int(max(indices.max(initial=0), columns.max(initial=0))) + 1
    if end > TABLE_SLACK * len(indices):
        places = columns.searchsorted(indices)
        return np.where(np.append(columns, -1)[places] == indices, places, -1).astype(np.int32)
    table = np.full(end, -1, np.int32)
    table[columns] = np.arange(len(columns))
    return table.take(indices)


def narrowed(X: Matrix, columns: Array) -> Matrix:
    """These columns of a CSR matrix, and one more with the length of what each row has elsewhere.

    Dot products with rows that use only these columns stay the same, and so do Euclidean distances to them.
    """
    places, shape = locate(columns, X.indices), (X.shape[0], len(columns) + 1)
    if not len(elsewhere := np.flatnonzero(places < 0)):
        return csr((X.data, places, X.indptr), shape=shape)
    rows, firsts = np.unique(X.indptr.searchsorted(elsewhere, "right") - 1, return_index=True)
    lengths = np.hypot.reduceat(np.abs(X.data[elsewhere]), firsts)
    known = csr((X.data[places >= 0], places[places >= 0], X.indptr - elsewhere.searchsorted(X.indptr)), shape)
    return known + csr((lengths, (rows, np.full(len(rows), len(columns)))), shape=shape)


def widened(X: Matrix, columns: Array, width: int) -> Matrix:
    """Undo `narrowed`, for rows that had nothing elsewhere."""
    X = csr(X)
    return csr((X.data, columns[X.indices], X.indptr), shape=(X.shape[0], width))


def with_width(X: Matrix, width: int) -> Matrix:
    """A CSR matrix with empty columns added, or its last columns dropped."""
    if X.shape[1] > width:
        return X[:, :width]
    return type(X)((X.data, X.indices, X.indptr), shape=(X.shape[0], width))
