"""Sequential minimal optimisation on a Gram matrix that lies whole in memory.

There a row costs no more than reading it, so a step takes its two rows where they lie and keeps every residual up to
date, with no working set to choose. Once few columns are still in play, their values are copied side by side.
The values are float32 and the residuals float64, so the only error of a residual is the rounding of the values.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from widemargin.kernels.stored import Store
from widemargin.machine.arrays import CACHE_LINE, Array
from widemargin.machine.compiler import jit
from widemargin.machine.staging import Cell, Pointer, loop, staged
from widemargin.machine.vectors import Value, constant, lanes, maximum, where
from widemargin.solvers.dual.scans import FLAT, ArgMax
from widemargin.solvers.dual.steps import take_step
from widemargin.solvers.dual.survey import Active

STINT = 100  # steps between looks at how many columns are in play
NARROWER = 3  # times: what makes copying them pay
WIDEST_TILE = 2048
TILE_REDUCTION = 0.1  # of the violation, after which other columns have come into play, and many have left
CHUNK = 2 * lanes(np.float32)  # columns swept at a time
GROUP = 4  # rows added at a time


class Columns(NamedTuple):
    """What a step sweeps. Column c's own row starts at `begins[c]`, or is not there yet if that is −1. In a row that
    starts at r, column c is `values[r + c]`, or from `split` on, `values[r + c + jump]`.

    A column may have no variable, or several: the `first`, and those that follow it. For each group, `rise` is the
    highest target among those that can rise, and `fall` the lowest among those that can fall, both in float32.
    """

    values: Any
    split: Any
    jump: Any
    begins: Any
    diagonal: Any
    f: Any
    change: Any
    first: Any
    rise: Any
    fall: Any


class Problem(NamedTuple):
    """In its column, variable v is followed by `following[v − base]`, or by none if that is −1."""

    active: Active
    base: int
    following: Array
    groups: int


def row_chunk(at: Columns, begin: Value, c: Value, count: int) -> Value:
    chunk: Value = at.values.vector(begin + where(c < at.split, c, c + at.jump), count)
    return chunk


@staged("int64", "float64")
def update_and_find_top(
    at: Columns, rise: Pointer, i: Value, j: Value, step: Value, size: Value
) -> tuple[Value, Value]:
    """Apply the last step, whose rows start at i and j, and find the highest residual that can rise."""
    top = ArgMax(np.dtype(np.float64))
    for c in loop(0, size, n := top.count):
        change = row_chunk(at, i, c, n).astype(np.float64) - row_chunk(at, j, c, n).astype(np.float64)
        at.f[c] = f = at.f.vector(c, n) + change * step
        top.offer(c, rise.vector(c, n).astype(np.float64) - f)
    return top.result()


@staged("int64", "float64")
def find_partner(at: Columns, fall: Pointer, i: Value, top: Value, unit: Value, size: Value) -> tuple[Value, Value]:
    """The best column to lower as column `i` rises, and the widest violation, in `unit`s, that `i` is part of."""
    dtype, begin, own, scale = at.values.dtype, at.begins[i], at.diagonal[i], unit.like(1.0) / unit
    best, flat = ArgMax(dtype), abs(own) * float(np.finfo(dtype).eps) + FLAT
    widest = Cell(constant(0, dtype, best.count))
    for c in loop(0, size, n := best.count):
        gap = at.f.vector(c, n) - fall.vector(c, n).astype(np.float64) + top
        slope = maximum((gap * scale).astype(dtype), 0.0)
        curvature = maximum(at.diagonal.vector(c, n) + own - row_chunk(at, begin, c, n) * 2.0, flat)
        best.offer(c, slope * slope / curvature)
        widest.value = maximum(widest.value, slope)
    return best.result()[0], widest.value.reduce(maximum)


@staged()
def add_rows(at: Columns, begins: Pointer, weights: Pointer, count: Value, size: Value) -> None:
    for k in loop(0, count, GROUP):
        for c in loop(0, size, n := CHUNK // 2):
            f = at.f.vector(c, n)
            for row in range(GROUP):
                f = f + row_chunk(at, begins[k + row], c, n).astype(np.float64) * weights[k + row]
            at.f[c] = f


@jit(inline=True, allocates=False)
def refresh(problem: Problem, at: Columns, c: int, g: int) -> tuple[int, int]:
    """Work out a column's `rise` and `fall` for a group. Returns the variables that they come from."""
    active, rise, fall, rising, falling, v = problem.active, -np.inf, np.inf, -1, -1, at.first[c]
    while v >= 0:
        if active.group[v] == g:
            if active.beta[v] < active.hi[v] and active.target[v] > rise:
                rise, rising = active.target[v], v
            if active.beta[v] > active.lo[v] and active.target[v] < fall:
                fall, falling = active.target[v], v
        v = problem.following[v - problem.base]
    at.rise[g, c], at.fall[g, c] = rise, fall
    return rising, falling


