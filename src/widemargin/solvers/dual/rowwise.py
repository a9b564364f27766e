"""SMO on a Gram matrix that lies whole in memory.

There a row costs no more than reading it, so a problem is one block, whose steps take their rows where they lie.
Once few rows are still in play, their values are copied side by side as they are needed. After each stretch of steps
f is updated in float64, so its only error is the rounding of the values.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from widemargin.kernels.base import padded
from widemargin.kernels.stored import Store
from widemargin.machine.arrays import Array, aligned_empty
from widemargin.machine.compiler import as_int, helper, jit
from widemargin.machine.vectors import VECTOR_BYTES
from widemargin.solvers.dual.blocks import WHOLE_REDUCTION, Workspace
from widemargin.solvers.dual.descent import ABSENT, Job, descend, frame_of, set_lags, set_out
from widemargin.solvers.dual.loop import Round
from widemargin.solvers.dual.scans import (
    DIAGONAL,
    STORED,
    VECTORS,
    Board,
    copy_row,
    count_violators,
    kernel_value,
    put,
    sum_rows,
)
from widemargin.solvers.dual.survey import Active, Survey, take_survey

STINT = 100  # steps between looks at how many rows are in play
NARROWER = 3  # times: what makes copying them pay
WIDEST_TILE = 2048
TILE_REDUCTION = 0.03  # of the violation, after which other rows have come into play, and many have left
IN_PLACE_REDUCTION = WHOLE_REDUCTION[4]
CHUNK_BYTES = 2 * VECTOR_BYTES  # swept at a time


class Room(NamedTuple):
    """One problem's working memory. Each array but the first two has an entry for each place of a board."""

    vectors: Array
    tile: Array
    chosen: Array
    slot: Array
    in_play: Array
    tile_chosen: Array
    tile_slot: Array
    offsets: Array
    """Of the tile's places, from the beginning of a row of the matrix."""
    diagonal: Array
    weight: Array
    """The weight of the place's row that f is up to date with."""
    changes: Array
    sums: Array


