"""Sequential minimal optimisation on blocks of rows, whose kernel values are computed only when they are wanted.

A step raises the variable with the highest residual, and lowers the partner that gains the most by a second-order
estimate (Fan, Chen and Lin, 2005). Only rows whose kernel values are *stored* may move. Once those have settled, the
worst of the *waiting* rows are asked for, many at a time, so most rows of a block are never computed.

Residuals are kept in the kernel's precision, centred and scaled by the violation; β is float64.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from widemargin.kernels.base import Kernel, Spans, Tiles, padded, running_total
from widemargin.machine.arrays import Array, aligned_empty
from widemargin.machine.compiler import as_int, helper, jit
from widemargin.machine.threads import parallel_ranges, stop_if_abandoned
from widemargin.solvers.dual.scans import best_of_each_lane, find_partner, update_and_find_top
from widemargin.solvers.dual.selection import Active, Blocks, Survey, change_of

DUST = 2.0**-42  # what is left of a variable's room, as a share of the step, when rounding alone kept it from its bound
SETTLED = 0.4  # of the block's violation: stored rows are solved this far before more are asked for
GROWTH = 0.5  # how many rows may be asked for, as a share of those stored
PATIENCE = 3.0  # steps for each stored row, and more if its values were costly, before shrinking is worth a new round
EAGER = 384  # rows: a block this small is computed whole
CANDIDATES = 32  # rows compete for being wanted in sets that are a multiple of this apart, on every processor
VALUES_BETWEEN_RETURNS = 2**27  # so that Ctrl-C is seen
STORED, WAITING, RISE, FALL = 0, 1, 0, 1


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


def solve_blocks(kernel: Kernel, active: Active, survey: Survey, blocks: Blocks, values: Array) -> None:
    """Solve in place, and update the blocks' own residuals. `values` has room for every tile but perhaps the last."""
    jobs, stride = len(blocks.sizes), padded(blocks.sizes, kernel.dtype)
    start, tiles = running_total(stride), Tiles(values, running_total(stride * blocks.sizes)[:-1], stride)
    size = int(start[-1])
    vectors = aligned_empty(10 * size, kernel.dtype).reshape(10, size)
    slot, wanted, rows = np.empty((3, size), np.int64)
    requests, barred = Spans(rows, start[:-1], start[:-1].copy()), vectors[2:].reshape(2, 2, 2, size)
    work = Work(
        start, vectors[0], vectors[1], barred, slot, wanted, requests, tiles, np.zeros(jobs, np.int64), np.ones(jobs)
    )
    packed = kernel.pack(Spans(blocks.rows, blocks.first, blocks.first + blocks.sizes))
    patience, room = PATIENCE + kernel.cycles / 2, int(stride.max()) + CANDIDATES

    def advance(first: int, last: int) -> bool:
        lanes = (np.empty((2, room), kernel.dtype), np.empty((2, room), np.int64))
        return advance_jobs(active, survey, blocks, work, patience, *lanes, first, last)

    while any(parallel_ranges(advance, jobs, 100 * size / jobs)):
        stop_if_abandoned()
        kernel.fill(requests, packed, tiles)
    parallel_ranges(lambda *part: update_own_rows(active, blocks, work, np.empty(room), *part), jobs, room**2 / 10)


@helper
def moved(beta: float, step: float, bound: float, size: float) -> float:
    """`beta + step`, or exactly `bound` if that is all but reached."""
    return bound if abs(bound - beta) - abs(step) <= DUST * size else beta + step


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
def set_barred(
    active: Active, row: int, group: int, centres: tuple[float, float], unit: float, barred: Array, at: int
) -> None:
    own = active.target[row << active.shift] - centres[active.group[row << active.shift]]
    for way in range(2):
        v = best_variable(active, row, group, way)
        lag = (own - (active.target[v] - centres[group])) / unit
        barred[group, way, at] = np.inf if v < 0 else lag if way == RISE else -lag


