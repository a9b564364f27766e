"""Sequential minimal optimisation on a block whose kernel tile is at hand.

A step raises the variable with the highest residual, and lowers the partner that gains the most by a second-order
estimate (Fan, Chen and Lin, 2005). Residuals are kept in the tile's precision, centred and scaled; β is float64.
"""

from __future__ import annotations

import numpy as np

from widemargin.kernels.base import Tiles
from widemargin.machine.arrays import Array
from widemargin.machine.compiler import jit
from widemargin.machine.vectors import (
    Cell,
    Pointer,
    Value,
    constant,
    lane_numbers,
    lanes,
    loop,
    maximum,
    minimum,
    staged,
    where,
)
from widemargin.solvers.dual.selection import Active, Survey

DUST = 2.0**-42  # what is left of a variable's room, as a share of the step, when rounding alone kept it from its bound
FLAT = 1e-30  # stands for a curvature of zero or less


class ArgMax:
    """The place of the largest value among the vectors offered."""

    def __init__(self, dtype: np.dtype[np.floating]) -> None:
        self.count, self.integer = 2 * lanes(dtype), f"i{dtype.itemsize}"
        self.best = Cell(constant(-np.inf, dtype, self.count))
        self.start = Cell(constant(0, self.integer, self.count))

    def offer(self, start: Value, values: Value) -> None:
        self.start.value = where(values > self.best.value, start.astype(self.integer), self.start.value)
        self.best.value = maximum(self.best.value, values)

    def result(self) -> tuple[Value, Value]:
        best, places = self.best.value.reduce(maximum), self.start.value + lane_numbers(self.count, self.integer)
        return where(self.best.value < best, places.like(2**30), places).reduce(minimum), best


@staged("int64", "float64")
def update_and_find_top(
    residual: Pointer, barred: Pointer, tile: Pointer, i: Value, j: Value, step: Value, size: Value
) -> tuple[Value, Value]:
    """Apply the last step, and find the highest residual that can rise."""
    top, step = ArgMax(tile.dtype), step.astype(tile.dtype)
    for at in loop(0, size, n := top.count):
        change = (tile + i * size).vector(at, n) - (tile + j * size).vector(at, n)
        residual[at] = updated = residual.vector(at, n) - change * step
        top.offer(at, updated - barred.vector(at, n))
    return top.result()


@staged("int64", "float64")
def find_partner(
    residual: Pointer, barred: Pointer, diagonal: Pointer, tile: Pointer, i: Value, size: Value
) -> tuple[Value, Value]:
    """The best variable to lower as `i` rises, and the widest violation that `i` is part of."""
    best, top, own = ArgMax(tile.dtype), residual[i], diagonal[i]
    flat = abs(own) * float(np.finfo(tile.dtype).eps) + FLAT
    widest = Cell(constant(0, tile.dtype, best.count))
    for at in loop(0, size, n := best.count):
        slope = maximum(top - residual.vector(at, n) - barred.vector(at, n), 0.0)
        curvature = maximum(diagonal.vector(at, n) + own - (tile + i * size).vector(at, n) * 2.0, flat)
        best.offer(at, slope * slope / curvature)
        widest.value = maximum(widest.value, slope)
    return best.result()[0], widest.value.reduce(maximum)


@jit(inline=True)
def moved(beta: float, step: float, bound: float, size: float) -> float:
    """`beta + step`, or exactly `bound` if that is all but reached."""
    return bound if abs(bound - beta) - abs(step) <= DUST * size else beta + step


@jit
def solve_blocks(
    active: Active,
    survey: Survey,
    problems: Array,
    chosen: Array,
    start: Array,
    stop: Array,
    tiles: Tiles,
    tolerance: Array,
    most_steps: Array,
    steps: Array,
) -> None:
    """Bring each problem's block to within its tolerance, in place, and add to its `steps`."""
    for job in range(len(problems)):
        b, block, size = problems[job], chosen[start[job] : stop[job]], tiles.stride[job]
        tile = tiles.values[tiles.start[job] :]
        top, bottom = survey.top[b], survey.bottom[b]
        unit = max(top[0] - bottom[0], top[1] - bottom[1])
        work = np.empty((6, size), tile.dtype)
        residual, diagonal, cannot_rise, cannot_fall = work[0], work[1], work[2:4], work[4:6]
        groups = 1
        for k in range(size):
            residual[k] = diagonal[k] = 0
            cannot_rise[0, k] = cannot_rise[1, k] = cannot_fall[0, k] = cannot_fall[1, k] = np.inf
            if k < len(block):
                v = block[k]
                g = active.group[v]
                groups = max(groups, g + 1)
                centre = top[g] if top[g] > -np.inf else bottom[g]
                residual[k] = (active.target[v] - active.f[v >> active.shift] - centre) / unit
                diagonal[k] = tile[k * size + k]
                cannot_rise[g, k] = 0.0 if active.beta[v] < active.hi[v] else np.inf
                cannot_fall[g, k] = 0.0 if active.beta[v] > active.lo[v] else np.inf

        i = j = g = settled = taken = np.int64(0)
        step = 0.0
        while settled < groups and taken < most_steps[job]:
            g = groups - 1 - g  # two groups take turns
            i, highest = update_and_find_top(residual, cannot_rise[g], tile, i, j, step / unit, size)
            j, violation = find_partner(residual, cannot_fall[g], diagonal, tile, i, size)
            if highest == -np.inf or violation * unit <= tolerance[job]:
                settled, step = settled + 1, 0.0
                continue
            up, down = block[i], block[j]
            rising, falling = active.beta[up], active.beta[down]
            curvature = max(np.float64(diagonal[i]) + diagonal[j] - 2.0 * tile[i * size + j], 1e-300)
            step = (residual[i] - residual[j]) * unit / curvature
            step = min(step, active.hi[up] - rising, falling - active.lo[down])
            magnitude = max(step, abs(rising), abs(falling))
            active.beta[up] = moved(rising, step, active.hi[up], magnitude)
            active.beta[down] = moved(falling, -step, active.lo[down], magnitude)
            cannot_fall[g, i] = cannot_rise[g, j] = 0
            cannot_rise[g, i] = 0.0 if active.beta[up] < active.hi[up] else np.inf
            cannot_fall[g, j] = 0.0 if active.beta[down] > active.lo[down] else np.inf
            settled, taken = 0, taken + 1
        steps[job] = taken
