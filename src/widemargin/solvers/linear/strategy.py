"""Which solver gets a problem with the penalty ½‖w‖² whose rows can be visited one at a time.

Coordinate descent starts, if its rounds are cheap beside Newton's steps. Once it has used its part of what Newton's
method would cost, that takes over from where it stands. So neither text nor badly scaled data costs much more than it
would with the right solver from the start.
"""

from __future__ import annotations

import numpy as np

from widemargin.machine.arrays import Array
from widemargin.solvers.linear import newton
from widemargin.solvers.linear.algebra import inner
from widemargin.solvers.linear.costs import CALL, Shape
from widemargin.solvers.linear.descent import Descent
from widemargin.solvers.linear.directions import FEWEST_STEPS
from widemargin.solvers.linear.watch import Watch

ROUND_PASSES = 2  # a round visits as many rows as so many passes over the data
LONGEST_ROUND = 10**8
MOST_ROUNDS = 200
ROUND_GAIN = 0.003  # a round ends early when its rows' slack is this fraction of the gap before it
EXACT_FINISH = 100 * CALL  # a Newton step that costs less is always taken
NEAR = 0.5


def plan(shape: Shape, is_smooth: bool) -> tuple[int, int, bool]:
    """The rounds of coordinate descent, the visits in each, and whether Newton's method has the last word anyway."""
    visit = 15 + 2 * shape.pass_cost(1)
    visits = int(min(max(ROUND_PASSES * shape.n_rows, 2 * CALL / visit), LONGEST_ROUND / visit + 1))
    curved = shape.n_rows // 2
    iterative = 2 * FEWEST_STEPS * shape.product_cost(curved)
    step = 15 * CALL + 2 * shape.pass_cost() + min(shape.feature_factor_cost(curved), iterative)
    rounds = step * (1.5 if is_smooth else 4) / (3 * CALL + visits * visit + shape.pass_cost())
    return min(int(rounds), MOST_ROUNDS), visits, step < EXACT_FINISH


def nearest_dual(loss: Descent, start: Array) -> Array:
    """Shrink the multipliers at `start` as far as is best for the dual. Returns Xᵀβ."""
    pull = loss.pull()
    agreement, length = inner(start, pull), inner(pull, pull)
    shrinks = [*0.7 ** np.arange(16), 0.0]
    shrink = min(shrinks, key=lambda s: s * s * length / 2 - s * agreement + loss.measure(s).slack)
    loss.restart(w := pull * shrink, shrink)
    return w


def minimise(loss: Descent, watch: Watch, start: Array, is_warm: bool) -> None:
    """`loss` must stand at `start`, which is zero unless it `is_warm`. The answer is left with `watch`."""
    rounds, visits, always_finish = plan(loss.shape, loss.is_smooth)
    if rounds < (FEWEST_STEPS // 3 if is_warm else 2):
        newton.minimise(loss, watch, start)
        return
    w = nearest_dual(loss, start) if is_warm else start
    for seed in range(rounds + 1):
        value, gap = loss.measure()
        primal = inner(w, w) / 2 + value
        if seed == rounds or (seed and always_finish and gap <= watch.allowed_gap(primal)):
            break
        if watch.stops_at(w, primal, gap, is_final=seed > 0):
            return
        w = w.copy()
        loss.descend(w, visits, max(ROUND_GAIN * gap, watch.allowed_gap(primal - gap) / 4), seed)

    if gap > NEAR * primal:  # the multipliers are of little use, and w is often far too long
        loss.aim(-w)
        length = inner(w, w)
        step = newton.line_search(loss, -length, length, 0.01 * (primal - gap), 0.5)
        loss.advance(step)
        w = w * (1 - step)
    elif not loss.is_smooth:
        loss.recentre(loss.width * max(gap / primal, 1e-3))
    newton.minimise(loss, watch, w)