@jit(allocates=False)
def descend(problem: Problem, at: Columns, whole: Columns, kept: Array, unit: float, aim: float, most: int) -> int:
    """Take up to `most` steps towards `aim`, and say how many. Rows that `at` lacks are the `kept` ones of `whole`."""
    active, size = problem.active, len(at.f)
    zero: Any = np.int64(0)  # a plain 0 would have Numba compile what it is passed to a second time
    filled = row_i = row_j = g = settled = taken = zero
    step = 0.0
    while True:
        g = problem.groups - 1 - g  # two groups take turns
        i, top = update_and_find_top(at, at.rise[g], row_i, row_j, step, size)
        if taken >= most or settled == problem.groups:
            return int(taken)
        if at.begins[i] < 0:
            filled = copy_row(whole, kept, at, i, filled)
        j, violation = find_partner(at, at.fall[g], i, top, unit, size)
        if violation * unit <= aim:
            settled, step = settled + 1, 0.0
            continue
        if at.begins[j] < 0:
            filled = copy_row(whole, kept, at, j, filled)
        row_i, row_j = at.begins[i], at.begins[j]
        up, down = refresh(problem, at, i, g)[0], refresh(problem, at, j, g)[1]
        curvature = np.float64(at.diagonal[i]) + at.diagonal[j] - 2.0 * at.values[row_i + j + at.jump * (j >= at.split)]
        step = take_step(active.beta, active.lo, active.hi, up, down, top - at.fall[g, j] + at.f[j], curvature)
        for c, change in ((i, step), (j, -step)):
            at.change[c] += change
            refresh(problem, at, c, g)
        settled, taken = 0, taken + 1


@jit(allocates=False)
def copy_row(whole: Columns, kept: Array, tile: Columns, c: int, filled: int) -> int:
    begin, out = whole.begins[kept[c]], tile.values[filled:]
    for k in range(len(tile.f)):
        out[k] = whole.values[np.uint64(begin + kept[k] + whole.jump * (kept[k] >= whole.split))]
    tile.begins[c] = filled
    return filled + len(tile.f)


@jit
def aligned(size: int) -> Array:
    """Float32 numbers that start on a cache line."""
    memory = np.empty(size + CACHE_LINE // 4, np.float32)
    skip = -np.int64(memory.ctypes.data) % CACHE_LINE // 4
    return memory[skip : skip + size]


@jit
def empty_columns(values: Array, split: int, jump: Any, size: int, begin: Any) -> Columns:
    begins, first, change = np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size)
    f, single = aligned(2 * size).view(np.float64), aligned(5 * size).reshape(5, size)
    for c in range(size):
        begins[c], first[c], f[c], change[c], single[4, c] = begin, -1, 0, 0, 0
        single[0, c], single[1, c], single[2, c], single[3, c] = -np.inf, -np.inf, np.inf, np.inf
    return Columns(values, split, jump, begins, single[4], f, change, first, single[:2], single[2:4])


@jit(allocates=False)
def in_play(at: Columns, groups: int, kept: Array) -> tuple[float, int]:
    """The violation, and how many columns have a part in some violating pair. Their numbers go in `kept`."""
    top0 = top1 = -np.inf
    bottom0 = bottom1 = np.inf
    rise0, fall0, rise1, fall1, f = at.rise[0], at.fall[0], at.rise[groups - 1], at.fall[groups - 1], at.f
    for c in range(len(f)):
        top0, bottom0 = max(top0, rise0[c] - f[c]), min(bottom0, fall0[c] - f[c])
        top1, bottom1 = max(top1, rise1[c] - f[c]), min(bottom1, fall1[c] - f[c])
    count = 0
    for c in range(len(f)):
        kept[count] = c
        first = (rise0[c] - f[c] > bottom0) | (fall0[c] - f[c] < top0)
        count += first | (rise1[c] - f[c] > bottom1) | (fall1[c] - f[c] < top1)
    return max(top0 - bottom0, top1 - bottom1), count


