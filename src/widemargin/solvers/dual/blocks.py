"""One round: choose a block of each problem, solve it, and bring the residuals of all the active rows up to date."""

from __future__ import annotations

import threading
from collections.abc import Iterator

import numpy as np

from widemargin.kernels.base import Kernel, Spans, padded, running_total
from widemargin.machine.arrays import Array
from widemargin.machine.memory import Scratch
from widemargin.machine.threads import parallel_map, parallel_ranges
from widemargin.solvers.dual import pivoting, smo
from widemargin.solvers.dual.loop import WHOLE, Outcome, Round
from widemargin.solvers.dual.selection import BINS, QUEUES, Blocks, choose_blocks, list_moves
from widemargin.solvers.dual.survey import Active, Survey

SMALLEST_BLOCK, LARGEST_BLOCK = 1024, 4096
COSTLY = 6.0  # cycles for a kernel value, from which that matters more than the time of a step
CHEAP_WHOLE, ROWS_PER_CYCLE, COSTLY_WHOLE = 3072, 1500, 16384  # rows that are one block, by the cost of a value
SMO_REDUCTION = 0.1  # of the violation: a block solved further is undone by the rows outside it
WHOLE_REDUCTION = {4: 1e-4, 8: 1e-12}  # as far as running residuals of so many bytes can be trusted
STEPS_PER_ROW = 20
FEWEST_VALUES = 2**18  # whatever the budget: blocks that cannot hold the free rows may never converge
TOGETHER = 2**23  # kernel values of the blocks solved at once, so that they stay in the processor's cache


class Workspace(threading.local):
    """Each thread's room for kernel values, which no tile may exceed. It is reused, because fresh pages are slow."""

    def __init__(self, most_values: int, least_block: int = 0) -> None:
        """`least_block` is for a kernel whose rounds have a high fixed cost."""
        self.most_values, self.least_block = max(most_values, FEWEST_VALUES), least_block
        self.scratch: Scratch | None = None

    def values(self, count: int, dtype: np.dtype[np.floating]) -> Array:
        if self.scratch is None or len(self.scratch.bytes) < count * dtype.itemsize:
            self.scratch = None
            self.scratch = Scratch(min(count * 5 // 4, self.most_values) * dtype.itemsize)
        return self.scratch.bytes[: count * dtype.itemsize].view(dtype)


def block_sizes(kernel: Kernel, rows: Array, free: Array, pivots: bool, workspace: Workspace) -> Array:
    """A step's cost grows with the block, and a round's with the active rows. Free variables work best together."""
    if rows.max() ** 2 <= FEWEST_VALUES:
        return rows.copy()
    by_rows = np.clip(16 * np.sqrt(rows), SMALLEST_BLOCK, 2 * LARGEST_BLOCK)
    sizes = np.maximum(by_rows, np.minimum(by_rows + 1.3 * free, LARGEST_BLOCK))
    sizes = np.maximum(sizes, np.minimum(workspace.least_block, rows // 8))
    # Cheap values are sooner computed again, for tiles that stay in the processor's cache, than read from memory.
    whole = WHOLE if pivots else min(WHOLE, max(CHEAP_WHOLE, ROWS_PER_CYCLE * kernel.cycles, workspace.least_block))
    sizes = np.where(rows <= np.maximum(whole, 1.5 * sizes), rows, sizes).astype(np.int64)
    if kernel.has_cheap_products:
        sizes = np.minimum(sizes, SMALLEST_BLOCK + 2 * free.astype(np.int64))
    side = int(workspace.most_values**0.5) & -32
    fitting: Array = np.minimum(sizes, side)
    if pivots or kernel.cycles < COSTLY or side < SMALLEST_BLOCK:
        return fitting
    # SMO seldom wants a quarter of the rows, and ends its round if they do not fit.
    return np.where(rows <= min(COSTLY_WHOLE, 2 * side), rows, fitting)


def solve_round(
    kernel: Kernel, active: Active, survey: Survey, plan: Round, workspace: Workspace, idle: Array, travel: Array
) -> Outcome:
    """By one method, in place. Sets each problem's count of `idle` rows, and adds its Σ|Δβ| to `travel`."""
    problems, jobs, pivots = plan.problems, len(plan.problems), bool(plan.basis[0])
    heights = active.offsets[problems + 1] - active.offsets[problems]
    count = block_sizes(kernel, heights, survey.free[problems].sum(axis=1), pivots, workspace)
    reduction = np.where(count == heights, WHOLE_REDUCTION[kernel.dtype.itemsize], SMO_REDUCTION) * (not pivots)
    tolerance = np.maximum(0.9 * plan.aim, reduction * survey.violation[problems])
    offsets = running_total(heights)
    size = int(offsets[-1])
    per_row = (np.empty(size, np.int64), np.empty(size, np.int64), np.empty((size, 1 + active.shift)))
    limits = (tolerance, np.minimum(plan.most_steps, STEPS_PER_ROW * count), np.zeros(jobs, np.int64))
    blocks, keys = Blocks(*per_row, problems, offsets[:-1], count, *limits), np.empty(size, np.uint16)
    parallel_ranges(
        lambda *part: choose_blocks(active, survey, blocks, idle, keys, np.empty((4, QUEUES * BINS)), *part),
        jobs,
        20 * size / jobs,
    )

    idle[problems] = np.where(count == heights, heights, idle[problems])  # a whole block changes too much to tell
    tiles, outgrown = np.minimum(count * padded(count, kernel.dtype), workspace.most_values), np.zeros(jobs, bool)

    def pivot(job: int) -> None:
        outgrown[job] = pivoting.solve_block(kernel, active, survey, blocks, job, plan)

    if pivots:
        for run in runs_within(tiles, workspace.most_values if kernel.reentrant else 0):
            parallel_map(pivot, range(run.start, run.stop))
    else:
        for run in runs_within(
            tiles, min(TOGETHER, workspace.most_values) if kernel.reentrant else workspace.most_values
        ):
            values = workspace.values(int(tiles[run].sum()), kernel.dtype)
            smo.solve_blocks(kernel, active, survey, blocks.jobs(run), values)

    starts = running_total(count)
    moves = Spans(np.empty(starts[-1], np.int64), starts[:-1], starts[1:].copy())
    changes, moved = np.zeros(starts[-1]), np.empty(jobs, bool)
    list_moves(active, blocks, moves, changes, travel, moved)
    others = Spans(blocks.rows, offsets[:-1] + count * (not pivots), offsets[1:])
    if len(affected := (others.sizes * moves.sizes).nonzero()[0]):
        increase = np.zeros(size)
        kernel.add_products(others.jobs(affected), moves.jobs(affected), changes, increase)
        active.f[blocks.chosen] += increase
    return Outcome(blocks.steps, moved, outgrown)


def runs_within(sizes: Array, most: int) -> Iterator[slice]:
    """Cut the jobs into runs whose sizes add up to `most` or less, or that have one job."""
    totals, start = running_total(sizes), 0
    while start < len(sizes):
        end = max(int(totals.searchsorted(totals[start] + most, side="right")) - 1, start + 1)
        yield slice(start, end)
        start = end
