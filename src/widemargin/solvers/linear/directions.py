"""Newton's equations, (penalty + Hessian) · direction = −gradient, solved in the cheapest of three ways.

A Cholesky factor, over the features or over the rows that have curvature, does not mind how the data is scaled.
Conjugate gradients need no matrix, and are quicker on large data that is well scaled. They go first, until they have
once cost more than a factor would.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from widemargin.machine.arrays import Array
from widemargin.machine.threads import stop_if_abandoned
from widemargin.solvers.control import Control
from widemargin.solvers.linear.algebra import LARGEST_MATRIX, cholesky, inner, solve_in_place
from widemargin.solvers.linear.sums import Sums

Linear: TypeAlias = Callable[[Array], Array]

ACCURACY = 0.1  # of the residual, relative to the gradient
FEWEST_STEPS, MOST_STEPS = 30, 1000  # of conjugate gradients: worth trying before a factor, and worth taking at all
SAMPLED_ROWS = 3  # for each feature
DIAGONAL_SHARE = 0.01  # the whole diagonal would spread the many eigenvalues that equal 1 on wide data


def conjugate_gradients(
    product: Linear, inverse: Linear, goal: Array, steps: int, control: Control
) -> tuple[Array, bool]:
    """Solve product(x) = goal roughly, given a rough `inverse`. Also says whether the steps were enough."""
    x, residual = np.zeros_like(goal), goal.copy()
    search = inverse(residual)
    size = first_size = inner(residual, search)
    for step in range(steps):
        stop_if_abandoned()
        image = product(search)
        curvature = inner(search, image)
        if not (curvature > 0 and size > 0):
            return (x if step else goal), True
        x += size / curvature * search
        residual -= size / curvature * image
        scaled = inverse(residual)
        previous, size = size, inner(residual, scaled)
        if size <= ACCURACY**2 * first_size or control.seconds_left <= 0:
            return x, True
        search *= size / previous
        search += scaled
    return x, False


def with_settled_bias(inverse: Linear, column: Array) -> Linear:
    """Keeps a free bias optimal along every direction, given its column of the Hessian.

    A residual left on the bias would look small, and come back multiplied by the rows' length once it was settled.
    """

    def settled(v: Array) -> Array:
        direction = inverse(v)
        direction[-1] -= inner(column, direction) / column[-1]
        return direction

    return settled if column[-1] else inverse


def sampling_stride(curved: int, size: int) -> int:
    """One row in so many is enough to precondition with. Under 2, there is no such sample."""
    return curved // (SAMPLED_ROWS * size) if size <= LARGEST_MATRIX else 0


class Directions:
    def __init__(self, sums: Sums, penalty: Array, control: Control) -> None:
        self.sums, self.penalty, self.control = sums, penalty, control
        self.needs_factor = False
        self.is_small = sums.shape.is_small
        self.sampled: Linear | None = None
        self.sampled_stiffness = 0.0

    def solve(self, descent: Array, curved: int) -> Array:
        """The direction for minus the gradient, when so many rows have curvature."""
        sums, shape = self.sums, self.sums.shape
        if self.is_small:
            return self.factored(sums.gram())(descent)
        by_features = shape.feature_factor_cost(curved // 4 if self.needs_factor else curved)  # then only updated
        by_rows = shape.row_factor_cost(curved) if curved and self.penalty[-1] else math.inf
        steps = min(by_features, by_rows) / shape.product_cost(curved)
        if steps == math.inf or (steps > FEWEST_STEPS and not self.needs_factor):
            direction, is_accurate = self.iterate(descent, self.estimate(curved), min(steps / 3, MOST_STEPS))
            if is_accurate or steps == math.inf:
                return direction
        self.needs_factor = True
        if by_features <= by_rows:
            return self.factored(sums.gram())(descent)
        if (inverse := sums.inverse_by_rows()) is None:
            return self.iterate(descent, self.estimate(curved), MOST_STEPS)[0]
        return self.iterate(descent, inverse, FEWEST_STEPS)[0]  # they repair its cancellation

    def factored(self, gram: Array) -> Linear:
        width = self.sums.width
        upper = cholesky(gram, self.penalty * width)

        def inverse(v: Array) -> Array:
            solve_in_place(upper, solved := v * width)
            return solved

        return inverse

    def estimate(self, curved: int) -> Linear:
        """A preconditioner: from a sample of the rows if there are plenty, or else from the diagonal."""
        sums = self.sums
        stride, stiffness = sampling_stride(curved, len(self.penalty)), curved / sums.width
        if stride > 1 and not 0.5 < self.sampled_stiffness / stiffness < 2:
            self.sampled, self.sampled_stiffness = self.factored(sums.gram(stride=stride)), stiffness
        if self.sampled is not None:
            return self.sampled
        return partial(np.multiply, 1 / (1 + DIAGONAL_SHARE / sums.width * sums.gram_diagonal()))

    def iterate(self, descent: Array, inverse: Linear, steps: float) -> tuple[Array, bool]:
        def product(v: Array) -> Array:
            image = self.sums.gram_times(v)
            image *= 1 / self.sums.width
            image += self.penalty * v
            return image

        if not self.penalty[-1]:
            inverse = with_settled_bias(inverse, product(1 - self.penalty))
        return conjugate_gradients(product, inverse, descent, int(steps), self.control)
