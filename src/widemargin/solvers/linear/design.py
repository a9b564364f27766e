"""The data as a matrix [X, bias], and its products. Threads share large ones, in pieces fixed by its shape."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from widemargin.machine.arrays import Array, Matrix, aligned_empty, read_only
from widemargin.machine.compiler import jit
from widemargin.machine.properties import cached_property
from widemargin.machine.threads import parallel_map, stop_if_abandoned
from widemargin.solvers.linear.algebra import LARGEST_MATRIX, add_gram, padded, zero_square
from widemargin.solvers.linear.costs import Shape
from widemargin.solvers.linear.rows import (
    DenseRows,
    Rows,
    SparseRows,
    add,
    add_and_prefetch,
    add_squares,
    dot,
    scatter_outer,
    square,
)

WAKING_NANOSECONDS = 500_000  # less work than this does not repay waking a thread
PIECE_NANOSECONDS = 80_000
SLICE_NANOSECONDS = 50_000_000  # how long compiled code may keep Ctrl-C waiting
MOST_PIECES = 32
GRAM_BYTES = 2**23, 2**27  # for the pieces of one Gram matrix together: between these, a byte for each entry of X
COPIED_ENTRIES = 2**21
PACKED_ROWS = 64


@jit
def multiply(X: Rows, first: int, last: int, w: Array, out: Array) -> None:
    for i in range(first, last):
        out[i] = dot(X, i, w, 0)[0]


@jit
def square_rows(X: Rows, first: int, last: int, out: Array) -> None:
    for i in range(first, last):
        out[i] = square(X, i)[0]


@jit
def add_rows(X: Rows, first: int, last: int, weights: Array, out: Array) -> None:
    classes = len(out) // (X.width + 1)
    for i in range(first, last):
        for k in range(classes):
            if weights[i * classes + k] != 0:
                add(X, i, weights[i * classes + k], out, k * (X.width + 1))


@jit
def add_squared_rows(X: Rows, first: int, last: int, weights: Array, out: Array) -> None:
    for i in range(first, last):
        if weights[i] != 0:
            add_squares(X, i, weights[i], out)


@jit
def add_projections(X: Rows, first: int, last: int, weights: Array, v: Array, out: Array) -> None:
    i = -1  # each row waits for its turn until the next one is known
    for upcoming in range(first, last + 1):
        if upcoming == last or weights[upcoming] != 0:
            if i >= 0:
                add_and_prefetch(X, i, weights[i] * dot(X, i, v, 0)[0], out, min(upcoming, last - 1))
            i = upcoming


@jit
def add_outer_products(X: Rows, chosen: Array, weights: Array, pack: Array, out: Array) -> None:
    side = len(out)
    for sign in (1.0, -1.0):
        count = 0
        for k in range(len(chosen)):
            if weights[k] * sign > 0 and not scatter_outer(X, chosen[k], weights[k], out, side)[0]:
                for j in range(side):
                    pack[np.uint64(count * side + j)] = 0.0
                add(X, chosen[k], math.sqrt(weights[k] * sign), pack, count * side)
                count += 1
            if count == PACKED_ROWS or (count and k == len(chosen) - 1):
                add_gram(out, side, 0, sign, pack, 0, count)
                count = 0


def cut(length: int, pieces: float) -> list[tuple[int, int]]:
    """A range in equal parts, as many as the largest power of two that is not over `pieces`."""
    if pieces < 2:
        return [(0, length)]
    count = 1 << int(math.log2(pieces))
    return list(itertools.pairwise(length * k // count for k in range(count + 1)))


def shared_out(rows: int, nanoseconds: float, most: float = MOST_PIECES) -> list[tuple[int, int]]:
    """The pieces of a pass that takes so long."""
    for_threads = min(nanoseconds / PIECE_NANOSECONDS, most, MOST_PIECES) * (nanoseconds > WAKING_NANOSECONDS)
    return cut(rows, max(nanoseconds / SLICE_NANOSECONDS, for_threads))


class Design:
    """A matrix that is `laid_out`, with a last column that holds `bias`."""

    def __init__(self, X: Matrix, bias: float) -> None:
        self.X, self.bias = X, float(bias)
        self.n_rows, width = map(int, X.shape)
        self.size = width + 1
        self.rows: Rows
        if isinstance(X, np.ndarray):
            self.rows = DenseRows(read_only(X), width, self.bias)
        else:
            self.rows = SparseRows(read_only(X.data), read_only(X.indices), read_only(X.indptr), width, self.bias)
        self.shape = Shape(self.n_rows, self.size, X.size / max(self.n_rows, 1) + 1, not isinstance(X, np.ndarray))
        self.kept_row_gram: Array | None = None
        self.pieces = shared_out(self.n_rows, work := self.shape.pass_cost())
        self.summed_pieces = shared_out(self.n_rows, work, X.size / (16 * self.size))  # each needs a vector of its own

    def for_pieces(self, kernel: Callable[..., None], *arguments: Any) -> None:
        if len(self.pieces) == 1:
            kernel(self.rows, 0, self.n_rows, *arguments)
        else:
            parallel_map(lambda piece: kernel(self.rows, *piece, *arguments), self.pieces)

    def summed(self, kernel: Callable[..., None], *arguments: Any, classes: int = 1) -> Array:
        def partial_sum(piece: tuple[int, int]) -> Array:
            kernel(self.rows, *piece, *arguments, out := np.zeros(self.size * classes))
            return out

        if len(self.summed_pieces) == 1:
            return partial_sum(self.summed_pieces[0])
        return functools.reduce(np.ndarray.__iadd__, parallel_map(partial_sum, self.summed_pieces))

    def times(self, w: Array, out: Array) -> None:
        """out = Xw"""
        self.for_pieces(multiply, w, out)

    def weighted_sum(self, weights: Array) -> Array:
        """Xᵀ·weights. With several weights for each row, their sums share the pass and are laid end to end."""
        return self.summed(add_rows, weights, classes=len(weights) // self.n_rows)

    @cached_property
    def row_squares(self) -> Array:
        self.for_pieces(square_rows, out := np.empty(self.n_rows))
        return out

    def gram_diagonal(self, weights: Array) -> Array:
        return self.summed(add_squared_rows, weights)

    def gram_times(self, weights: Array, v: Array) -> Array:
        return self.summed(add_projections, weights, v)

    def add_gram(self, chosen: Array, weights: Array, out: Array, columns: Array | None = None) -> None:
        """out += Σ weight · xxᵀ over the chosen rows: on all columns, or on those listed and the bias."""
        size = self.size if columns is None else len(columns) + 1
        row_cost = self.shape.gram_cost(1, size)
        if columns is None and len(chosen) * row_cost < WAKING_NANOSECONDS:
            add_outer_products(self.rows, chosen, weights, np.empty(PACKED_ROWS * len(out)), out)
            return
        step = SLICE_NANOSECONDS / row_cost
        step = math.ceil(step if columns is None else min(step, COPIED_ENTRIES / self.shape.row_entries))

        def partial_sum(piece: tuple[int, int]) -> Array:
            total, pack = zero_square(size) if piece[0] else out, aligned_empty(PACKED_ROWS * padded(size), np.float64)
            for first in range(*piece, step):
                stop_if_abandoned()
                span = slice(first, min(first + step, piece[1]))
                rows, picked = self.rows, chosen[span]
                if columns is not None:
                    rows, picked = self.part(picked, columns).rows, np.arange(len(picked))
                add_outer_products(rows, picked, weights[span], pack, total)
            return total

        memory = min(max(self.X.size, GRAM_BYTES[0]), GRAM_BYTES[1])
        least = max(WAKING_NANOSECONDS, 16 * out.size)
        pieces = min(len(chosen) * row_cost / least, len(chosen), MOST_PIECES, max(2, memory / out.nbytes))
        for total in parallel_map(partial_sum, cut(len(chosen), pieces))[1:]:
            out += total

    def part(self, chosen: Array, columns: Array) -> Design:
        """A copy of some rows, on some columns in rising order."""
        rows = self.X[chosen]
        return Design(rows[:, columns] if self.shape.is_sparse else rows.take(columns, axis=1), self.bias)

    def sparse_columns(self, chosen: Array, columns: Array, scales: Array) -> Design:
        """The transpose of a sparse `part` with its bias, the chosen rows multiplied by `scales`."""
        part = self.part(chosen, columns).X.T.tocsr()
        values = np.concatenate([part.data * scales[part.indices], self.bias * scales])
        places = np.concatenate([part.indices, np.arange(len(chosen), dtype=part.indices.dtype)])
        starts = np.append(part.indptr, np.array(len(values), part.indptr.dtype))
        return Design(type(part)((values, places, starts), shape=(len(columns) + 1, len(chosen))), 0.0)

    def row_gram(self, chosen: Array) -> Array:
        """The inner products among the chosen rows, which rise. If these are most of a few rows, all are kept."""
        if self.n_rows > min(3 * len(chosen), LARGEST_MATRIX):
            return self.inner_products(chosen)
        if self.kept_row_gram is None:
            self.kept_row_gram = self.inner_products(np.arange(self.n_rows))
        return self.kept_row_gram.take(chosen, axis=0).take(chosen, axis=1)

    def inner_products(self, chosen: Array) -> Array:
        out, width = zero_square(len(chosen) + 1), self.size - 1
        step = width if self.shape.is_sparse else COPIED_ENTRIES // len(chosen)
        for first in range(0, width, step):
            block = self.X[chosen].T.tocsr() if self.shape.is_sparse else self.X[chosen, first : first + step].T.copy()
            Design(block, 0.0).add_gram(np.arange(block.shape[0]), np.ones(block.shape[0]), out)
        out += self.bias**2
        return out
