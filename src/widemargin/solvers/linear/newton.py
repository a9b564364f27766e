"""Newton's method for

    minimise ½‖w‖² + F(w)

with F as in `sums`. The duality gap at multipliers β is ½‖w − Xᵀβ‖² plus the rows' slack. A free bias b is left out of
the penalty, and may earn a `reward` · b instead; keeping it optimal at every step keeps β feasible.
"""

from __future__ import annotations

import math

import numpy as np

from widemargin.machine.arrays import Array
from widemargin.solvers.linear.algebra import inner
from widemargin.solvers.linear.directions import Directions
from widemargin.solvers.linear.sums import Sums
from widemargin.solvers.linear.watch import Watch

FLAT = 0.02  # a line search ends where the slope is this fraction of the first
NARROWING = (0.1, 0.25, 0.5)  # of the width, after an easy, a usual and a hard smooth problem
SETTLED = 0.1  # a smooth problem is solved well enough when it can gain only this fraction of the slack


def line_search(sums: Sums, slope: float, curvature: float, flat: float, step: float = 1.0) -> float:
    """The step ≥ 0 that minimises F + slope · step + ½ curvature · step², to within a slope of `flat`."""
    low, high = 0.0, math.inf
    for _ in range(100):
        along = sums.along(step)
        rise, bend = along.slope + slope + step * curvature, along.curvature + curvature
        if abs(rise) <= flat:
            return step
        low, high = (step, high) if rise < 0 else (low, step)
        if high - low <= 1e-13 * low:
            break
        step = step - rise / bend if bend > 0 else math.inf
        if not low < step < high:
            step = 4 * low if high == math.inf else (low + high) / 2 if low > high / 8 else high / 8 + low / 2
    return low


def settle_bias(sums: Sums, w: Array, reward: float) -> int:
    """Move a free bias to its optimum. Returns the number of curved rows."""
    direction = np.zeros_like(w)
    direction[-1] = 1.0
    sums.aim(direction)
    along = sums.along(0.0)
    if excess := along.slope - reward:
        direction[-1] = sign = -math.copysign(1.0, excess)
        if sign < 0:
            sums.aim(direction)
        guess = abs(excess) / along.curvature if along.curvature else sums.width
        step = line_search(sums, -reward * sign, 0.0, 1e-14 * sums.width * along.curvature, guess)
        w[-1] += sign * step
        return sums.advance(step)
    return sums.advance(0.0)


def minimise(sums: Sums, watch: Watch, start: Array, free_bias: bool = False, reward: float = 0.0) -> None:
    """`sums` must stand at `start`. The answer is left with `watch`."""
    w, penalty = start.copy(), np.ones_like(start)
    penalty[-1] = not free_bias
    directions = Directions(sums, penalty, watch.control)
    step, steps_at_width, narrowest = 0.0, 0, 1e-9 * sums.width
    has_moved = False  # with a small C, even w = 0 is within `tol`
    while True:
        curved = sums.advance(step)
        if free_bias:
            curved = settle_bias(sums, w, reward)
        loss, slack = sums.measure()
        held = penalty * w if free_bias else w
        descent = sums.pull()
        descent -= held
        if free_bias:
            descent[-1] = 0.0
        primal = inner(held, held) / 2 + loss - reward * float(w[-1])
        if watch.stops_at(w, primal, inner(descent, descent) / 2 + slack, is_final=has_moved):
            return

        direction = directions.solve(descent, curved)
        gain = inner(descent, direction)
        step = 0.0
        if gain > 0:
            sums.aim(direction)
            slope = inner(held, direction) - reward * float(direction[-1])
            step = line_search(sums, slope, inner(direction, penalty * direction), FLAT * gain)
        w, has_moved = w + step * direction, True
        steps_at_width += 1
        if not sums.is_smooth and gain <= SETTLED * slack and slack > 0.9 * (allowed := watch.allowed_gap(primal)):
            sums.advance(step)
            shrink = NARROWING[(steps_at_width > 2) + (steps_at_width > 8)]
            shrink = max(shrink, math.sqrt(allowed / slack / 2))  # the slack falls as the width's square
            sums.recentre(max(sums.width * shrink, narrowest))
            step, steps_at_width = 0.0, 0
