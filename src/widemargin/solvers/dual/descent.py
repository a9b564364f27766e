"""Sequential minimal optimisation among the rows of one block.

A step raises the variable with the highest residual, and lowers the partner that gains the most by a second-order
estimate (Fan, Chen and Lin, 2005). Residuals are kept in the kernel's precision, centred and scaled by the violation;
β is float64.
"""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np

from widemargin.machine.arrays import Array
from widemargin.machine.compiler import as_int, helper
from widemargin.solvers.dual.scans import (
    DIAGONAL,
    FALL,
    RESIDUAL,
    RISE,
    STORED,
    VECTORS,
    Board,
    find_partner,
    put,
    update_and_find_top,
)
from widemargin.solvers.dual.steps import moved
from widemargin.solvers.dual.survey import Active

ABSENT = -1

Levels: TypeAlias = tuple[tuple[float, float], tuple[float, float]]
"""For each group, the highest residual that can rise and the lowest that can fall."""


class Frame(NamedTuple):
    """A board has each residual as its distance from its group's centre, in `unit`s."""

    groups: int
    centres: tuple[float, float]
    unit: float


class Job(NamedTuple):
    """Place k of the board has the active row `chosen[k]`, whose values begin at `slot[k]`. Either may be `ABSENT`."""

    board: Board
    chosen: Array
    slot: Array
    frame: Frame


@helper
def frame_of(top: Array, bottom: Array) -> Frame:
    groups = 1 + (top[1] > -np.inf or bottom[1] < np.inf)
    centres = (top[0] if top[0] > -np.inf else bottom[0], top[1] if top[1] > -np.inf else bottom[1])
    return Frame(groups, centres, max(top[0] - bottom[0], top[1] - bottom[1]))


@helper
def set_out(active: Active, job: Job) -> None:
    """Fill in the residuals, with no row free to move yet."""
    board, frame = job.board, job.frame
    for number in range(DIAGONAL, VECTORS):
        for k in range(board.size):
            put(board, number, k, 0.0 if number == DIAGONAL else np.inf)
    for k in range(board.size):
        row, residual = job.chosen[k] if k < len(job.chosen) else ABSENT, 0.0
        if row != ABSENT:
            v = row << active.shift
            residual = (active.target[v] - active.f[row] - frame.centres[active.group[v]]) / frame.unit
        put(board, RESIDUAL, k, residual)


@helper
def best_variable(active: Active, row: int, group: int, way: int) -> int:
    """Of a row's variables in a group, the one with the most to gain by moving that way; −1 if none can."""
    best = -1
    for v in range(row << active.shift, (row + 1) << active.shift):
        movable = active.beta[v] < active.hi[v] if way == RISE else active.beta[v] > active.lo[v]
        if movable & (active.group[v] == group) and (
            best < 0 or (active.target[v] > active.target[best]) == (way == RISE)
        ):
            best = v
    return best


@helper
def set_lags(active: Active, job: Job, k: int, among: int) -> None:
    """Enter the ways that place `k` can move `among` the `STORED` or the `WAITING`."""
    row, frame = job.chosen[k], job.frame
    own = active.target[row << active.shift] - frame.centres[active.group[row << active.shift]]
    for n in range(2 * frame.groups):
        group, way = n >> 1, n & 1
        v = best_variable(active, row, group, way)
        lag = (own - (active.target[v] - frame.centres[group])) / frame.unit
        put(job.board, among + n, k, np.inf if v < 0 else lag if way == RISE else -lag)


@helper
def descend(active: Active, job: Job, any_row: int, goal: float, steps: int, limit: int) -> tuple[int, Levels, int]:
    """Step among the `STORED` until their violation is down to `goal`, or `steps` reaches `limit`.

    It stops sooner for a place whose values are absent, and returns that too. Finite values begin at `any_row`.
    """
    board, slot, groups, unit, beta = job.board, job.slot, job.frame.groups, job.frame.unit, active.beta
    g = settled = as_int(0)
    row_i = row_j = any_row
    step, levels = 0.0, ((-np.inf, np.inf), (-np.inf, np.inf))
    while settled < groups:
        g = groups - 1 - g  # two groups take turns
        i, highest = update_and_find_top(board, g, row_i, row_j, step / unit)
        row_i = slot[i] if highest > -np.inf else row_j
        if row_i == ABSENT:
            return steps, levels, i
        j, slope, curvature, lowest = find_partner(board, g, row_i, i, highest)
        levels = ((highest, lowest), levels[1]) if g == 0 else (levels[0], (highest, lowest))
        if highest - lowest <= goal or steps >= limit or not slope > 0:
            settled, step = settled + 1, 0.0
            continue
        row_j = slot[j]
        if row_j == ABSENT:
            return steps, levels, j
        up = best_variable(active, job.chosen[i], g, as_int(RISE))
        down = best_variable(active, job.chosen[j], g, as_int(FALL))
        rising, falling, hi, lo = beta[up], beta[down], active.hi[up], active.lo[down]
        step = min(slope * unit / max(curvature, 1e-300), hi - rising, falling - lo)
        magnitude = max(step, abs(rising), abs(falling))
        beta[up], beta[down] = moved(rising, step, hi, magnitude), moved(falling, -step, lo, magnitude)
        for k in (i, j):
            set_lags(active, job, k, as_int(STORED))
        settled, steps = 0, steps + 1
    return steps, levels, ABSENT
