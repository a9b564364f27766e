"""SMO on a batch of blocks, whose kernel values are computed only when they are wanted.

Only rows whose kernel values are *stored* may move. Once those have settled, the worst of the *waiting* rows are asked
for, many at a time, so most rows of a block are never computed.
"""

from __future__ import annotations

import numpy as np

from widemargin.kernels.base import Kernel, Spans, Tiles, padded, running_total
from widemargin.machine.arrays import Array, aligned_empty
from widemargin.machine.compiler import as_int, helper, jit
from widemargin.machine.threads import parallel_ranges, stop_if_abandoned
from widemargin.solvers.dual.descent import Job, descend, frame_of
from widemargin.solvers.dual.scans import VECTORS, Board, sum_rows
from widemargin.solvers.dual.selection import Blocks, change_of
from widemargin.solvers.dual.survey import Active, Survey
from widemargin.solvers.dual.waiting import CANDIDATES, EAGER, ask_for_rows, take_in

SETTLED = 0.4  # of the block's violation: stored rows are solved this far before more are asked for
PATIENCE = 3.0  # steps for each stored row, and more if its values were costly, before shrinking is worth a new round
IN_CACHE = 2048  # rows: a larger tile outgrows the processor's cache
VALUES_BETWEEN_RETURNS = 2**27  # so that Ctrl-C is seen

# The rows of a table with a column for each job: where its places start and how many there are, where the list of
# those wanted stops, where in the tiles their values are to go, and how many rows are stored.
START, SIZE, STOP, NEXT_SLOT, HAVE = range(5)
# And of one with a column for each place: where its values begin, and the places that are wanted, with their rows.
SLOT, WANTED, REQUESTED = range(3)


def solve_blocks(kernel: Kernel, active: Active, survey: Survey, blocks: Blocks, values: Array) -> None:
    """Solve in place, and update the blocks' own residuals. `values` has room for every tile but perhaps the last."""
    count, stride = len(blocks.sizes), padded(blocks.sizes, kernel.dtype)
    start, tile_start = running_total(stride), running_total(stride * blocks.sizes)
    jobs, size = np.array([start[:-1], stride, start[:-1], tile_start[:-1], 0 * stride]), int(start[-1])
    places, goals, itemsize = np.empty((3, size), np.int64), np.ones(count), kernel.dtype.itemsize
    memory = (aligned_empty(VECTORS * size * itemsize, np.uint8), values.view(np.uint8), itemsize)
    requests, tiles = Spans(places[REQUESTED], jobs[START], jobs[STOP]), Tiles(values, jobs[NEXT_SLOT], stride)
    packed = kernel.pack(Spans(blocks.rows, blocks.first, blocks.first + blocks.sizes))
    patience, room = PATIENCE + kernel.cycles / 2, int(stride.max()) + CANDIDATES
    levels = (survey.top, survey.bottom, survey.free)

    def advance(first: int, last: int) -> bool:
        scratch = (np.empty((2, room)), np.empty((2, room), np.int64))
        return advance_jobs(active, blocks, *levels, *memory, jobs, places, goals, *scratch, patience, first, last)

    while any(parallel_ranges(advance, count, 100 * size / count)):
        stop_if_abandoned()
        kernel.fill(requests, packed, tiles)


@jit(allocates=False)
def advance_jobs(
    active: Active,
    blocks: Blocks,
    tops: Array,
    bottoms: Array,
    free: Array,
    vectors: Array,
    values: Array,
    itemsize: int,
    jobs: Array,
    places: Array,
    goals: Array,
    reals: Array,
    integers: Array,
    patience: float,
    first_job: int,
    last_job: int,
) -> bool:
    """Take in the rows that were wanted, and take steps until more are. Returns whether any job is unfinished.

    A job's goal is the violation among stored rows at which to look for more, and negative once it is finished.
    """
    unfinished = False
    for n in range(first_job, last_job):
        if goals[n] < 0:
            continue
        b, first, count, start, size = (
            blocks.problems[n],
            blocks.first[n],
            blocks.sizes[n],
            jobs[START, n],
            jobs[SIZE, n],
        )
        board = Board(vectors, values, itemsize, VECTORS * start, size, size, as_int(0))
        job = Job(board, blocks.chosen[first : first + count], places[SLOT][start:], frame_of(tops[b], bottoms[b]))
        wanted, arrived = places[WANTED][start:], jobs[STOP, n] - start
        take_in(active, job, wanted, arrived, jobs[HAVE, n], jobs[NEXT_SLOT, n])
        have = jobs[HAVE, n] = jobs[HAVE, n] + arrived
        slot = jobs[NEXT_SLOT, n] = jobs[NEXT_SLOT, n] + arrived * size

        is_whole, free_rows = count == active.offsets[b + 1] - active.offsets[b], free[b, 0] + free[b, 1]
        steps, most_steps = blocks.steps[n], blocks.most_steps[n]
        most_steps = as_int(min(most_steps, steps_allowed(count, have, free_rows, is_whole, patience)))
        limit, tolerance = min(most_steps, steps + VALUES_BETWEEN_RETURNS // size), blocks.tolerance[n] / job.frame.unit
        asked, levels = count if have == 0 and count <= EAGER else 0, ((-np.inf, np.inf), (-np.inf, np.inf))
        while asked == 0:
            if have:
                steps, levels, _ = descend(active, job, slot - size, goals[n], steps, limit)
            asked, violation = ask_for_rows(job, have, levels, tolerance, wanted, reals, integers)
            goal, room = max(tolerance, SETTLED * violation), (len(values) // itemsize - slot) // size
            is_full, asked = asked > room == 0, min(asked, room)
            is_stuck = asked == 0 and goal >= goals[n] and steps < limit
            if not violation > tolerance or is_full or is_stuck or steps >= most_steps:
                update_own_rows(active, blocks, first, job, integers[0], reals[0], reals[1])
                goal, asked = -1.0, 0
            goals[n] = goal
            if goal < 0 or steps >= limit:
                break

        for k in range(asked):
            places[REQUESTED, start + k] = blocks.rows[first + wanted[k]]
        jobs[STOP, n], blocks.steps[n] = start + asked, steps
        unfinished |= goals[n] >= 0
    return unfinished


@helper
def steps_allowed(count: int, stored: int, free: float, is_whole: bool, patience: float) -> float:
    """A block that many rows sit out is given up after `patience` steps for each stored or free row, to be shrunk.

    Stored rows that rest at a bound count as sitting out once the tile is so large that they slow every step.
    """
    busy = max(stored, free)
    if count > max(2 * busy, EAGER) or (is_whole and count > max(1.5 * free, IN_CACHE)):
        return patience * (busy + 64) * (1 if is_whole else 3)
    return np.inf


@helper
def update_own_rows(
    active: Active, blocks: Blocks, first: int, job: Job, slots: Array, changes: Array, sums: Array
) -> None:
    """The running residuals have drifted by rounding, so f is updated from the stored values, in float64."""
    count = 0
    for k in range(len(job.chosen)):
        slots[count], changes[count] = job.slot[k], change_of(active, blocks, first + k)
        count += changes[count] != 0
    sum_rows(job.board, slots, changes, count, sums)
    for k in range(len(job.chosen)):
        active.f[job.chosen[k]] += sums[k]
