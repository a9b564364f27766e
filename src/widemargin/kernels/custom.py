"""A kernel that the user computes: a function of two collections of objects, which need not be vectors."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from widemargin.kernels.base import Kernel, Spans, Tiles
from widemargin.kernels.stored import bounds_from_diagonal
from widemargin.machine.arrays import Array, read_only, scattered
from widemargin.machine.compiler import jit
from widemargin.machine.threads import parallel_ranges

GramFunction: TypeAlias = Callable[[Any, Any], Any]

ASYMMETRY = 1e-4  # of the largest value: far above float32's rounding
BLOCK = 256


def count_rows(X: Any) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def take_rows(X: Any, rows: Array | slice) -> Any:
    """Some rows of a list, an array, a sparse matrix or a data frame, in the same kind of container."""
    if isinstance(X, list | tuple) and not isinstance(rows, slice):
        return [X[row] for row in rows]
    return getattr(X, "iloc", X)[rows]


def evaluate(function: GramFunction, A: Any, B: Any) -> Array:
    values = function(A, B)
    values = np.ascontiguousarray(values.toarray() if hasattr(values, "toarray") else values, np.float64)
    if values.shape != (shape := (count_rows(A), count_rows(B))):
        raise ValueError(f"The kernel function returned shape {values.shape}, where {shape} was expected.")
    if not np.isfinite(values.sum()):
        raise ValueError("The kernel function returned NaN or infinity.")
    return values


@jit(reorder=True)
def skew_product(matrix: Array, v: Array, start: int, stop: int) -> Array:
    """What some rows add to (K − Kᵀ) v."""
    product = np.zeros(len(v))
    for i in range(start, stop):
        row, weight, total = matrix[i], v[i], 0.0
        for j in range(len(v)):
            total += row[j] * v[j]
            product[j] -= row[j] * weight
        product[i] += total
    return product


def check_symmetric(matrix: Array) -> None:
    """Reading a transpose is slow, so one product finds the row that is least like its column."""
    matrix, v = read_only(matrix), 1 + scattered(np.arange(len(matrix)))
    worst = np.abs(sum(parallel_ranges(partial(skew_product, matrix, v), len(v), len(v)))).argmax()
    difference = np.abs(matrix[worst] - matrix[:, worst]).max()
    if difference > ASYMMETRY * np.abs(matrix.diagonal()).max() and difference > ASYMMETRY * np.abs(matrix).max():
        raise ValueError(
            f"The kernel matrix is not symmetric: K[i, j] and K[j, i] differ by up to {difference:.3g}. "
            "Its rows and columns must be the same training rows in the same order; if they are, use (K + K.T) / 2."
        )


class CallableKernel(Kernel):
    """For a Gram matrix too large to keep: the function is called on blocks of at most `block_values` values."""

    cycles = 100.0
    definite = None
    reentrant = False

    def __init__(self, function: GramFunction, X: Any, block_values: int) -> None:
        self.function, self.X, self.block_values = function, X, block_values
        rows, side, diagonal = np.arange(count_rows(X)), min(BLOCK, int(block_values**0.5)), []
        for start in rows[::side]:
            block = take_rows(X, rows[start : start + side])
            check_symmetric(square := evaluate(function, block, block))
            diagonal.append(square.diagonal().copy())
        self.scale, self.error = bounds_from_diagonal(np.concatenate(diagonal))

    def pack(self, columns: Spans) -> list[Any]:
        return [take_rows(self.X, columns.rows[start:stop]) for start, stop in zip(*columns[1:], strict=True)]

    def fill(self, rows: Spans, packed: list[Any], tiles: Tiles) -> None:
        for job in np.flatnonzero(rows.sizes).tolist():
            chosen, width = rows.rows[rows.start[job] : rows.stop[job]], count_rows(packed[job])
            tile, step = tiles.matrix(job, len(chosen)), max(1, self.block_values // width)
            tile[:, width:] = 0
            for top in range(0, len(chosen), step):
                block = take_rows(self.X, chosen[top : top + step])
                tile[top : top + step, :width] = evaluate(self.function, block, packed[job])

    def add_products(self, targets: Spans, sources: Spans, weights: Array, out: Array) -> None:
        packed = self.pack(sources)
        for job in np.flatnonzero(sources.sizes):
            factors = weights[sources.start[job] : sources.stop[job]]
            step = max(1, self.block_values // len(factors))
            for top in range(targets.start[job], targets.stop[job], step):
                part = slice(top, min(top + step, targets.stop[job]))
                out[part] += evaluate(self.function, take_rows(self.X, targets.rows[part]), packed[job]) @ factors