@jit(allocates=False)
def advance_jobs(
    active: Active,
    survey: Survey,
    blocks: Blocks,
    work: Work,
    patience: float,
    lane_values: Array,
    lane_places: Array,
    first_job: int,
    last_job: int,
) -> bool:
    """Take in the rows that were wanted, and take steps until more are. Returns whether any job is unfinished.

    A block that most rows sit out is given up after `patience` steps for each stored row, so that it can be shrunk.
    """
    stored, waiting, values, unfinished = work.barred[STORED], work.barred[WAITING], work.tiles.values, False
    for job in range(first_job, last_job):
        if work.goal[job] < 0:
            continue
        b, count, chosen = blocks.problems[job], blocks.sizes[job], blocks.chosen[blocks.first[job] :]
        start, size, steps = work.start[job], work.start[job + 1] - work.start[job], blocks.steps[job]
        residual, diagonal, slot = work.residual[start:], work.diagonal[start:], work.slot[start:]
        top, bottom = survey.top[b], survey.bottom[b]
        unit = max(top[0] - bottom[0], top[1] - bottom[1])
        groups = 1 + (top[1] > -np.inf or bottom[1] < np.inf)
        centres = (top[0] if top[0] > -np.inf else bottom[0], top[1] if top[1] > -np.inf else bottom[1])
        tolerance, wanted = blocks.tolerance[job] / unit, work.requests.stop[job] - start

        for k in range(size if work.stored_count[job] + wanted == 0 else 0):
            row = chosen[min(k, count - 1)]
            v = row << active.shift
            residual[k] = (active.target[v] - active.f[row] - centres[active.group[v]]) / unit
            diagonal[k], slot[k] = 0, -1
            for g in range(groups):
                for way in range(2):
                    stored[g, way, start + k] = waiting[g, way, start + k] = np.inf
                if k < count > EAGER:
                    set_barred(active, row, g, centres, unit, waiting, start + k)
        for n in range(wanted):
            k = work.wanted[start + n]
            slot[k] = work.tiles.start[job] + n * size
            diagonal[k] = values[slot[k] + k]
            for g in range(groups):
                set_barred(active, chosen[k], g, centres, unit, stored, start + k)
        work.tiles.start[job] += wanted * size
        have = work.stored_count[job] = work.stored_count[job] + wanted
        wanted = count if have == 0 and count <= EAGER else 0
        for k in range(wanted):
            work.wanted[start + k] = k

        most_steps = blocks.most_steps[job]
        if count > max(2 * have, EAGER):
            is_whole = count == active.offsets[b + 1] - active.offsets[b]
            most_steps = min(most_steps, as_int(patience * (have + 64) * (1 if is_whole else 3)))
        limit = min(most_steps, steps + VALUES_BETWEEN_RETURNS // size)
        while wanted == 0:
            g = settled = as_int(0)
            row_i = row_j = work.tiles.start[job] - size
            step, level = 0.0, ((-np.inf, np.inf), (-np.inf, np.inf))
            while have and settled < groups:
                g = groups - 1 - g  # two groups take turns
                i, highest = update_and_find_top(
                    residual, stored[g, RISE, start:], values, row_i, row_j, step / unit, size
                )
                row_i = slot[i] if highest > -np.inf else row_j
                j, lowest = find_partner(residual, stored[g, FALL, start:], diagonal, values, row_i, i, highest, size)
                level = ((highest, lowest), level[1]) if g == 0 else (level[0], (highest, lowest))
                slope = highest - (residual[j] + stored[g, FALL, start + j])
                if highest - lowest <= work.goal[job] or steps >= limit or not slope > 0:
                    settled, step = settled + 1, 0.0
                    continue
                row_j = slot[j]
                curvature = max(np.float64(diagonal[i]) + diagonal[j] - 2.0 * values[row_i + j], 1e-300)
                step = take_step(active, chosen[i], chosen[j], g, slope * unit / curvature)
                for k in (i, j):
                    set_barred(active, chosen[k], g, centres, unit, stored, start + k)
                settled, steps = 0, steps + 1

            # The waiting rows that SMO would prefer to any that is stored are wanted, the best of each set.
            sets = (1 + as_int(GROWTH * have) // (2 * groups * CANDIDATES)) * CANDIDATES
            violation = 0.0
            for g in range(groups):
                rises, falls = lane_values[RISE], lane_values[FALL]
                highest = best_of_each_lane(
                    residual, waiting[g, RISE, start:], 1.0, size, sets, rises, lane_places[RISE]
                )[0]
                lowest = -best_of_each_lane(
                    residual, waiting[g, FALL, start:], -1.0, size, sets, falls, lane_places[FALL]
                )[0]
                highest, lowest = max(highest, level[g][0]), min(lowest, level[g][1])
                violation = max(violation, highest - lowest)
                bars = (max(level[g][0], lowest + tolerance), -min(level[g][1], highest - tolerance))
                for way in range(2):
                    for n in range(sets):
                        k = lane_places[way, n]
                        if lane_values[way, n] > bars[way] and waiting[g, way, start + k] < np.inf:
                            work.wanted[start + wanted] = k
                            wanted += 1
                            for other in range(groups):
                                waiting[other, RISE, start + k] = waiting[other, FALL, start + k] = np.inf
            goal, room = max(tolerance, SETTLED * violation), (len(values) - work.tiles.start[job]) // size
            is_full, wanted = wanted > room == 0, min(wanted, room)
            if (
                not violation > tolerance
                or is_full
                or steps >= most_steps
                or (wanted == 0 and goal >= work.goal[job] and steps < limit)
            ):
                goal, wanted = -1.0, 0
            work.goal[job] = goal
            if goal < 0 or steps >= limit:
                break

        for n in range(wanted):
            work.requests.rows[start + n] = active.rows[chosen[work.wanted[start + n]]]
        work.requests.stop[job], blocks.steps[job] = start + wanted, steps
        unfinished |= work.goal[job] >= 0
    return unfinished


@helper
def take_step(active: Active, raised: int, lowered: int, group: int, step: float) -> float:
    """Raise one row's variable and lower another's by `step`, or as far as their bounds allow."""
    up, down = best_variable(active, raised, group, as_int(RISE)), best_variable(active, lowered, group, as_int(FALL))
    rising, falling = active.beta[up], active.beta[down]
    step = min(step, active.hi[up] - rising, falling - active.lo[down])
    magnitude = max(step, abs(rising), abs(falling))
    active.beta[up] = moved(rising, step, active.hi[up], magnitude)
    active.beta[down] = moved(falling, -step, active.lo[down], magnitude)
    return step


@jit(allocates=False)
def update_own_rows(active: Active, blocks: Blocks, work: Work, sums: Array, first_job: int, last_job: int) -> None:
    """The running residuals have drifted by rounding, so f is updated from the stored values, in float64."""
    for job in range(first_job, last_job):
        first, count = blocks.first[job], blocks.sizes[job]
        for k in range(count):
            sums[k] = 0
        for i in range(count):
            change = change_of(active, blocks, first + i)
            if change != 0:
                row = work.tiles.values[work.slot[work.start[job] + i] :]
                for k in range(count):
                    sums[k] += change * row[k]
        for k in range(count):
            active.f[blocks.chosen[first + k]] += sums[k]
