"""The passes over a block's residuals that SMO makes, as staged vector code. Each takes whole pairs of vectors.

They are built for both precisions and choose as they run, so that the code around them is compiled only once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from widemargin.machine.arrays import CACHE_LINE
from widemargin.machine.staging import Cell, Pointer, loop, staged, when
from widemargin.machine.vectors import Value, constant, lane_numbers, lanes, maximum, minimum, where

FLAT = 1e-30  # stands for a curvature of zero or less
AHEAD = 256  # places: how far before its use a value is asked for, since a row is seldom in the processor's cache
GROUP = 4  # rows added at a time

RESIDUAL, DIAGONAL, STORED, WAITING, VECTORS = 0, 1, 2, 6, 10
RISE, FALL = 0, 1


class Board(NamedTuple):
    """The bytes of a block's kernel `values` and of its `VECTORS`, which have `size` places each from `origin` on.

    Vector `STORED + 2 * group + way` is how far a row's best variable for moving that way lags its residual, or ∞ if
    it has none. A row whose values are not there yet has that among the `WAITING` vectors instead.
    In a row that begins at r, place c is `values[r + c]`, or from `split` on, `values[r + c + jump]`.
    """

    vectors: Any
    values: Any
    itemsize: Any
    origin: Any
    size: Any
    split: Any
    jump: Any


def on_board(*results: str) -> Callable[[Callable[..., Any]], Any]:
    """`staged`, for a function that is first given a board. It sees the bytes as numbers."""

    def decorate(function: Callable[..., Any]) -> Any:
        def in_either_precision(board: Board, *arguments: Any) -> list[Value]:
            cells = [Cell(constant(0, name)) for name in results]
            for dtype in map(np.dtype, (np.float32, np.float64)):
                with when(board.itemsize.equals(dtype.itemsize)):
                    vectors, values = board.vectors.view(dtype) + board.origin, board.values.view(dtype)
                    found = function(board._replace(vectors=vectors, values=values), *arguments) or ()
                    for cell, name, value in zip(cells, results, found, strict=True):
                        cell.value = value.astype(name)
            return [cell.value for cell in cells]

        return staged(*results)(in_either_precision)

    return decorate


def vector(board: Board, number: Value | int) -> Pointer:
    start: Pointer = board.vectors + board.size * number
    return start


def offset(board: Board, place: Value) -> Value:
    return where(place < board.split, place, place + board.jump)


def prefetch(board: Board, row: Value, place: Value, count: int) -> None:
    for line in range(0, count, CACHE_LINE // board.values.dtype.itemsize):
        board.values.prefetch(row + offset(board, place) + line)


def along(board: Board, row: Value, count: int) -> Iterator[Value]:
    """Loop over the places, `count` at a time, with the values of a row fetched ahead."""
    for at in loop(0, minimum(board.size, AHEAD), count):
        prefetch(board, row, at, count)
    for at in loop(0, board.size, count):
        prefetch(board, row, minimum(at + AHEAD, board.size - count), count)
        yield at


class ArgMax:
    """The largest value that each lane has been offered, and its place."""

    def __init__(self, dtype: np.dtype[np.floating]) -> None:
        self.count, self.integer = 2 * lanes(dtype), f"i{dtype.itemsize}"
        self.best = Cell(constant(-np.inf, dtype, self.count))
        self.start = Cell(constant(0, self.integer, self.count))

    def offer(self, start: Value, values: Value) -> None:
        self.start.value = where(values > self.best.value, start.astype(self.integer), self.start.value)
        self.best.value = maximum(self.best.value, values)

    @property
    def places(self) -> Value:
        return self.start.value + lane_numbers(self.count, self.integer)

    def result(self) -> tuple[Value, Value]:
        best = self.best.value.reduce(maximum)
        return where(self.best.value < best, self.places.like(2**30), self.places).reduce(minimum), best


@on_board("float64")
def get(board: Board, number: Value, place: Value) -> tuple[Value]:
    return (vector(board, number)[place],)


@on_board()
def put(board: Board, number: Value, place: Value, value: Value) -> None:
    vector(board, number)[place] = value.astype(board.vectors.dtype)


@on_board("float64")
def kernel_value(board: Board, row: Value, place: Value) -> tuple[Value]:
    return (board.values[row + offset(board, place)],)


@on_board("int64", "float64")
def update_and_find_top(board: Board, group: Value, raised: Value, lowered: Value, step: Value) -> tuple[Value, Value]:
    """Apply the last step, given where its rows' values begin, and find the highest residual that can rise."""
    residual, lag, values = vector(board, RESIDUAL), vector(board, STORED + 2 * group + RISE), board.values
    top, step = ArgMax(values.dtype), step.astype(values.dtype)
    for at in along(board, lowered, n := top.count):
        change = values.vector(raised + offset(board, at), n) - values.vector(lowered + offset(board, at), n)
        residual[at] = updated = residual.vector(at, n) - change * step
        top.offer(at, updated - lag.vector(at, n))
    return top.result()


