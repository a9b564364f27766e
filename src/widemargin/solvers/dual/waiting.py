"""Which of a block's rows have their kernel values *stored*, which are *waiting*, and which are wanted next."""

from __future__ import annotations

import numpy as np

from widemargin.machine.arrays import Array
from widemargin.machine.compiler import as_int, helper
from widemargin.solvers.dual.descent import Job, Levels, set_lags, set_out
from widemargin.solvers.dual.scans import (
    DIAGONAL,
    FALL,
    RISE,
    STORED,
    WAITING,
    best_of_each_lane,
    get,
    kernel_value,
    put,
)
from widemargin.solvers.dual.survey import Active

GROWTH = 0.5  # how many rows may be asked for, as a share of those stored
EAGER = 384  # rows: a block this small is computed whole
CANDIDATES = 32  # rows compete for being wanted in sets that are a multiple of this apart, on every processor


@helper
def take_in(active: Active, job: Job, wanted: Array, arrived: int, stored: int, slot: int) -> None:
    """The first so many of the `wanted` have `arrived`, from `slot` on. To begin with, all are waiting and wanted."""
    if stored + arrived == 0:
        set_out(active, job)
        for k in range(len(job.chosen)):
            wanted[k] = k
            if len(job.chosen) > EAGER:
                set_lags(active, job, k, as_int(WAITING))
    for n in range(arrived):
        k = wanted[n]
        job.slot[k] = slot + n * job.board.size
        put(job.board, DIAGONAL, k, kernel_value(job.board, job.slot[k], k)[0])
        set_lags(active, job, k, as_int(STORED))


@helper
def ask_for_rows(
    job: Job, have: int, stored: Levels, tolerance: float, wanted: Array, values: Array, places: Array
) -> tuple[int, float]:
    """List the waiting rows that SMO would prefer to any that is stored, the best of each set.

    Returns how many there are, and the violation of the whole block.
    """
    board, groups = job.board, job.frame.groups
    sets = (1 + as_int(GROWTH * have) // (2 * groups * CANDIDATES)) * CANDIDATES
    count, violation = 0, 0.0
    for g in range(groups):
        highest = best_of_each_lane(board, WAITING + 2 * g + RISE, 1.0, sets, values[RISE], places[RISE])[0]
        lowest = -best_of_each_lane(board, WAITING + 2 * g + FALL, -1.0, sets, values[FALL], places[FALL])[0]
        highest, lowest = max(highest, stored[g][0]), min(lowest, stored[g][1])
        violation = max(violation, highest - lowest)
        bars = (max(stored[g][0], lowest + tolerance), -min(stored[g][1], highest - tolerance))
        for way in range(2):
            for n in range(sets):
                k = places[way, n]
                if values[way, n] > bars[way] and get(board, WAITING + 2 * g + way, k)[0] < np.inf:
                    wanted[count] = k
                    count += 1
                    for number in range(2 * groups):
                        put(board, WAITING + number, k, np.inf)
    return count, violation
