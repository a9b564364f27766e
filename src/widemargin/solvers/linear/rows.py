"""What compiled code can do with one row, dense or sparse. Every row ends with the constant feature `bias`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from llvmlite import ir

from widemargin.machine.arrays import CACHE_LINE
from widemargin.machine.vectors import INT32, Cell, Pointer, Value, call, constant, loop, minimum, staged, when, where
from widemargin.solvers.linear.algebra import increase, over_span

PREFETCHED_LINES = 6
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


def stored_span(X: SparseRows, i: Value) -> tuple[Value, Value]:
    return X.starts[i].astype(np.int64), X.starts[i + 1].astype(np.int64)


def over_row(X: Rows, i: Value, term: Callable[[Value, Value], Value]) -> Value:
    """The sum of `term(x, j)` over a row, where x is a float64 vector of its entries from column j on."""
    total = term(X.bias.splat(1), X.width).reduce(Value.__add__)
    if isinstance(X, DenseRows):
        row = X.values + i * X.width
        return total + over_span(X.width, lambda j, count: term(row.vector(j, count).astype(np.float64), j))
    begin, last = stored_span(X, i)
    for count in (4, 1):  # separate sums hide the latency of an addition
        end = begin + (last - begin) // count * count
        partials = [Cell(constant(0.0, np.float64, 1)) for _ in range(count)]
        for k in loop(begin, end, count):
            for offset, partial in enumerate(partials):
                x = X.values.vector(k + offset, 1).astype(np.float64)
                partial.value = partial.value + term(x, X.columns[k + offset])
        for partial in partials:
            total = total + partial.value.reduce(Value.__add__)
        begin = end
    return total


@staged("float64")
def dot(X: Rows, i: Value, w: Pointer, at: Value) -> tuple[Value]:
    """xᵢ · w[at:]"""
    return (over_row(X, i, lambda x, j: x * (w + at).vector(j, x.lanes)),)


@staged("float64")
def square(X: Rows, i: Value) -> tuple[Value]:
    """xᵢ · xᵢ"""
    return (over_row(X, i, lambda x, _: x * x),)


@staged()
def add(X: Rows, i: Value, factor: Value, out: Pointer, at: Value) -> None:
    """out[at:] += factor · xᵢ"""
    over_row(X, i, lambda x, j: increase(out + at, j, x * factor))


@staged()
def add_squares(X: Rows, i: Value, factor: Value, out: Pointer) -> None:
    """out += factor · xᵢ²"""
    over_row(X, i, lambda x, j: increase(out, j, x * x * factor))


@staged()
def prefetch(X: Rows, i: Value) -> None:
    """Start to load the head of a row, which the processor cannot foresee when rows come in random order."""
    heads = [X.values + i * X.width] if isinstance(X, DenseRows) else [X.values + X.starts[i], X.columns + X.starts[i]]
    for head in heads:
        for line in range(PREFETCHED_LINES):
            address = head.address(line * CACHE_LINE // head.dtype.itemsize, ir.IntType(8))
            call("llvm.prefetch.p0", ir.VoidType(), address, INT32(0), INT32(3), INT32(1))  # read, keep, data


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
