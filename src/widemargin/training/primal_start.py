"""Starts a large linear-kernel problem from Newton's method on w, which minds neither many rows nor bad scaling."""

from __future__ import annotations

import numpy as np

from widemargin.kernels.base import Kernel
from widemargin.kernels.linear import LinearKernel
from widemargin.machine.arrays import Array
from widemargin.solvers.control import Control
from widemargin.solvers.linear import newton
from widemargin.solvers.linear.design import Design
from widemargin.solvers.linear.losses import MULTIPLIER, RowLoss
from widemargin.solvers.linear.watch import Watch
from widemargin.training.formulations import Formulation, SoftMargin, Tube
from widemargin.training.linear import Objective, first_width, single_loss
from widemargin.training.tasks import Tasks

FEWEST_ROWS, MOST_FEATURES = 2**15, 2_000
NEWTON_STEPS = 200
GAP = 1e-11  # of the objective: the multipliers settle long after w has


def suits(kernel: Kernel, form: Formulation, tasks: Tasks, control: Control) -> bool:
    return (
        isinstance(kernel, LinearKernel)
        and isinstance(form, SoftMargin | Tube)
        and len(tasks.sizes) == 1
        and len(tasks.rows) >= FEWEST_ROWS
        and kernel.table.width <= MOST_FEATURES
        and form.C < 1e12
        and control.max_iter > 2 * NEWTON_STEPS
    )


def primal_start(kernel: LinearKernel, form: SoftMargin | Tube, task: Tasks, control: Control) -> tuple[Array, int]:
    """A coefficient for each entry of one task, and the steps that they took."""
    if isinstance(form, Tube):
        objective, spread = Objective("epsilon_insensitive", epsilon=form.epsilon), float(task.y.std())
    else:
        objective, spread = Objective("hinge"), 1.0
    rows = task.rows
    is_whole = 2 * len(rows) > len(kernel.table)  # then other rows are given no cost, which spares a copy
    design = Design(kernel.table.matrix if is_whole else kernel.table.matrix[rows], 1.0)
    places = rows if is_whole else np.arange(len(rows))
    y, cost = np.ones(design.n_rows), np.zeros(design.n_rows)
    y[places], cost[places] = task.y, form.C * task.weight
    loss = single_loss(design, objective, y, cost, first_width(spread, None))
    watch = Watch(Control(GAP, NEWTON_STEPS, control.deadline))
    newton.minimise(loss, watch, np.zeros(design.size), free_bias=True)
    assert isinstance(loss, RowLoss)
    return loss.table[MULTIPLIER, places], watch.n_iter
