"""The dual state on a GPU. Whatever has an entry for each row stays there; a round moves a few numbers a problem."""

from __future__ import annotations

import functools

import cupy
import numpy as np

from widemargin.cuda.runtime import DeviceArray, DeviceSegments, Program, blocks_for, jobs, struct
from widemargin.kernels.base import Kernels, Spans, Tiles, running_total
from widemargin.machine.arrays import Array
from widemargin.machine.threads import parallel_map
from widemargin.solvers.dual import pivoting
from widemargin.solvers.dual.blocks import SMO_REDUCTION, Workspace
from widemargin.solvers.dual.loop import Outcome, Round, in_bundles
from widemargin.solvers.dual.problem import Duals
from widemargin.solvers.dual.selection import FREE_SHARE
from widemargin.solvers.dual.state import MemoryState
from widemargin.solvers.dual.steps import DUST

PIECE, BINS, QUEUES = 2048, 256, 5
SMALLEST_BLOCK, LARGEST_BLOCK = 512, 8192  # variables
BLOCK_PER_ROOT = 16.0  # variables for each unit of √(active variables), besides the free ones
EACH = 8  # variables for each thread of SMO
BOX_BYTES = 24  # of shared memory: a variable's β and bounds
STEPS_PER_VARIABLE = 20
WHOLE_REDUCTION = 1e-4  # of the violation, in a block that is the whole problem: as far as float32 can be trusted
WORTH_SHRINKING = 50  # cycles, for a value of each idle row

selection = Program("selection", macros={"PIECE": PIECE, "BINS": BINS})