@on_board("int64", "float64", "float64", "float64")
def find_partner(board: Board, group: Value, row: Value, i: Value, top: Value) -> tuple[Value, Value, Value, Value]:
    """The best place to lower as `i` rises from `top`, the pair's slope and curvature, and the lowest that can fall."""
    residual, diagonal, values = vector(board, RESIDUAL), vector(board, DIAGONAL), board.values
    lag, own, high = vector(board, STORED + 2 * group + FALL), diagonal[i], top.astype(values.dtype)
    best, flat = ArgMax(values.dtype), abs(own) * float(np.finfo(values.dtype).eps) + FLAT
    lowest = Cell(constant(np.inf, values.dtype, best.count))
    for at in along(board, row, n := best.count):
        level = residual.vector(at, n) + lag.vector(at, n)
        slope = maximum(high - level, 0.0)
        curvature = maximum(diagonal.vector(at, n) + own - values.vector(row + offset(board, at), n) * 2.0, flat)
        best.offer(at, slope * slope / curvature)
        lowest.value = minimum(lowest.value, level)
    j = best.result()[0].astype(np.int64)
    low, own, other, shared = (
        each.astype(np.float64) for each in (residual[j] + lag[j], own, diagonal[j], values[row + offset(board, j)])
    )
    return j, top - low, own + other - shared * 2.0, lowest.value.reduce(minimum)


@on_board("float64")
def best_of_each_lane(
    board: Board, lags: Value, sign: Value, sets: Value, values: Pointer, places: Pointer
) -> tuple[Value]:
    """The largest sign · residual − lag in each set of places that are `sets` apart, and the largest of all."""
    residual, lag = vector(board, RESIDUAL), vector(board, lags)
    largest = Cell(constant(-np.inf, residual.dtype))
    for first in loop(0, sets, n := 2 * lanes(residual.dtype)):
        best = ArgMax(residual.dtype)
        for at in loop(first, board.size, sets):
            best.offer(at, residual.vector(at, n) * sign.astype(residual.dtype) - lag.vector(at, n))
        values[first], places[first] = best.best.value.astype(np.float64), best.places.astype(np.int64)
        largest.value = maximum(largest.value, best.best.value.reduce(maximum))
    return (largest.value,)


@on_board("int64")
def count_violators(board: Board, group: Value, highest: Value, lowest: Value) -> tuple[Value]:
    """How many stored rows have a part in some violating pair of a group."""
    residual, dtype = vector(board, RESIDUAL), board.vectors.dtype
    rise, fall = (vector(board, STORED + 2 * group + way) for way in (RISE, FALL))
    count = Cell(constant(0, f"i{dtype.itemsize}", n := 2 * lanes(dtype)))
    for at in loop(0, board.size, n):
        level = residual.vector(at, n)
        above = level - rise.vector(at, n) - lowest.astype(dtype)
        below = highest.astype(dtype) - level - fall.vector(at, n)
        count.value = where(maximum(above, below) > 0.0, count.value + 1, count.value)
    return (count.value.reduce(lambda a, b: a + b),)


@on_board()
def sum_rows(board: Board, rows: Pointer, weights: Pointer, count: Value, sums: Pointer) -> None:
    """The weighted sum, in float64, of the `count` rows that begin at `rows`."""
    n = 2 * lanes(board.values.dtype)
    for at in loop(0, board.size, n):
        sums[at] = constant(0, np.float64, n)
    for first in loop(0, count, GROUP):
        begins = [rows[minimum(first + k, count - 1)] for k in range(2 * GROUP)]
        factors = [where(first + k < count, weights[minimum(first + k, count - 1)], 0.0) for k in range(GROUP)]
        for at in loop(0, board.size, n):
            total = sums.vector(at, n)
            for begin, later, factor in zip(begins, begins[GROUP:], factors, strict=False):
                prefetch(board, later, at, n)
                total = total + board.values.vector(begin + offset(board, at), n).astype(np.float64) * factor
            sums[at] = total


@on_board()
def copy_row(board: Board, row: Value, source: Pointer, begin: Value, offsets: Pointer) -> None:
    """Fill a row of the board with the values at these `offsets` from `begin`, among the bytes of `source`."""
    values, out = source.view(board.values.dtype) + begin, board.values + row
    for at in loop(0, board.size, GROUP):
        for k in range(GROUP):
            out[at + k] = values[offsets[at + k]]
