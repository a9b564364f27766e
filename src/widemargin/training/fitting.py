"""Fits a batch of tasks: small ones side by side, and large ones one at a time on all threads."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, cast

import numpy as np

from widemargin.kernels.linear import LinearKernel
from widemargin.machine.arrays import Array
from widemargin.machine.threads import parallel_map, thread_count
from widemargin.solvers.control import Control
from widemargin.solvers.dual.loop import solve
from widemargin.solvers.dual.problem import Duals, Solutions
from widemargin.solvers.dual.state import MemoryState
from widemargin.training import starts
from widemargin.training.formulations import Formulation
from widemargin.training.primal_start import primal_start, suits
from widemargin.training.sources import Source
from widemargin.training.tasks import Fits, Tasks

POLISHED_ROWS = 256  # a data set this small is cheaply taken to its exact optimum


@dataclass(frozen=True)
class Fitter:
    source: Source
    control: Control
    shrinking: bool = True

    @property
    def state(self) -> type[MemoryState]:
        if self.source.device == "cuda":
            from widemargin.cuda.state import CudaState

            return CudaState
        return MemoryState

    def fit(self, form: Formulation, tasks: Tasks, start: Array | None = None) -> Fits:
        """`start` has a coefficient for each entry, from some earlier fit."""

        def fit_batch(ends: tuple[int, int]) -> Fits:
            batch = tasks.between(*ends)
            duals = form.pose(batch)
            if start is None and suits(kernels.exact, form, batch, self.control):
                return self.fit_through_w(form, batch, duals)
            if start is not None:
                duals = starts.from_coefficients(duals, start[tasks.offsets[ends[0]] : tasks.offsets[ends[1]]])
            return form.read(batch, self.solve(duals))

        batches, kernels = cut_into_batches(tasks.sizes, *self.state.batch_entries), self.source.kernels
        entries = {ends: tasks.offsets[ends[1]] - tasks.offsets[ends[0]] for ends in batches}
        alone = self.source.ceiling is not None or not all(kernel.reentrant for kernel in kernels if kernel)
        share = 0 if alone or len(batches) == 1 else tasks.offsets[-1] / (2 * thread_count())
        fits = {ends: fit_batch(ends) for ends in batches if entries[ends] > share}
        small = sorted((ends for ends in batches if ends not in fits), key=lambda ends: -entries[ends])
        fits.update(zip(small, parallel_map(fit_batch, small), strict=True))
        form.check(joined := Fits.joined([fits[ends] for ends in batches]))
        return joined

    def fit_through_w(self, form: Any, task: Tasks, duals: Duals) -> Fits:
        coef, steps = primal_start(cast(LinearKernel, self.source.kernels.exact), form, task, self.control)
        rest = replace(self, control=replace(self.control, max_iter=self.control.max_iter - steps))
        fits: Fits = form.read(task, rest.solve(starts.from_coefficients(duals, coef), is_near=True))
        return fits._replace(steps=fits.steps + steps)

    def solve(self, duals: Duals, is_near: bool = False) -> Solutions:
        kernels = self.source.kernels
        state = self.state(kernels, duals, self.source.workspace, self.shrinking)
        return solve(state, self.control, polish=len(kernels.exact.scale) <= POLISHED_ROWS, is_near=is_near)


def cut_into_batches(sizes: Array, fewest: int, most: int) -> list[tuple[int, int]]:
    """Runs of tasks with enough entries to hide Python's overhead. A task that has so many is on its own."""
    if len(sizes) == 1:
        return [(0, 1)]
    entries = min(max(sizes.sum() // 8, fewest), most)  # several batches, for threads to share
    cuts = np.flatnonzero(np.diff(sizes.cumsum() // entries) | (sizes[:-1] >= entries)) + 1
    return list(pairwise([0, *cuts.tolist(), len(sizes)]))
