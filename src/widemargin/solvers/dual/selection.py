"""Which rows to work on next, and which of them have moved."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from widemargin.kernels.base import Spans
from widemargin.machine.arrays import Array
from widemargin.machine.compiler import as_int, helper, jit
from widemargin.solvers.dual.survey import Active, Survey

BINS = 128  # of depth below the worst violator; the first half of them violate
QUEUES, FREE = 5, 4  # a queue of rows for each direction in each group, and one of free rows
FREE_SHARE = 0.8  # of a block, at most


class Blocks(NamedTuple):
    """Job `j` lists the active rows of problem `problems[j]` from `first[j]` on: first, the `sizes[j]` of its block.

    `chosen` has the rows' places among the active ones, `rows` their numbers, and `before` their β as the round began.
    """

    chosen: Array
    rows: Array
    before: Array
    problems: Array
    first: Array
    sizes: Array
    tolerance: Array
    most_steps: Array
    steps: Array

    def jobs(self, which: slice) -> Blocks:
        return Blocks(*self[:3], *(array[which] for array in self[3:]))


@jit(allocates=False)
def choose_blocks(
    active: Active,
    survey: Survey,
    blocks: Blocks,
    idle: Array,
    keys: Array,
    bins: Array,
    first_job: int,
    last_job: int,
) -> None:
    """List each problem's active rows, with its block first.

    The block has the free rows, and then the worst violators in each direction, found by a histogram; `count` is
    lowered if there are too few. `idle` gets the number of rows that are in no violating pair.
    """
    sizes, share, credit, violating = bins[0], bins[1], bins[2], bins[3]
    for job in range(first_job, last_job):
        b, start, count = blocks.problems[job], blocks.first[job], blocks.sizes[job]
        top, bottom = survey.top[b], survey.bottom[b]
        first, height = active.offsets[b], active.offsets[b + 1] - active.offsets[b]
        per_depth = BINS / 2 / max(survey.violation[b], 1e-300)
        for key in range(len(sizes)):
            sizes[key], credit[key] = 0, 0.5
        resting = 0
        for g in range(2):
            level = survey.threshold[b, g]
            violating[2 * g], violating[2 * g + 1] = (top[g] - level) * per_depth, (level - bottom[g]) * per_depth
        violating[FREE] = BINS
        for k in range(np.uint64(height)):
            row, least, queue = np.uint64(first) + k, np.inf, 0
            for v in range(row << np.uint64(active.shift), (row + np.uint64(1)) << np.uint64(active.shift)):
                g, beta, residual = active.group[v], active.beta[v], active.target[v] - active.f[row]
                rises, falls = beta < active.hi[v], beta > active.lo[v]
                up, down = top[g] - residual if rises else np.inf, residual - bottom[g] if falls else np.inf
                if min(up, down) < least:
                    least = min(up, down)
                    queue = FREE if rises & falls & (least * per_depth >= 1) else 2 * g + (down < up)
            depth = as_int(min(least * per_depth, BINS - 1.0))
            keys[np.uint64(start) + k] = key = queue * BINS + depth
            sizes[np.uint64(key)] += 1
            resting += depth > BINS // 2
        idle[b] = resting

        share_out(sizes, violating, count, height <= count, share)
        inside, outside = start, start + height
        for k in range(height):
            key, row = keys[start + k], first + k
            credit[key] += share[key]  # a bin that only partly fits is sampled evenly
            if credit[key] >= 1 and inside - start < count:
                credit[key] -= 1
                blocks.before[inside, 0] = active.beta[row << active.shift]
                blocks.before[inside, active.shift] = active.beta[(row << active.shift) + active.shift]
                at, inside = inside, inside + 1
            else:
                at = outside = outside - 1
            blocks.chosen[at], blocks.rows[at] = row, active.rows[row]
        blocks.sizes[job] = inside - start


@helper
def change_of(active: Active, blocks: Blocks, at: int) -> float:
    """How much the multipliers of a block's row have changed in this round, in sum."""
    change = 0.0
    for n in range(1 + active.shift):
        change += active.beta[(blocks.chosen[at] << active.shift) + n] - blocks.before[at, n]
    return change


@jit(allocates=False)
def list_moves(active: Active, blocks: Blocks, moves: Spans, changes: Array, travel: Array, moved: Array) -> None:
    """List each job's rows whose multipliers changed, and add Σ|Δβ| to its problem's `travel`."""
    for job in range(len(blocks.problems)):
        stop, moved[job] = moves.start[job], False
        for at in range(blocks.first[job], blocks.first[job] + blocks.sizes[job]):
            moves.rows[stop], changes[stop] = blocks.rows[at], change_of(active, blocks, at)
            moved[job] |= changes[stop] != 0 or active.beta[blocks.chosen[at] << active.shift] != blocks.before[at, 0]
            travel[blocks.problems[job]] += abs(changes[stop])
            stop += changes[stop] != 0
        moves.stop[job] = stop


@helper
def share_out(sizes: Array, violating: Array, room: int, everything: bool, share: Array) -> None:
    """Set the share of each bin that fits in `room`, which the queues share evenly.

    A queue gives its worst bin, then an even sample of the bins that are `violating`, then the nearest of the rest.
    The worst violators alone would be outliers on both sides of a swinging function, and few of them would move.
    Free rows that do not all fit are sampled too: the ones nearest to an extreme would be the same in every round.
    """
    done = 0
    for left in range(QUEUES, 0, -1):
        queue, length = 0, np.inf
        for other in range(QUEUES):  # the shortest goes first, and leaves what it cannot use to the others
            total = 0.0
            for key in range(other * BINS, (other + 1) * BINS):
                total += sizes[key]
            if not done >> other & 1 and (other == FREE or (done and total < length)):
                queue, length = other, total
        done |= 1 << queue
        allowed = float(as_int(room * (FREE_SHARE if queue == FREE else 1 / left)))
        room -= as_int(min(allowed, length))
        violators = 0.0
        for depth in range(1, BINS):
            violators += sizes[queue * BINS + depth] * (depth < violating[queue])
        for depth in range(BINS):
            key = queue * BINS + depth
            taken = min(allowed, sizes[key])
            if 0 < depth < violating[queue]:
                taken = min(taken, allowed * sizes[key] / max(violators, 1.0))
                violators -= sizes[key]
            share[key] = 1.0 if everything else taken / max(sizes[key], 1.0)
            allowed -= taken
