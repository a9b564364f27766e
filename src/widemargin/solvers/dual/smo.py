"""Sequential minimal optimisation on blocks of rows, whose kernel values are computed only when they are wanted.

A step raises the variable with the highest residual, and lowers the partner that gains the most by a second-order
estimate (Fan, Chen and Lin, 2005). Only rows whose kernel values are *stored* may move. Once those have settled, the
worst of the *waiting* rows are asked for, many at a time, so most rows of a block are never computed.
"""

from __future__ import annotations

import numpy as np

from widemargin.kernels.base import Kernel, Spans, Tiles, padded, running_total
from widemargin.machine.arrays import Array, aligned_empty
from widemargin.machine.compiler import as_int, helper, jit
from widemargin.machine.threads import parallel_ranges, stop_if_abandoned
from widemargin.solvers.dual.scans import find_partner, update_and_find_top
from widemargin.solvers.dual.selection import Blocks, change_of
from widemargin.solvers.dual.steps import take_step
from widemargin.solvers.dual.survey import Active, Survey
from widemargin.solvers.dual.waiting import (
    CANDIDATES,
    EAGER,
    FALL,
    RISE,
    STORED,
    Job,
    Levels,
    Work,
    ask_for_rows,
    best_variable,
    set_barred,
    take_in,
)

SETTLED = 0.4  # of the block's violation: stored rows are solved this far before more are asked for
PATIENCE = 3.0  # steps for each stored row, and more if its values were costly, before shrinking is worth a new round
VALUES_BETWEEN_RETURNS = 2**27  # so that Ctrl-C is seen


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
        return advance_jobs(active, survey.top, survey.bottom, survey.free, blocks, work, patience, *lanes, first, last)

    while any(parallel_ranges(advance, jobs, 100 * size / jobs)):
        stop_if_abandoned()
        kernel.fill(requests, packed, tiles)
    parallel_ranges(lambda *part: update_own_rows(active, blocks, work, np.empty(room), *part), jobs, room**2 / 10)


@jit(allocates=False)
def advance_jobs(
    active: Active,
    tops: Array,
    bottoms: Array,
    free: Array,
    blocks: Blocks,
    work: Work,
    patience: float,
    lane_values: Array,
    lane_places: Array,
    first_job: int,
    last_job: int,
) -> bool:
    """Take in the rows that were wanted, and take steps until more are. Returns whether any job is unfinished.

    A block that most rows sit out is given up after `patience` steps for each stored or free row, to be shrunk.
    """
    unfinished = False
    for n in range(first_job, last_job):
        if work.goal[n] < 0:
            continue
        b, count, start = blocks.problems[n], blocks.sizes[n], work.start[n]
        top, bottom, size = tops[b], bottoms[b], work.start[n + 1] - start
        groups = 1 + (top[1] > -np.inf or bottom[1] < np.inf)
        centres = (top[0] if top[0] > -np.inf else bottom[0], top[1] if top[1] > -np.inf else bottom[1])
        unit = max(top[0] - bottom[0], top[1] - bottom[1])
        job = Job(n, blocks.chosen[blocks.first[n] : blocks.first[n] + count], start, size, groups, centres, unit)

        have, steps, most_steps = take_in(active, work, job), blocks.steps[n], blocks.most_steps[n]
        busy = max(have, as_int(free[b, 0] + free[b, 1]))
        if count > max(2 * busy, EAGER):
            is_whole = count == active.offsets[b + 1] - active.offsets[b]
            most_steps = min(most_steps, as_int(patience * (busy + 64) * (1 if is_whole else 3)))
        limit, tolerance = min(most_steps, steps + VALUES_BETWEEN_RETURNS // size), blocks.tolerance[n] / unit
        wanted = count if have == 0 and count <= EAGER else 0
        while wanted == 0:
            steps, levels = descend(active, work, job, steps, limit)
            wanted, violation = ask_for_rows(work, job, levels, tolerance, lane_values, lane_places)
            goal, room = max(tolerance, SETTLED * violation), (len(work.tiles.values) - work.tiles.start[n]) // size
            is_full, wanted = wanted > room == 0, min(wanted, room)
            is_stuck = wanted == 0 and goal >= work.goal[n] and steps < limit
            if not violation > tolerance or is_full or is_stuck or steps >= most_steps:
                goal, wanted = -1.0, 0
            work.goal[n] = goal
            if goal < 0 or steps >= limit:
                break

        for k in range(wanted):
            work.requests.rows[start + k] = active.rows[job.chosen[work.wanted[start + k]]]
        work.requests.stop[n], blocks.steps[n] = start + wanted, steps
        unfinished |= work.goal[n] >= 0
    return unfinished


@helper
def descend(active: Active, work: Work, job: Job, steps: int, limit: int) -> tuple[int, Levels]:
    """Step among the stored rows until they meet the job's goal, or `steps` reaches `limit`."""
    start, size, unit, stored, values = job.start, job.size, job.unit, work.barred[STORED], work.tiles.values
    residual, diagonal, slot = work.residual[start:], work.diagonal[start:], work.slot[start:]
    g = settled = as_int(0)
    row_i = row_j = work.tiles.start[job.number] - size
    step, levels = 0.0, ((-np.inf, np.inf), (-np.inf, np.inf))
    while work.stored_count[job.number] and settled < job.groups:
        g = job.groups - 1 - g  # two groups take turns
        i, highest = update_and_find_top(residual, stored[g, RISE, start:], values, row_i, row_j, step / unit, size)
        row_i = slot[i] if highest > -np.inf else row_j
        j, lowest = find_partner(residual, stored[g, FALL, start:], diagonal, values, row_i, i, highest, size)
        levels = ((highest, lowest), levels[1]) if g == 0 else (levels[0], (highest, lowest))
        slope = highest - (residual[j] + stored[g, FALL, start + j])
        if highest - lowest <= work.goal[job.number] or steps >= limit or not slope > 0:
            settled, step = settled + 1, 0.0
            continue
        row_j, curvature = slot[j], np.float64(diagonal[i]) + diagonal[j] - 2.0 * values[row_i + j]
        up = best_variable(active, job.chosen[i], g, as_int(RISE))
        down = best_variable(active, job.chosen[j], g, as_int(FALL))
        step = take_step(active.beta, active.lo, active.hi, up, down, slope * unit, curvature)
        for k in (i, j):
            set_barred(active, job, k, g, stored)
        settled, steps = 0, steps + 1
    return steps, levels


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
