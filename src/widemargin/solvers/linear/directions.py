"""Newton's equations, (penalty + Hessian) · direction = −gradient, solved in the cheapest of three ways.

A Cholesky factor, over the features or over the rows that have curvature, does not mind how the data is scaled.
Conjugate gradients need no matrix, and are quicker on large data that is well scaled. They go first, until they have
once cost more than a factor would.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from widemargin.machine.arrays import Array
from widemargin.machine.threads import stop_if_abandoned
from widemargin.solvers.control import Control
from widemargin.solvers.linear.algebra import cholesky, inner, solve_in_place
from widemargin.solvers.linear.sums import Sums

ACCURACY = 0.05  # of the residual, relative to the gradient
FEWEST_STEPS, MOST_STEPS = 30, 1000
DIAGONAL_SHARE = 0.01  # the whole diagonal would spread the many eigenvalues that equal 1 on wide data


class Directions:
    def __init__(self, sums: Sums, penalty: Array, control: Control) -> None:
        self.sums, self.penalty, self.control = sums, penalty, control
        self.is_hard = False

    def solve(self, descent: Array, curved: int) -> Array:
        """The direction for minus the gradient, when so many rows have curvature."""
        sums, shape = self.sums, self.sums.shape
        by_features = shape.feature_factor_cost(curved // 4 if self.is_hard else curved)  # later it is only updated
        by_rows = shape.row_factor_cost(curved) if curved and self.penalty[-1] else np.inf
        steps = min(by_features, by_rows) / shape.product_cost(curved)
        if steps > MOST_STEPS * 10 or (steps > FEWEST_STEPS and not self.is_hard):
            direction, is_accurate = self.by_diagonal(descent, int(min(steps / 2, MOST_STEPS)))
            if is_accurate or steps > MOST_STEPS * 10:
                return direction
        self.is_hard = True
        if by_rows < by_features:
            if (inverse := sums.inverse_by_rows()) is None:
                return self.by_diagonal(descent, MOST_STEPS)[0]
            return self.conjugate_gradients(descent, inverse, FEWEST_STEPS)[0]  # they repair its cancellation
        solve_in_place(cholesky(sums.gram(), self.penalty * sums.width), direction := descent * sums.width)
        return direction

    def by_diagonal(self, descent: Array, steps: int) -> tuple[Array, bool]:
        scale = 1 / (1 + DIAGONAL_SHARE / self.sums.width * self.sums.gram_diagonal())
        return self.conjugate_gradients(descent, scale.__mul__, steps)

    def conjugate_gradients(self, descent: Array, inverse: Callable[[Array], Array], steps: int) -> tuple[Array, bool]:
        direction, residual = np.zeros_like(descent), descent.copy()
        search = inverse(residual)
        size = inner(residual, search)
        goal = ACCURACY**2 * size
        for step in range(steps):
            stop_if_abandoned()
            image = self.sums.gram_times(search)
            image *= 1 / self.sums.width
            image += self.penalty * search
            curvature = inner(search, image)
            if not (curvature > 0 and size > 0):
                return (direction if step else descent), True
            direction += size / curvature * search
            residual -= size / curvature * image
            scaled = inverse(residual)
            previous, size = size, inner(residual, scaled)
            if size <= goal or self.control.seconds_left <= 0:
                return direction, True
            search *= size / previous
            search += scaled
        return direction, False