@jit
def descend_narrowly(
    problem: Problem, whole: Columns, kept: Array, count: int, unit: float, aim: float, most: int
) -> int:
    """Step among the first `count` columns in `kept`, and then bring the others up to date."""
    width = (count + CHUNK - 1) & -CHUNK
    tile = empty_columns(aligned(width * width), width, np.int64(0), width, np.int64(-1))
    for k in range(width):
        c = kept[min(k, count - 1)]
        kept[k] = c
        tile.values[k] = 0  # the first sweep, which has no step to apply, reads it
        if k < count:
            tile.f[k], tile.diagonal[k], tile.first[k] = whole.f[c], whole.diagonal[c], whole.first[c]
            for g in range(2):
                tile.rise[g, k], tile.fall[g, k] = whole.rise[g, c], whole.fall[g, c]
    taken, changed = descend(problem, tile, whole, kept, unit, aim, most), 0
    begins, weights = np.empty(count + GROUP, np.int64), np.empty(count + GROUP)
    for k in range(count + GROUP):
        begins[k], weights[k] = whole.begins[kept[0]], 0.0
    for k in range(count):
        if tile.change[k] != 0:
            begins[changed], weights[changed], changed = whole.begins[kept[k]], tile.change[k], changed + 1
        for g in range(2):
            whole.rise[g, kept[k]], whole.fall[g, kept[k]] = tile.rise[g, k], tile.fall[g, k]
    add_rows(whole, begins, weights, changed, len(whole.f))
    return taken


@jit
def lay_out(store: Store, active: Active, b: int, column: Array) -> tuple[Problem, Columns]:
    """Sweep the one or two stretches of the matrix that hold a problem's rows. Each row's number goes in `column`."""
    start, stop, shift = active.offsets[b], active.offsets[b + 1], active.shift
    segment = store.segment[active.rows[start]]
    low0 = low1 = len(store.position)
    high0 = high1 = 0
    for row in active.rows[start:stop]:
        low = store.position[row] & -CHUNK
        if store.segment[row] == segment:
            low0, high0 = min(low0, low), max(high0, low + CHUNK)
        else:
            low1, high1 = min(low1, low), max(high1, low + CHUNK)
    split = high0 - low0
    whole = empty_columns(store.values, split, low1 - high0, split + max(high1 - low1, 0), low0)
    following, groups = np.empty((stop - start) << shift, np.int64), 1
    for r in range(start, stop):
        row = active.rows[r]
        c = column[r] = store.position[row] - (low0 if store.segment[row] == segment else low1 - split)
        whole.begins[c], whole.f[c] = store.slots[0, row] + low0, active.f[r]
        whole.diagonal[c] = store.values[store.slots[0, row] + store.position[row]]
        for v in range(r << shift, (r + 1) << shift):
            following[v - (start << shift)], whole.first[c] = whole.first[c], v
            groups = 2 if active.group[v] else groups
    problem = Problem(active, start << shift, following, groups)
    for r in range(start, stop):
        for g in range(groups):
            refresh(problem, whole, column[r], g)
    return problem, whole


@jit
def solve_problems(store: Store, active: Active, problems: Array, aim: Array, most_steps: Array, steps: Array) -> None:
    """Bring each problem to within its aim, in place, and note its `steps`."""
    column = np.empty(len(active.rows), np.int64)
    for job, b in enumerate(problems):
        problem, whole = lay_out(store, active, b, column)
        kept, taken = np.empty(len(whole.f) + 1, np.int64), 1
        while taken > 0 and steps[job] < most_steps[job]:
            left = most_steps[job] - steps[job]
            violation, count = in_play(whole, problem.groups, kept)
            if violation <= aim[job]:
                break
            if count > WIDEST_TILE or NARROWER * count > len(whole.f):
                taken = descend(problem, whole, whole, kept, violation, 0.99 * aim[job], min(left, STINT))
            else:
                near = max(0.9 * aim[job], TILE_REDUCTION * violation)
                taken = descend_narrowly(problem, whole, kept, count, violation, near, left)
            steps[job] += taken
        for r in range(active.offsets[b], active.offsets[b + 1]):
            active.f[r] = whole.f[column[r]]
