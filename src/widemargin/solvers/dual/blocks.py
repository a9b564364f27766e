"""One round's blocks: how large to make them, and solving each while its tile is in the processor's cache."""

from __future__ import annotations

import os
from itertools import pairwise

import numpy as np

from widemargin.kernels.base import Kernel, Spans, running_total
from widemargin.machine.arrays import Array
from widemargin.machine.threads import parallel_map
from widemargin.solvers.dual import pivoting, smo
from widemargin.solvers.dual.loop import Outcome, Round
from widemargin.solvers.dual.selection import Active, Survey, choose_blocks

SMALLEST_BLOCK, LARGEST_BLOCK = int(os.environ.get("QMIN", 128)), int(os.environ.get("QMAX", 512))
QF = float(os.environ.get("QF", 4))
SMO_REDUCTION = float(
    os.environ.get("RED", 0.1)
)  # of the violation: a block solved further is undone by the rows outside it
STEPS_PER_VARIABLE = int(os.environ.get("SPV", 20))
VALUES_AT_A_TIME = 2**18


def block_sizes(variables: Array, free: Array, pivots: Array, most_values: int) -> Array:
    """SMO's cost grows with the block and the update's with the active rows. Pivoting wants every free variable."""
    sizes = np.minimum(np.maximum(QF * np.sqrt(variables), SMALLEST_BLOCK), LARGEST_BLOCK)
    sizes = np.where(variables < 2 * SMALLEST_BLOCK, variables, sizes.astype(np.int64) & -32)
    if pivots.any():
        sizes = np.where(pivots, np.minimum(variables, 1.5 * free.sum(axis=1) + LARGEST_BLOCK), sizes)
    return np.minimum(sizes, max(16, int(most_values**0.5) & -32)).astype(np.int64)


def solve_round(
    kernel: Kernel, active: Active, survey: Survey, plan: Round, idle: Array, most_values: int
) -> tuple[Outcome, Spans, Array]:
    """Solve a block of each problem in place. Also returns the rows that moved, and by how much."""
    problems, pivots = plan.problems, plan.basis > 0
    variables = (active.offsets[problems + 1] - active.offsets[problems]) << active.shift
    sizes = block_sizes(variables, survey.free[problems], pivots, most_values)
    offsets = running_total(sizes)
    start, stop = offsets[:-1], offsets[1:].copy()
    chosen, rows = np.zeros((2, offsets[-1]), np.int64)
    before = np.zeros(offsets[-1])
    steps, outgrown = np.zeros(len(problems), np.int64), np.zeros(len(problems), bool)
    whole = (sizes == variables) | pivots
    tolerance = np.maximum(0.9 * plan.aim, np.where(whole, 1e-3 * ~pivots, SMO_REDUCTION) * survey.violation[problems])
    most_steps = np.minimum(plan.most_steps, STEPS_PER_VARIABLE * sizes)

    def solve_jobs(jobs: slice) -> None:
        job, places = jobs.start, slice(offsets[jobs.start], offsets[jobs.stop])
        choose_blocks(active, survey, problems[jobs], bool(pivots[job]), start[jobs], stop[jobs], chosen, idle)
        rows[places], before[places] = active.rows[chosen[places] >> active.shift], active.beta[chosen[places]]
        tiles = kernel.tiles(Spans(rows, start[jobs], stop[jobs]))
        if pivots[job]:
            block = chosen[start[job] : stop[job]]
            limits = (tolerance[job], most_steps[job], plan.basis[job])
            steps[job], outgrown[job] = pivoting.solve_block(active, block, tiles.matrix(0, len(block)), *limits)
        else:
            blocks = (problems[jobs], chosen, start[jobs], stop[jobs], tiles)
            smo.solve_blocks(active, survey, *blocks, tolerance[jobs], most_steps[jobs], steps[jobs])

    if len(problems) == 1:
        solve_jobs(slice(0, 1))
    else:
        limit = min(VALUES_AT_A_TIME, most_values // 2)
        bundles = np.where(pivots, limit, sizes * sizes).cumsum() // limit
        cuts = np.flatnonzero((np.diff(bundles) > 0) | pivots[:-1]) + 1
        parallel_map(solve_jobs, [slice(*ends) for ends in pairwise([0, *cuts.tolist(), len(problems)])])

    changes = active.beta[chosen] - before
    moved = (changes != 0) & (np.arange(len(chosen)) < np.repeat(stop, sizes))
    sources = Spans.selected(moved, rows, offsets)
    return Outcome(steps, sources.stop > sources.start, outgrown), sources, changes[moved]
