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

FLAT = 0.05  # a line search ends where the slope is this fraction of the first
NARROWING = (0.1, 0.25, 0.5)  # of the width, after an easy, a usual and a hard smooth problem
# Scores are updated step by step, and keep the rounding of a far point: at most this fraction of the objective there.
DRIFT, FALL = 1e-11, 100  # they are renewed if that matters, once the objective has fallen by this factor
AIM = 0.9  # of the allowed gap, for the slack
NARROWEST = 1e-9  # beside a kink's first width
SHORT, TOO_MANY, WIDENING = 0.03, 4, 10.0  # once steps this short outnumber the rest by so many, the width grows
SETTLED = 0.1  # a smooth problem is solved well enough when it can gain only this fraction of its strain or slack


def line_search(sums: Sums, slope: float, curvature: float, flat: float, step: float = 1.0) -> float:
    """The step ≥ 0 that minimises F + slope · step + ½ curvature · step², to within a slope of `flat`."""
    low, high = 0.0, math.inf
    for _ in range(100):
        _, rise, bend = sums.along(step)
        rise, bend = rise + slope + step * curvature, bend + curvature
        if abs(rise) <= max(flat, 1e-15 * step * bend):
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


def narrowing(steps: int, needed: float) -> float:
    """The factor on the width after so many steps. The slack must fall by `needed`, and does as the width's square."""
    return max(NARROWING[(steps > 2) + (steps > 8)], math.sqrt(needed / 2))


class Schedule:
    """Narrows the loss each time that its problem is nearly solved, and widens it when Newton's steps fall short."""

    def __init__(self, sums: Sums) -> None:
        self.sums = sums
        self.steps = self.short_steps = 0
        self.narrowest = sums.true_width or NARROWEST * sums.width

    def next_width(self, step: float, is_settled: bool, needed: float) -> float | None:
        """After a step. The slack must fall by the factor `needed`."""
        self.steps += 1
        self.short_steps = self.short_steps + 1 if 0 < step < SHORT else max(self.short_steps - 1, 0)
        if self.short_steps >= TOO_MANY and not is_settled:
            factor = WIDENING
        elif is_settled and needed < 1 and self.sums.width > self.sums.true_width:
            factor = narrowing(self.steps, 0.0) / 2 if self.sums.true_width else narrowing(self.steps, needed)
        else:
            return None
        self.steps = self.short_steps = 0
        return max(self.sums.width * factor, self.narrowest)


def minimise(sums: Sums, watch: Watch, start: Array, free_bias: bool = False, reward: float = 0.0) -> None:
    """`sums` must stand at `start`. The answer is left with `watch`."""
    w, penalty = start.copy(), np.ones_like(start)
    penalty[-1] = not free_bias
    directions, schedule = Directions(sums, penalty, watch.control), Schedule(sums)
    step, has_moved = 0.0, False  # with a small C, even w = 0 is within `tol`
    highest, is_fresh = 0.0, True  # the objective since the scores were computed afresh, and whether that was here
    while True:
        curved = sums.advance(step)
        if free_bias:
            curved = settle_bias(sums, w, reward)
        loss, slack, strain = sums.measure()
        held = penalty * w if free_bias else w
        descent = sums.pull()
        descent -= held
        if free_bias:
            descent[-1] = 0.0
        length = inner(held, held)
        answer, primal, gap = w, length / 2 + loss - reward * float(w[-1]), inner(descent, descent) / 2 + slack
        if not sums.true_width and 0 < loss < length and not reward:
            # Under a margin that is nearly hard, a slightly longer w clears the rows that rounding leaves inside it.
            extra = watch.control.tol / 8
            longer, residual = sums.measure(stretch=1 + extra), descent - extra * held
            if longer.slack < slack:
                answer, primal, slack = w * (1 + extra), (1 + extra) ** 2 * length / 2 + longer.loss, longer.slack
                gap = inner(residual, residual) / 2 + slack
        highest, allowed = max(highest, abs(primal)), watch.allowed_gap(primal)
        if not is_fresh and (watch.is_met_by(primal, gap) or highest > max(FALL * abs(primal), allowed / DRIFT)):
            sums.place(w)
            step, highest, is_fresh = 0.0, 0.0, True
            continue
        if watch.stops_at(answer, primal, gap, is_final=has_moved):
            return

        direction = directions.solve(descent, curved)
        gain, step = inner(descent, direction), 0.0
        if gain > 0:
            sums.aim(direction)
            slope = inner(held, direction) - reward * float(direction[-1])
            step = line_search(sums, slope, inner(direction, penalty * direction), FLAT * gain)
            watch.note_gain(step * gain, length + min(loss, strain))
        w, has_moved, is_fresh = w + step * direction, True, False
        is_settled = gain <= SETTLED * min(strain, slack)
        width = schedule.next_width(step, is_settled, AIM * allowed / (slack or 1e-300))
        if width is not None:
            sums.advance(step)
            sums.soften(width, recentre=is_settled)
            step = 0.0
