"""What compiled code can do with one row, dense or sparse. Every row ends with the constant feature `bias`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from widemargin.machine.arrays import CACHE_LINE
from widemargin.machine.staging import Cell, Pointer, loop, staged, when
from widemargin.machine.vectors import INT32, Value, builder, constant, minimum, where
from widemargin.solvers.linear.algebra import LANES, increase, over_span

PREFETCHED_ENTRIES = 48
GROUP = 4  # a matrix of weights has a multiple of so many columns
SCATTER_SHARE = 6  # a row's outer product is scattered if under one entry in so many is stored


class DenseRows(NamedTuple):
    values: Any
    width: Any
    bias: Any


class SparseRows(NamedTuple):
    """CSR, with no column repeated in a row."""

    values: Any
    columns: Any
    starts: Any
    width: Any
    bias: Any


Rows: TypeAlias = DenseRows | SparseRows
Columns: TypeAlias = Value | list[Value]
"""Where a vector's entries belong: from one column on, or each in its own."""


def stored_span(X: SparseRows, i: Value) -> tuple[Value, Value]:
    return X.starts[i].astype(np.int64), X.starts[i + 1].astype(np.int64)


def read(array: Pointer, columns: Columns, count: int) -> Value:
    if isinstance(columns, Value):
        return array.vector(columns, count)
    vector = array[columns[0]].splat(count).code
    for lane, column in enumerate(columns[1:], 1):  # most processors' own gather is slower
        vector = builder.get().insert_element(vector, array[column].code, INT32(lane))
    return Value(vector)


def add_at(array: Pointer, columns: Columns, amount: Value) -> Value:
    if isinstance(columns, Value):
        return increase(array, columns, amount)
    sums = read(array, columns, amount.lanes) + amount
    for lane, column in enumerate(columns):
        array[column] = sums.shuffle([lane])
    return amount


def over_row(X: Rows, i: Value, term: Callable[[Value, Columns], Value]) -> Value:
    """The sum of `term(x, columns)` over a row, where x is a float64 vector of its entries."""
    total = term(X.bias.splat(1), X.width).reduce(Value.__add__)
    if isinstance(X, DenseRows):
        row = X.values + i * X.width
        return total + over_span(X.width, lambda j, count: term(row.vector(j, count).astype(np.float64), j))
    first, last = stored_span(X, i)

    def stored(k: Value, count: int) -> Value:
        columns = [X.columns[first + k + lane] for lane in range(count)]
        return term(X.values.vector(first + k, count).astype(np.float64), columns)

    return total + over_span(last - first, stored, counts=(4, 1))


@staged("float64")
def dot(X: Rows, i: Value, w: Pointer, at: Value) -> tuple[Value]:
    """xᵢ · w[at:]"""
    return (over_row(X, i, lambda x, columns: x * read(w + at, columns, x.lanes)),)


@staged("float64")
def square(X: Rows, i: Value) -> tuple[Value]:
    """xᵢ · xᵢ"""
    return (over_row(X, i, lambda x, _: x * x),)


@staged()
def add(X: Rows, i: Value, factor: Value, out: Pointer, at: Value) -> None:
    """out[at:] += factor · xᵢ"""
    over_row(X, i, lambda x, columns: add_at(out + at, columns, x * factor))


@staged()
def add_squares(X: Rows, i: Value, factor: Value, out: Pointer) -> None:
    """out += factor · xᵢ²"""
    over_row(X, i, lambda x, columns: add_at(out, columns, x * x * factor))


def entries(X: Rows, i: Value) -> Iterator[tuple[Value, Value]]:
    """A `loop` over a row's numbers and their columns."""
    if isinstance(X, DenseRows):
        for j in loop(0, X.width):
            yield X.values[i * X.width + j].astype(np.float64), j
    else:
        for k in loop(*stored_span(X, i)):
            yield X.values[k].astype(np.float64), X.columns[k].astype(np.int64)
    yield X.bias, X.width


@staged()
def dots(X: Rows, i: Value, W: Pointer, columns: Value, out: Pointer) -> None:
    """out = xᵢᵀW"""

    def some_columns(first: Value, count: int) -> Value:
        totals = {offset: Cell(constant(0.0, np.float64, GROUP)) for offset in range(0, count, GROUP)}
        for x, j in entries(X, i):
            for offset, total in totals.items():
                total.value = total.value + (W + j * columns + first).vector(offset, GROUP) * x
        for offset, total in totals.items():
            out[first + offset] = total.value
        return constant(0.0, np.float64)

    over_span(columns, some_columns, counts=(8 * GROUP, 5 * GROUP, 3 * GROUP, 2 * GROUP, GROUP))


@staged()
def add_to_columns(X: Rows, i: Value, factors: Pointer, W: Pointer, columns: Value) -> None:
    """W += xᵢ · factorsᵀ, where most factors may be zero."""
    for first in loop(0, columns, GROUP):
        group = factors.vector(first, GROUP)
        with when(abs(group).reduce(Value.__add__) > 0):
            for x, j in entries(X, i):
                increase(W + first, j * columns, group * x)


def fetch(array: Pointer, entries: int) -> None:
    for offset in range(0, entries, CACHE_LINE // array.dtype.itemsize):
        array.prefetch(offset)


@staged()
def prefetch(X: Rows, i: Value) -> None:
    """Start to load the head of a row, which the processor cannot foresee when rows come in random order."""
    heads = [X.values + i * X.width] if isinstance(X, DenseRows) else [X.values + X.starts[i], X.columns + X.starts[i]]
    for head in heads:
        fetch(head, PREFETCHED_ENTRIES)


@staged()
def add_and_prefetch(X: Rows, i: Value, factor: Value, out: Pointer, upcoming: Value) -> None:
    """out += factor · xᵢ, for a row that was just read. Memory would idle meanwhile, so it loads a dense `upcoming`."""

    def term(x: Value, columns: Columns) -> Value:
        if isinstance(X, DenseRows) and isinstance(columns, Value) and x.lanes > LANES:
            fetch(X.values + upcoming * X.width + columns, x.lanes)
        return add_at(out, columns, x * factor)

    over_row(X, i, term)


@staged("int64")
def scatter_outer(X: Rows, i: Value, factor: Value, out: Pointer, side: Value) -> tuple[Value]:
    """out += factor · xᵢxᵢᵀ, if the row is sparse enough for that to beat dense arithmetic. Returns 1 if it was."""
    if isinstance(X, DenseRows):
        return (constant(0),)
    first, last = stored_span(X, i)
    is_thin = (last - first) * SCATTER_SHARE < side
    with when(is_thin):
        for a in loop(first, last):
            j, scaled = X.columns[a].astype(np.int64), X.values[a].astype(np.float64) * factor
            for b in loop(a, last):
                k = X.columns[b].astype(np.int64)
                increase(out, minimum(j * side + k, k * side + j), X.values.vector(b, 1).astype(np.float64) * scaled)
            increase(out, j * side + X.width, X.bias.splat(1) * scaled)
        increase(out, X.width * side + X.width, X.bias.splat(1) * X.bias * factor)
    return (where(is_thin, constant(1), 0),)
