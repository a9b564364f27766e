"""The dual state for a Gram matrix that lies whole in memory."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from widemargin.kernels.base import Kernels
from widemargin.kernels.measures import ResidentKernel
from widemargin.machine.arrays import Array
from widemargin.solvers.dual import rowwise
from widemargin.solvers.dual.blocks import Workspace
from widemargin.solvers.dual.loop import ROUGH_AIM, Outcome, Round
from widemargin.solvers.dual.problem import Duals
from widemargin.solvers.dual.state import MemoryState

STEPS_PER_ROW = 10  # in one round
MOST_STEPS = 2**15  # in one round, so that Ctrl-C is noticed
OVERSHOOT = 0.7  # of the aim, where that may leave enough room for the rounding of the values
MARGIN_REDUCTION = 0.03  # of the violation in one round, where the aim follows the margin


class ResidentState(MemoryState):
    """Steps on whole rows of a `ResidentKernel`. `known` is the start's f, with a bound on each value's error."""

    def __init__(
        self, kernels: Kernels, duals: Duals, workspace: Workspace, known: tuple[Array, Array] | None = None
    ) -> None:
        super().__init__(
            kernels, replace(duals, beta=np.zeros_like(duals.beta)) if known else duals, workspace, shrinking=False
        )
        self.tolerated = np.zeros(len(self.error))
        """Error that is no longer counted in `error`, because `tol` holds in spite of it."""
        if known:
            self.active.beta[:], self.active.f[:], self.error[:] = duals.beta.reshape(-1), *known

    def advance_alike(self, plan: Round) -> Outcome:
        """Pivoting is done by blocks."""
        kernel, problems, starts = self.kernel, plan.problems, self.active.offsets[:-1]
        if plan.basis[0] or not isinstance(kernel, ResidentKernel):
            return super().advance_alike(plan)
        is_hopeful = 2 * np.maximum.reduceat(self.error, starts)[problems] < (1 - OVERSHOOT) * plan.aim
        aim = plan.aim * np.where(is_hopeful & (kernel is self.kernels.rough), OVERSHOOT, 0.95)
        aim = np.maximum(aim, self.by_margin * MARGIN_REDUCTION * self.latest.violation[problems])
        most = np.minimum(plan.most_steps, np.minimum(STEPS_PER_ROW * self.sizes[problems], MOST_STEPS))
        before, plan = self.weights, plan._replace(aim=aim, most_steps=most)
        steps = rowwise.solve_problems(kernel.writable, self.active, self.latest, plan, self.workspace)
        change = np.add.reduceat(np.abs(self.weights - before), starts)
        self.error += kernel.rounding[self.active.rows] * np.repeat(change, self.sizes)
        return Outcome(steps, steps > 0, np.zeros(len(problems), bool))

    def verify(self, aim: Array) -> Array:
        """Rounding a value to float32 moves it so little that most problems need no pass in float64.

        Not so where the aim follows the margin, which float32 may have lost.
        """
        if self.kernel is not self.kernels.exact and not self.by_margin:
            self.error += self.kernel.error[self.active.rows] * np.repeat(self.travel, self.sizes)
            self.travel[:] = 0
            worst = np.maximum.reduceat(self.error, self.active.offsets[:-1])
            is_sure = ROUGH_AIM * (self.latest.violation + 2 * worst) <= aim
            is_sure &= aim > self.latest.noise  # otherwise it is float32's limit, and not `tol`
            self.tolerated = self.error * np.repeat(is_sure, self.sizes)
            self.error -= self.tolerated
        return super().verify(aim)
