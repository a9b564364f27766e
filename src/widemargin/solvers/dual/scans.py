"""The passes over a block's residuals that SMO makes, as staged vector code. Each takes whole pairs of vectors."""

from __future__ import annotations

import numpy as np

from widemargin.machine.staging import Cell, Pointer, loop, staged
from widemargin.machine.vectors import Value, constant, lane_numbers, lanes, maximum, minimum, where

FLAT = 1e-30  # stands for a curvature of zero or less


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


@staged("int64", "float64")
def update_and_find_top(
    residual: Pointer, barred: Pointer, values: Pointer, raised: Value, lowered: Value, step: Value, size: Value
) -> tuple[Value, Value]:
    """Apply the last step, given where its rows' values begin, and find the highest residual that can rise."""
    top, step = ArgMax(values.dtype), step.astype(values.dtype)
    for at in loop(0, size, n := top.count):
        change = (values + raised).vector(at, n) - (values + lowered).vector(at, n)
        residual[at] = updated = residual.vector(at, n) - change * step
        top.offer(at, updated - barred.vector(at, n))
    return top.result()


@staged("int64", "float64")
def find_partner(
    residual: Pointer,
    barred: Pointer,
    diagonal: Pointer,
    values: Pointer,
    row: Value,
    i: Value,
    top: Value,
    size: Value,
) -> tuple[Value, Value]:
    """The best variable to lower as `i` rises from `top`, and the lowest residual that can fall."""
    best, top, own = ArgMax(values.dtype), top.astype(values.dtype), diagonal[i]
    flat = abs(own) * float(np.finfo(values.dtype).eps) + FLAT
    lowest = Cell(constant(np.inf, values.dtype, best.count))
    for at in loop(0, size, n := best.count):
        level = residual.vector(at, n) + barred.vector(at, n)
        slope = maximum(top - level, 0.0)
        curvature = maximum(diagonal.vector(at, n) + own - (values + row).vector(at, n) * 2.0, flat)
        best.offer(at, slope * slope / curvature)
        lowest.value = minimum(lowest.value, level)
    return best.result()[0], lowest.value.reduce(minimum)


@staged("float64")
def best_of_each_lane(
    residual: Pointer, barred: Pointer, sign: Value, size: Value, sets: Value, values: Pointer, places: Pointer
) -> tuple[Value]:
    """The largest sign · residual − barred in each set of places that are `sets` apart, and the largest of all."""
    largest = Cell(constant(-np.inf, residual.dtype))
    for first in loop(0, sets, n := 2 * lanes(residual.dtype)):
        best = ArgMax(residual.dtype)
        for at in loop(first, size, sets):
            best.offer(at, residual.vector(at, n) * sign.astype(residual.dtype) - barred.vector(at, n))
        values[first], places[first] = best.best.value, best.places.astype(np.int64)
        largest.value = maximum(largest.value, best.best.value.reduce(maximum))
    return (largest.value,)
