"""Which of a block's rows have their kernel values *stored*, which are *waiting*, and which are wanted next.

Residuals are kept in the kernel's precision, centred and scaled by the violation; β is float64.
"""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np

from widemargin.kernels.base import Spans, Tiles
from widemargin.machine.arrays import Array
from widemargin.machine.compiler import as_int, helper
from widemargin.solvers.dual.scans import best_of_each_lane
from widemargin.solvers.dual.survey import Active

GROWTH = 0.5  # how many rows may be asked for, as a share of those stored
EAGER = 384  # rows: a block this small is computed whole
CANDIDATES = 32  # rows compete for being wanted in sets that are a multiple of this apart, on every processor
STORED, WAITING, RISE, FALL = 0, 1, 0, 1

Levels: TypeAlias = tuple[tuple[float, float], tuple[float, float]]
"""For each group, the highest residual that can rise and the lowest that can fall."""


class Work(NamedTuple):
    """Job `j` has the places `start[j]` to `start[j + 1]` of each array that has a number for each row."""

    start: Array
    residual: Array
    diagonal: Array
    barred: Array
    """[stored or waiting, group, rise or fall, place]: how far the row's best variable lags its residual, or ∞."""
    slot: Array
    """Where the row's kernel values begin; −1 while it waits."""
    wanted: Array
    """The rows to store next, as places in the block; `requests` names them to the kernel."""
    requests: Spans
    tiles: Tiles
    """Where those are to go."""
    stored_count: Array
    goal: Array
    """The violation among stored rows at which to look for more; negative once the job is finished."""


class Job(NamedTuple):
    """The block of the rows `chosen`, which has `size` places from `start` on. Its residuals are in `unit`s."""

    number: int
    chosen: Array
    start: int
    size: int
    groups: int
    centres: tuple[float, float]
    unit: float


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
def set_barred(active: Active, job: Job, k: int, group: int, barred: Array) -> None:
    row = job.chosen[k]
    own = active.target[row << active.shift] - job.centres[active.group[row << active.shift]]
    for way in range(2):
        v = best_variable(active, row, group, way)
        lag = (own - (active.target[v] - job.centres[group])) / job.unit
        barred[group, way, job.start + k] = np.inf if v < 0 else lag if way == RISE else -lag


@helper
def take_in(active: Active, work: Work, job: Job) -> int:
    """Note the rows that were wanted as stored, or to begin with, all as waiting. Returns how many are stored."""
    start, count, tiles = job.start, len(job.chosen), work.tiles
    arrived = work.requests.stop[job.number] - start
    for k in range(job.size if work.stored_count[job.number] + arrived == 0 else 0):
        row = job.chosen[min(k, count - 1)]
        v = row << active.shift
        work.residual[start + k] = (active.target[v] - active.f[row] - job.centres[active.group[v]]) / job.unit
        work.diagonal[start + k], work.slot[start + k], work.wanted[start + k] = 0, -1, k
        for g in range(job.groups):
            for way in range(2):
                work.barred[STORED, g, way, start + k] = work.barred[WAITING, g, way, start + k] = np.inf
            if k < count > EAGER:
                set_barred(active, job, k, g, work.barred[WAITING])
    for n in range(arrived):
        k = work.wanted[start + n]
        work.slot[start + k] = slot = tiles.start[job.number] + n * job.size
        work.diagonal[start + k] = tiles.values[slot + k]
        for g in range(job.groups):
            set_barred(active, job, k, g, work.barred[STORED])
    tiles.start[job.number] += arrived * job.size
    work.stored_count[job.number] += arrived
    return as_int(work.stored_count[job.number])


@helper
def ask_for_rows(
    work: Work, job: Job, stored: Levels, tolerance: float, values: Array, places: Array
) -> tuple[int, float]:
    """Want the waiting rows that SMO would prefer to any that is stored, the best of each set.

    Returns how many there are, and the violation of the whole block.
    """
    start, residual, waiting = job.start, work.residual[job.start :], work.barred[WAITING]
    sets = (1 + as_int(GROWTH * work.stored_count[job.number]) // (2 * job.groups * CANDIDATES)) * CANDIDATES
    wanted, violation = 0, 0.0
    for g in range(job.groups):
        highest = best_of_each_lane(residual, waiting[g, RISE, start:], 1.0, job.size, sets, values[0], places[0])[0]
        lowest = -best_of_each_lane(residual, waiting[g, FALL, start:], -1.0, job.size, sets, values[1], places[1])[0]
        highest, lowest = max(highest, stored[g][0]), min(lowest, stored[g][1])
        violation = max(violation, highest - lowest)
        bars = (max(stored[g][0], lowest + tolerance), -min(stored[g][1], highest - tolerance))
        for way in range(2):
            for n in range(sets):
                k = places[way, n]
                if values[way, n] > bars[way] and waiting[g, way, start + k] < np.inf:
                    work.wanted[start + wanted] = k
                    wanted += 1
                    for other in range(job.groups):
                        waiting[other, RISE, start + k] = waiting[other, FALL, start + k] = np.inf
    return wanted, violation