def largest_block() -> int:
    """As many variables as the card's shared memory holds, with a little to spare."""
    room = cupy.cuda.Device().attributes["MaxSharedMemoryPerBlockOptin"] - 4096
    return min(LARGEST_BLOCK, int(room) // BOX_BYTES & -512)


@functools.cache
def smo_program(dtype: np.dtype[np.floating], largest: int) -> Program:
    constants = {"DUST": DUST, "FLAT": float(np.finfo(dtype).tiny) ** 0.75, "EPSILON": float(np.finfo(dtype).eps)}
    return Program("smo", dtype.name, {"LARGEST": largest, "EACH": EACH, **constants}, BOX_BYTES * largest)


class CudaState(MemoryState):
    """Shrinks, verifies and certifies as the state in memory does, on CuPy's arrays."""

    segments = DeviceSegments()
    batch_entries = (2**22, 2**22)

    def __init__(self, kernels: Kernels, duals: Duals, workspace: Workspace, shrinking: bool = True) -> None:
        super().__init__(kernels, duals, workspace, shrinking)
        self.fewest_to_shrink = max(256, int(WORTH_SHRINKING / self.kernel.cycles))
        self.largest_block = largest_block()

    @property
    def arrays(self) -> Array:
        return struct(*self.active[1:])

    def variables(self, problems: Array) -> tuple[Array, Array]:
        offsets = self.active.offsets << self.active.shift
        return offsets[problems], offsets[problems + 1]

    def look_over(self, problems: Array) -> None:
        first, last = self.variables(problems)
        pieces = blocks_for(last - first, PIECE)
        found, table = cupy.empty((pieces[-1], 2, 6)), jobs(pieces[:-1], first, last)
        selection.launch("survey_pieces", pieces[-1], 256, table, len(table), self.arrays, found)
        found, survey = found.get(), self.latest
        largest, sums = np.maximum.reduceat(found[:, 0], pieces[:-1]), np.add.reduceat(found[:, 1], pieces[:-1])
        survey.top[problems], survey.bottom[problems] = largest[:, :2], -largest[:, 2:4]
        survey.free[problems], survey.free_sum[problems] = sums[:, :2], sums[:, 2:4]
        survey.mass[problems, :2], survey.mass[problems, 2:] = sums[:, 4:], largest[:, 4:]

    def advance(self, plan: Round) -> Outcome:
        problems, pivots = plan.problems, plan.basis > 0
        first, last = self.variables(problems)
        free = self.latest.free[problems].sum(axis=1)
        sizes = np.clip(BLOCK_PER_ROOT * np.sqrt(last - first) + free, SMALLEST_BLOCK, self.largest_block) // 128 * 128
        sizes = np.where(pivots, 1.5 * free + SMALLEST_BLOCK, sizes).astype(np.int64)
        sizes = np.minimum(np.minimum(sizes, last - first), int(self.workspace.most_values**0.5) & -32)
        whole = (sizes == last - first) | pivots
        reduction = np.where(whole, WHOLE_REDUCTION * ~pivots, SMO_REDUCTION)
        tolerance = np.maximum(0.9 * plan.aim, reduction * self.latest.violation[problems])
        plan = plan._replace(aim=tolerance, most_steps=np.minimum(plan.most_steps, STEPS_PER_VARIABLE * sizes))

        bundles = 2 * ((sizes * sizes).cumsum() // self.workspace.most_values) + pivots
        return in_bundles(self.solve_bundle, bundles, plan, sizes)

    def solve_bundle(self, plan: Round, sizes: Array) -> Outcome:
        """A round for problems that use one method, and whose tiles fit in memory together. `aim` is the blocks'."""
        active, problems, offsets, pivots = self.active, plan.problems, running_total(sizes), bool(plan.basis[0])
        chosen, rows, idle = self.choose_blocks(problems, offsets)
        tiles = (kernel := self.kernel_for(plan)).tiles(Spans.between(rows, offsets))
        outcome, sources, changes = (self.pivot if pivots else self.smo)(plan, chosen, offsets, tiles)
        targets = Spans(active.rows, active.offsets[problems], active.offsets[problems + 1])
        self.idle[problems] = idle.get() - active.shift * targets.sizes  # of a regression's two, one is always idle
        kernel.add_products(targets, sources, changes, active.f)
        return outcome

    def choose_blocks(self, problems: Array, offsets: Array) -> tuple[DeviceArray, ...]:
        """The variables of each block, their rows, and how many of each problem's variables are idle."""
        (first, last), survey, arrays = self.variables(problems), self.latest, self.arrays
        pieces, count = blocks_for(last - first, PIECE), len(problems)
        levels = np.hstack([survey.top, survey.bottom, survey.threshold])[problems]
        table = jobs(pieces[:-1], first, last, offsets[:-1], np.diff(offsets), *levels.T)
        keys, counts = cupy.empty(len(self.active.beta), np.uint16), cupy.zeros((count, QUEUES * BINS), np.int32)
        found = (cupy.empty(offsets[-1], np.int64), cupy.empty(offsets[-1], np.int64), cupy.empty(count))
        selection.launch("sort_into_bins", pieces[-1], 256, table, count, arrays, keys, counts)
        selection.launch("choose_blocks", count, 1024, table, arrays, FREE_SHARE, keys, counts, *found)
        return found

    def smo(self, plan: Round, chosen: DeviceArray, offsets: Array, tiles: Tiles) -> tuple[Outcome, Spans, DeviceArray]:
        """Solve the blocks in place. Also returns the rows that moved, and by how much."""
        top, bottom = self.latest.top[plan.problems], self.latest.bottom[plan.problems]
        start, sizes, centre = offsets[:-1], np.diff(offsets), np.where(top > -np.inf, top, bottom)
        unit = self.latest.violation[plan.problems]
        table = jobs(start, sizes, tiles.start, tiles.stride, plan.most_steps, plan.aim, unit, *centre.T)
        rows, changes, found = cupy.empty_like(chosen), cupy.empty(len(chosen)), cupy.empty((3, len(table)))
        arguments = (table, self.arrays, chosen, tiles.values, rows, changes, found)
        threads = -(-sizes.max() // (32 * EACH)) * 32
        program = smo_program(self.dtype, self.largest_block)
        program.launch("solve_blocks", len(table), threads, *arguments, shared_bytes=BOX_BYTES * EACH * threads)
        steps, moved, travel = found.get()
        self.travel[plan.problems] += travel
        outcome = Outcome(steps.astype(np.int64), moved > 0, np.zeros(len(table), bool))
        return outcome, Spans(rows, start, start + moved.astype(np.int64)), changes

    def pivot(self, plan: Round, chosen: DeviceArray, offsets: Array, tiles: Tiles) -> tuple[Outcome, Spans, Array]:
        """The same by pivoting. It is a serial method, so the blocks' tiles go to the host."""
        active, get = self.active, self.segments.get
        tiles, rows = tiles._replace(values=get(tiles.values)), chosen >> active.shift
        residual = get(active.target[chosen] - active.f[rows])
        beta, *limits = (get(array[chosen]) for array in (active.beta, active.lo, active.hi, active.group))
        before = beta.copy()

        def solve(job: int) -> tuple[int, bool]:
            own = [array[offsets[job] : offsets[job + 1]] for array in (residual, beta, *limits)]
            block = pivoting.Block._make([tiles.matrix(job, size := len(own[0])), *own, np.zeros(size)])
            return pivoting.solve(block, plan.aim[job], plan.most_steps[job], plan.basis[job], plan.deadline[job])

        steps, outgrown = map(np.array, zip(*parallel_map(solve, range(len(offsets) - 1)), strict=True))
        active.beta[chosen], changes = cupy.asarray(beta), beta - before
        self.travel[plan.problems] += np.add.reduceat(np.abs(changes), offsets[:-1])
        sources = Spans.selected(changes != 0, get(active.rows[rows]), offsets)
        return Outcome(steps, sources.sizes > 0, outgrown), sources, changes[changes != 0]
