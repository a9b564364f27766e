"""Which solver gets a problem with the penalty ½‖w‖² whose rows can be visited one at a time.

Coordinate descent starts, if its rounds are cheap beside Newton's steps. Once it has used its part of what Newton's
method would cost, that takes over from where it stands. So neither text nor badly scaled data costs much more than it
would with the right solver from the start.
"""

from __future__ import annotations

import math

import numpy as np

from widemargin.machine.arrays import Array
from widemargin.solvers.linear import newton
from widemargin.solvers.linear.algebra import inner
from widemargin.solvers.linear.costs import CALL, Shape
from widemargin.solvers.linear.descent import Descent
from widemargin.solvers.linear.directions import FEWEST_STEPS, sampling_stride
from widemargin.solvers.linear.watch import Watch

FIRST_ROUND, SHORTEST_ROUND, LONGEST_ROUND = 6 * CALL, 30 * CALL, 5 * 10**8
MOST_ROUNDS = 300
ROUND_GAIN = 0.001  # a round ends early when its rows' slack is this fraction of the gap before it
EXACT_FINISH = 100 * CALL  # a Newton step on a smooth loss that costs less is always taken
NEAR = 0.5  # the relative gap under which Newton's method keeps the multipliers
SOFTNESS = 0.02  # the least strain, beside ‖w‖², from which Newton's method starts well


class Budget:
    """Coordinate descent's time, against what Newton's method is expected to need."""

    def __init__(self, shape: Shape, is_smooth: bool) -> None:
        self.visit, self.check = 30 + 2 * shape.pass_cost(1), 4 * CALL + shape.pass_cost()
        self.passes = (3 if shape.size > shape.n_rows else 1) * shape.n_rows * self.visit
        curved = shape.n_rows // 2
        products = FEWEST_STEPS / 4 if sampling_stride(curved, shape.size * shape.classes) > 1 else FEWEST_STEPS
        factor = shape.feature_factor_cost(curved // 3)  # after the first step, a Gram matrix is only updated
        equations = min(factor, products * shape.product_cost(curved))
        step = 15 * CALL + 2 * shape.pass_cost() + equations
        self.is_worth_trying = step > 1.5 * (self.check + shape.n_rows * self.visit)
        self.ends_exactly = is_smooth and step < EXACT_FINISH
        # Without a factor that it can afford, bad conditioning slows Newton's method as well.
        has_factor = factor < math.inf or shape.row_factor_cost(shape.n_rows) < 3 * equations
        self.newton, self.trial = (3 * step, step / 8) if is_smooth and has_factor else (25 * step, 3 * step)
        self.slowing = (
            1 if is_smooth or factor == math.inf else 2
        )  # with a kink and few features, the rate keeps falling
        self.spent, self.rounds = 0.0, 0
        self.history: list[tuple[float, float]] = []  # the time spent and the least gap, before each round

    @property
    def visits(self) -> int:
        """For the next round. Rounds grow, so that checking them costs little."""
        length = max(self.passes, self.spent / 4, SHORTEST_ROUND if self.rounds else FIRST_ROUND)
        return math.ceil(min(length, LONGEST_ROUND) / self.visit)

    def spend(self, visits: int) -> None:
        self.spent += visits * self.visit + self.check
        self.rounds += 1

    def goes_on(self, gap: float, allowed: float) -> bool:
        """Whether to stay with coordinate descent: after its trial, if at its recent rate it would finish first."""
        self.history.append((self.spent, min(gap, self.history[-1][1]) if self.history else gap))
        if not self.rounds or gap <= allowed:
            return not (self.rounds and self.ends_exactly)
        if self.spent < self.trial:
            return True
        (then, gap_then), (now, gap) = self.history[self.rounds // 2], self.history[-1]
        if self.rounds >= MOST_ROUNDS or now > 2 * self.newton or not 0 < allowed < gap < gap_then:
            return False
        slowing = 4 if self.rounds == 1 else self.slowing  # the first round always gains much
        return slowing * (now - then) * math.log(gap / allowed) < self.newton * math.log(gap_then / gap)


def nearest_dual(loss: Descent, start: Array) -> Array:
    """Shrink the multipliers at `start` as far as is best for the dual. Returns Xᵀβ."""
    pull = loss.pull()
    agreement, length = inner(start, pull), inner(pull, pull)
    shrinks = [*0.7 ** np.arange(16), 0.0]
    shrink = min(shrinks, key=lambda s: s * s * length / 2 - s * agreement + loss.measure(s).slack)
    loss.shrink_multipliers(shrink)
    loss.place(w := pull * shrink)
    return w


def minimise(loss: Descent, watch: Watch, start: Array, is_warm: bool) -> None:
    """`loss` must stand at `start`, which is zero unless it `is_warm`. The answer is left with `watch`."""
    budget = Budget(loss.shape, loss.true_width > 0)
    is_suited = budget.is_worth_trying or loss.is_gentle()
    if not is_suited or (is_warm and loss.shape.feature_factor_cost(0) < math.inf):
        newton.minimise(loss, watch, start)
        return
    w, mismatch = nearest_dual(loss, start) if is_warm else start, 0.0
    while True:
        value, slack, strain = loss.measure()
        length = inner(w, w)
        primal, gap = length / 2 + value, slack + mismatch
        allowed = watch.allowed_gap(primal if gap < NEAR * primal else primal - gap)
        if not budget.goes_on(gap, allowed):
            break
        if watch.stops_at(w, primal, gap, is_final=budget.rounds > 0):
            return
        w, goal = w.copy(), max(ROUND_GAIN * gap, allowed / 4)
        mismatch, visits = loss.descend(w, budget.visits, goal, budget.rounds)
        budget.spend(visits)

    if 0 < strain < SOFTNESS * length and gap > allowed:  # a margin that is nearly hard
        loss.soften(loss.width * SOFTNESS * length / strain, recentre=True)
    elif gap > NEAR * primal:  # the multipliers are of little use, and w is often far too long
        loss.aim_at_zero()
        step = newton.line_search(loss, -length, length, 0.01 * max(primal - gap, 0.0), 0.5)
        loss.advance(step)
        w = w * (1 - step)
    elif not loss.true_width:
        loss.soften(loss.width * max(gap / primal, 1e-3), recentre=True)
    newton.minimise(loss, watch, w)
