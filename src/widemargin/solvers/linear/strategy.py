"""Which solver gets a problem with the penalty ½‖w‖² whose rows can be visited one at a time.

Coordinate descent starts, if its rounds are cheap beside Newton's steps. Once it has used its part of what Newton's
method would cost, that takes over from where it stands. So neither text nor badly scaled data costs much more than it
would with the right solver from the start.
"""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

import numpy as np

from widemargin.machine.arrays import Array
from widemargin.solvers.linear import newton
from widemargin.solvers.linear.algebra import inner
from widemargin.solvers.linear.costs import CALL, Shape
from widemargin.solvers.linear.descent import Descent
from widemargin.solvers.linear.directions import FEWEST_STEPS
from widemargin.solvers.linear.watch import Watch

LONGEST_ROUND = 10**8
MOST_ROUNDS = 200
ROUND_GAIN = 0.01  # a round ends early when its rows' slack is this fraction of the gap before it
EXACT_FINISH = 100 * CALL  # a Newton step that costs less is always taken
NEAR = 0.5  # the relative gap under which Newton's method keeps the multipliers


class Plan(NamedTuple):
    visits: int
    """To rows, in a round of coordinate descent."""
    rounds: float
    """How many cost as much as Newton's method would; 0 if they are no cheaper than its steps."""
    ends_exactly: bool
    """Whether Newton's method has the last word anyway."""


def plan(shape: Shape, is_smooth: bool) -> Plan:
    visit = 40 + 2 * shape.pass_cost(1)
    passes = 3 if shape.size > shape.n_rows else 1
    visits = int(min(max(passes * shape.n_rows, CALL / visit), LONGEST_ROUND / visit + 1))
    curved = shape.n_rows // 2
    iterative = 2 * FEWEST_STEPS * shape.product_cost(curved)
    step = 15 * CALL + 2 * shape.pass_cost() + min(shape.feature_factor_cost(curved), iterative)
    ratio = step / (4 * CALL + visits * visit + shape.pass_cost())
    return Plan(visits, 0 if ratio < 1.5 else min(ratio * (4 if is_smooth else 20), MOST_ROUNDS), step < EXACT_FINISH)


def is_promising(done: int, budget: float, violation: float, tol: float) -> bool:
    """Whether coordinate descent would finish within a fresh budget, at its average rate so far."""
    if done < max(budget / 10, 1) or violation <= tol:
        return True
    return done < 2 * budget and violation < 1 and done * math.log(tol) / math.log(violation) < done + budget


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
    visits, budget, ends_exactly = plan(loss.shape, loss.is_smooth)
    if not budget or (is_warm and loss.shape.feature_factor_cost(0) < math.inf):
        newton.minimise(loss, watch, start)
        return
    w, mismatch = nearest_dual(loss, start) if is_warm else start, 0.0
    for done in itertools.count():
        value, slack = loss.measure()
        primal, gap = inner(w, w) / 2 + value, slack + mismatch
        if done and ends_exactly and gap <= watch.allowed_gap(primal):
            break
        if done and not is_promising(done, budget, min(gap / (primal or 1.0), watch.violation), watch.control.tol):
            break
        if watch.stops_at(w, primal, gap, is_final=done > 0):
            return
        w = w.copy()
        mismatch = loss.descend(w, visits, max(ROUND_GAIN * gap, watch.allowed_gap(primal - gap) / 4), done)

    if gap > NEAR * primal:  # the multipliers are of little use, and w is often far too long
        loss.aim(-w)
        length = inner(w, w)
        step = newton.line_search(loss, -length, length, 0.01 * (primal - gap), 0.5)
        loss.advance(step)
        w = w * (1 - step)
    elif not loss.is_smooth:
        loss.recentre(loss.width * max(gap / primal, 1e-3))
    newton.minimise(loss, watch, w)