def solve_problems(store: Store, active: Active, survey: Survey, plan: Round, workspace: Workspace) -> Array:
    """Bring each problem, none of which may have a row twice, to within its aim. Returns the steps taken."""
    dtype, steps = store.values.dtype, np.zeros(len(plan.problems), np.int64)
    size = len(store.position) + 4 * padded(1, dtype)
    widest = min(WIDEST_TILE, size // NARROWER, int(workspace.most_values**0.5) & -32)
    tile = workspace.values(padded(widest, dtype) ** 2, dtype).view(np.uint8)
    vectors, integers = aligned_empty(VECTORS * size * dtype.itemsize, np.uint8), np.empty((6, size), np.int64)
    room = Room._make([vectors, tile, *integers, *np.empty((4, size))])
    store = store._replace(values=store.values.view(np.uint8))
    solve_each(store, dtype.itemsize, active, survey, *plan[:3], steps, room, widest)
    return steps


@jit(allocates=False)
def solve_each(
    store: Store,
    itemsize: int,
    active: Active,
    survey: Survey,
    problems: Array,
    aim: Array,
    most_steps: Array,
    steps: Array,
    room: Room,
    widest: int,
) -> None:
    for n, b in enumerate(problems):
        whole, before = lay_out(store, itemsize, active, b, room), -1
        few = min(widest, whole.size // NARROWER)
        while before < steps[n] < most_steps[n]:
            take_survey(active, problems[n : n + 1], survey)
            frame, before = frame_of(survey.top[b], survey.bottom[b]), steps[n]
            if frame.unit <= aim[n]:
                break
            job = Job(whole, room.chosen[: whole.size], room.slot, frame)
            count, goal = list_in_play(active, job, survey.top[b], survey.bottom[b], room), aim[n] / frame.unit
            if count > few:
                steps[n] += descend_in_place(active, job, room, few, 0.99 * goal, most_steps[n] - before)
            else:
                steps[n] += descend_in_tile(active, job, room, count, 0.9 * goal, most_steps[n] - before)
            update_all_rows(active, job, room)


@helper
def weight_of(active: Active, row: int) -> float:
    weight: float = active.beta[row << active.shift] + active.shift * active.beta[(row << active.shift) + active.shift]
    return weight


@helper
def lay_out(store: Store, itemsize: int, active: Active, b: int, room: Room) -> Board:
    """A board over the one or two stretches of the matrix that hold a problem's rows."""
    start, stop, chunk = active.offsets[b], active.offsets[b + 1], CHUNK_BYTES // itemsize
    segment = store.segment[active.rows[start]]
    low0 = low1 = len(store.position)
    high0 = high1 = 0
    for row in active.rows[start:stop]:
        low = store.position[row] & -chunk
        if store.segment[row] == segment:
            low0, high0 = min(low0, low), max(high0, low + chunk)
        else:
            low1, high1 = min(low1, low), max(high1, low + chunk)
    split = high0 - low0
    board = Board(room.vectors, store.values, itemsize, as_int(0), split + max(high1 - low1, 0), split, low1 - high0)
    for k in range(board.size):
        room.chosen[k], room.slot[k] = ABSENT, low0
    for r in range(start, stop):
        row = active.rows[r]
        k = store.position[row] - (low0 if store.segment[row] == segment else low1 - split)
        room.chosen[k], room.slot[k], room.weight[k] = r, store.slots[0, row] + low0, weight_of(active, r)
        room.diagonal[k] = kernel_value(board, room.slot[k], k)[0]
    return board


@helper
def list_in_play(active: Active, whole: Job, top: Array, bottom: Array, room: Room) -> int:
    """List the places that have a part in some violating pair, and count them."""
    count = 0
    for k, row in enumerate(whole.chosen):
        room.in_play[count], is_in_play = k, False
        for v in range(row << active.shift, (row + (row != ABSENT)) << active.shift):
            g, residual = active.group[v], active.target[v] - active.f[row]
            is_in_play |= (active.beta[v] < active.hi[v]) & (residual > bottom[g])
            is_in_play |= (active.beta[v] > active.lo[v]) & (residual < top[g])
        count += is_in_play
    return count


@helper
def descend_in_place(active: Active, job: Job, room: Room, few: int, goal: float, most: int) -> int:
    """Step until the goal is met or `few` rows are left in play. Returns how many steps that took."""
    set_out(active, job)
    for k, row in enumerate(job.chosen):
        if row != ABSENT:
            put(job.board, DIAGONAL, k, room.diagonal[k])
            set_lags(active, job, k, as_int(STORED))
    steps = as_int(0)
    while True:
        limit = min(most, steps + STINT)
        steps, levels, _ = descend(active, job, job.slot[0], max(goal, IN_PLACE_REDUCTION), steps, limit)
        count = 0
        for g in range(job.frame.groups):
            count += count_violators(job.board, g, *levels[g])[0]
        if steps < limit or steps == most or count <= few:
            return steps


@helper
def descend_in_tile(active: Active, whole: Job, room: Room, count: int, goal: float, most: int) -> int:
    """Step among the first `count` places in play. Returns how many steps were taken."""
    matrix, zero, chunk = whole.board, as_int(0), CHUNK_BYTES // whole.board.itemsize
    size = (count + chunk - 1) & -chunk
    board = Board(room.vectors, room.tile, matrix.itemsize, zero, size, size, zero)
    job = Job(board, room.tile_chosen[:count], room.tile_slot, whole.frame)
    for k in range(size):
        place = room.in_play[min(k, count - 1)]
        room.tile_chosen[k], job.slot[k] = whole.chosen[place], ABSENT
        room.offsets[k] = place + matrix.jump * (place >= matrix.split)
    set_out(active, job)
    for k in range(count):
        put(board, DIAGONAL, k, room.diagonal[room.in_play[k]])
        set_lags(active, job, k, as_int(STORED))
    steps = filled = wanted = zero
    while wanted != ABSENT:
        copy_row(board, filled, matrix.values, whole.slot[room.in_play[wanted]], room.offsets)
        job.slot[wanted], filled = filled, filled + size
        steps, _, wanted = descend(active, job, zero, max(goal, TILE_REDUCTION), steps, most)
    return steps


@helper
def update_all_rows(active: Active, whole: Job, room: Room) -> None:
    count, slots = 0, room.tile_slot
    for k, row in enumerate(whole.chosen):
        if row != ABSENT:
            weight = weight_of(active, row)
            slots[count], room.changes[count], room.weight[k] = whole.slot[k], weight - room.weight[k], weight
            count += room.changes[count] != 0
    sum_rows(whole.board, slots, room.changes, count, room.sums)
    for k, row in enumerate(whole.chosen):
        if row != ABSENT:
            active.f[row] += room.sums[k]
