"""Proximal Newton steps for

    minimise ‖w‖₁ + F(w)

with a smooth F as in `sums`. Each step minimises the penalty plus F's quadratic model over a working set of features,
so that zeros are exact. The multipliers β are feasible once shrunk to ‖Xᵀβ‖∞ ≤ 1, and the duality gap there is
‖w‖₁ − w·Xᵀβ plus the rows' slack. A free bias is left out of the penalty.

Where the classes can almost be separated, the model holds over short steps only. So C rises along a path from near
zero: from the start if there are many features, and otherwise once a step has fallen short.
"""

from __future__ import annotations

import math

import numpy as np

from widemargin.machine.arrays import Array
from widemargin.machine.compiler import jit
from widemargin.solvers.control import Control
from widemargin.solvers.linear.algebra import LARGEST_MATRIX, inner
from widemargin.solvers.linear.costs import CALL, cholesky_cost
from widemargin.solvers.linear.newton import line_search, settle_bias
from widemargin.solvers.linear.quadratic import by_columns, by_gram, violation
from widemargin.solvers.linear.sums import Sums
from widemargin.solvers.linear.watch import Watch

FEW_FEATURES = 200  # up to here, every feature is in the working set
FIRST_PULL = 5.0  # the path starts at so many times the C that gives all zeros
SETTLED, RISE = 0.1, 4.0  # C rises by this factor once a step gains less than this fraction of the loss
SHORT = 0.1
FEWEST_NEWCOMERS = 50
ROUNDING = 1e-14  # of Xᵀβ, relative to the lengths of a column and of β
FACTORS = 5  # about how many Cholesky factors a step through the Gram matrix costs
LARGE_SUPPORT = 800  # beyond it, updating a factor for each weight that reaches zero costs more than any sweeps
FEWEST_SWEEPS, MOST_SWEEPS = 6, 14


@jit
def survey(w: Array, pull: Array, penalty: Array, lengths: Array, rounding: float, urgency: Array) -> tuple[float, ...]:
    """Rate each feature's violation. Returns the penalty, the shrink factor, and the features' share of the gap."""
    largest, norm, gap = 1.0, 0.0, 0.0
    for j in range(len(w)):
        urgency[j] = violation(w[j], pull[j], penalty[j]) / lengths[j]
        largest = max(largest, penalty[j] * abs(pull[j]) - rounding * lengths[j])
    for j in range(len(w)):
        norm += penalty[j] * abs(w[j])
        gap += penalty[j] * max(abs(w[j]) - w[j] * pull[j] / largest, 0.0)
    return norm, 1 / largest, gap


def working_set(w: Array, urgency: Array, most: int) -> Array:
    """The features in use and the worst violators among the rest; or, if there are too many, just the worst."""
    in_use = w != 0
    used = int(np.count_nonzero(in_use))
    if used + FEWEST_NEWCOMERS <= most:
        urgency = np.where(in_use, np.inf, urgency)
    candidates = np.flatnonzero(urgency)
    size = min(used + max(used, FEWEST_NEWCOMERS), most)
    if len(candidates) > size:
        candidates = np.sort(candidates[np.argpartition(-urgency[candidates], size)[:size]])
    return candidates


class Targets:
    """Minimises each step's model. Many sparse columns are swept, until that has once cost more than a Gram matrix."""

    def __init__(self, sums: Sums, penalty: Array, control: Control) -> None:
        self.sums, self.penalty, self.control = sums, penalty, control
        self.needs_factor = False

    def find(self, w: Array, pull: Array, urgency: Array) -> Array:
        sums, penalty = self.sums, self.penalty
        if len(w) <= FEW_FEATURES:
            return by_gram(sums.gram(), sums.width, w, pull, penalty, self.control)
        target, columns = w.copy(), working_set(w[:-1], urgency[:-1], len(w))
        gram_cost = FACTORS * cholesky_cost(len(columns) + 1)
        is_dear = np.count_nonzero(w) > LARGE_SUPPORT or (len(columns) > FEW_FEATURES and not self.needs_factor)
        if (is_dear or gram_cost == math.inf) and (design := sums.curved_columns(columns)) is not None:
            chosen = np.append(columns, len(w) - 1)
            sweeps = min(gram_cost / (5 * CALL + 12 * design.shape.pass_cost()) + FEWEST_SWEEPS, MOST_SWEEPS)
            target[chosen], is_accurate = by_columns(
                design, w[chosen], pull[chosen], penalty[chosen], int(sweeps), self.control
            )
            self.needs_factor = not is_accurate
            return target
        if gram_cost == math.inf:
            columns = working_set(w[:-1], urgency[:-1], LARGEST_MATRIX - 1)
        chosen = np.append(columns, len(w) - 1)
        target[chosen] = by_gram(sums.gram(columns), sums.width, w[chosen], pull[chosen], penalty[chosen], self.control)
        return target


def minimise(sums: Sums, watch: Watch, start: Array, free_bias: bool = False) -> None:
    """`sums` must stand at `start`. The answer is left with `watch`."""
    w, penalty, urgency = start.copy(), np.ones_like(start), np.empty_like(start)
    penalty[-1] = not free_bias
    targets, step = Targets(sums, penalty, watch.control), 0.0
    sums.advance(step)
    lengths = np.sqrt(sums.gram_diagonal()) + 1e-100
    widest = sums.width * float(np.abs(penalty * sums.pull()).max()) / FIRST_PULL
    if len(w) > FEW_FEATURES:
        sums.soften(max(widest, sums.width), recentre=False)
        sums.advance(step)
        widest = 0.0
    while True:
        if free_bias:
            settle_bias(sums, w, 0.0)
        pull, (loss, _, softer_loss) = sums.pull(), sums.measure()
        norm, shrink, gap = survey(w, pull, penalty, lengths, ROUNDING * math.sqrt(softer_loss), urgency)
        primal, gap = norm + loss, gap + sums.measure(shrink).slack
        if watch.is_met_by(primal, gap):  # the multipliers stay, since the bound that they give is touchy
            sums.place(w)
            sums.advance(0.0)
            drift = sums.measure().loss - loss
            primal, gap = primal + drift, gap + 2 * abs(drift)
        if watch.stops_at(w, primal, gap, is_final=step == 1):  # only a whole step lands on the model's zeros
            return

        target = targets.find(w, pull, urgency)
        sums.aim(direction := target - w)
        growth = inner(penalty, np.abs(target) - np.abs(w))
        gain = inner(pull, direction) - growth
        if sums.along(1.0).value + growth <= softer_loss - 0.01 * gain + ROUNDING * (norm + softer_loss):
            step, w = 1.0, target
        else:  # the penalty lies below its chord
            step = min(line_search(sums, growth, 0.0, 0.1 * gain), 1.0) if gain > 0 else 0.0
            w = w + step * direction
        watch.note_gain(step * gain, norm + softer_loss)
        if step < SHORT and widest > sums.width:
            sums.soften(widest, recentre=False)
            widest = 0.0
        elif gain < SETTLED * softer_loss:
            sums.soften(max(sums.width / RISE, sums.true_width), recentre=False)
        sums.advance(step)
