"""The linear kernel, whose products go through w = Σ weight · row and need no kernel values."""

from __future__ import annotations

import numpy as np

from widemargin.kernels.base import Spans
from widemargin.kernels.fused import FusedKernel
from widemargin.machine.arrays import Array
from widemargin.machine.compiler import jit
from widemargin.machine.threads import parallel_ranges


class LinearKernel(FusedKernel):
    has_cheap_products = True

    def add_products(self, targets: Spans, sources: Spans, weights: Array, out: Array) -> None:
        table = self.table
        rows = (table.values, table.columns, table.starts)

        def add(jobs: slice, cut: tuple[int, int, int]) -> None:
            add_through_w(*rows, targets.jobs(jobs), sources.jobs(jobs), weights, out, np.zeros(table.width), *cut)

        jobs, size = len(targets.start), int(targets.sizes.sum())
        if jobs > 1 or size < 8 * sources.sizes[0]:
            cycles = (size + sources.sizes.sum()) * table.row_length / jobs
            parallel_ranges(lambda first, last: add(slice(first, last), (0, 1, 1)), jobs, cycles)
        else:  # each piece of one large job works w out for itself
            parallel_ranges(lambda first, last: add(slice(1), (first, last, size)), size, table.row_length)


@jit(reorder=True)
def add_through_w(
    values: Array,
    columns: Array | None,
    starts: Array,
    targets: Spans,
    sources: Spans,
    weights: Array,
    out: Array,
    w: Array,
    first: int,
    last: int,
    parts: int,
) -> None:
    """Do parts [first, last) of each job's targets."""
    for job in range(len(targets.start)):
        w[:] = 0
        for at in range(sources.start[job], sources.stop[job]):
            start, stop, weight = np.uint64(starts[sources.rows[at]]), starts[sources.rows[at] + 1], weights[at]
            for k in range(start, np.uint64(stop)):
                w[k - start if columns is None else np.uint64(columns[k])] += weight * values[k]
        size = targets.stop[job] - targets.start[job]
        for at in range(targets.start[job] + size * first // parts, targets.start[job] + size * last // parts):
            start, stop, total = np.uint64(starts[targets.rows[at]]), starts[targets.rows[at] + 1], 0.0
            for k in range(start, np.uint64(stop)):
                total += w[k - start if columns is None else np.uint64(columns[k])] * values[k]
            out[at] += total
