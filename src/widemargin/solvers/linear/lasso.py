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
from widemargin.machine.threads import stop_if_abandoned
from widemargin.solvers.linear.algebra import (
    LARGEST_MATRIX,
    cholesky,
    inner,
    remove_variable,
    solve_in_place,
    span_add,
)
from widemargin.solvers.linear.newton import line_search, settle_bias
from widemargin.solvers.linear.sums import Sums
from widemargin.solvers.linear.watch import Watch

FEW_FEATURES = 200  # up to here, every feature is in the working set
FIRST_PULL = 5.0  # the path starts at so many times the C that gives all zeros
SETTLED, RISE = 0.1, 4.0  # C rises by this factor once a step gains less than this fraction of the loss
SHORT = 0.1
FEWEST_NEWCOMERS = 50
ROUNDING = 1e-14  # of Xᵀβ, relative to the lengths of a column and of β
ACCURACY = 0.01  # of a step's model, relative to the violation before it
MODEL_ROUNDS, SWEEPS = 10, 4
REMOVAL_WORK = 2 * 10**8


@jit(inline=True)
def violation(w: float, pull: float, penalty: float) -> float:
    return max(abs(pull) - penalty, 0.0) if w == 0 else abs(pull - math.copysign(penalty, w))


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


@jit
def sweep(hessian: Array, start: Array, pull: Array, penalty: Array, sweeps: int, w: Array, residual: Array) -> float:
    """Coordinate descent on the model. Leaves its pull at w in `residual`, and returns the largest violation."""
    size = len(w)
    for j in range(size):
        residual[j] = pull[j]
    for j in range(size):
        if w[j] != start[j]:
            span_add(residual, 0, start[j] - w[j], hessian, j * size, size)
    for _ in range(sweeps):
        for j in range(size):
            alone, best = residual[j] + hessian[j, j] * w[j], 0.0
            if hessian[j, j] > 0:
                best = math.copysign(max(abs(alone) - penalty[j], 0.0), alone) / hessian[j, j] + 0.0
            if best != w[j]:
                span_add(residual, 0, w[j] - best, hessian, j * size, size)
                w[j] = best
    worst = 0.0
    for j in range(size):
        worst = max(worst, violation(w[j], residual[j], penalty[j]))
    return worst


@jit
def slide(upper: Array, descent: Array, penalty: Array, w: Array, direction: Array) -> None:
    """Minimise the model without a change of sign: a weight that reaches zero stays there."""
    size = len(w)
    for _ in range(1 + REMOVAL_WORK // size**2):
        for j in range(size):
            direction[j] = descent[j]
        solve_in_place(upper, direction)
        step, blocking = 1.0, -1
        for j in range(size):
            if penalty[j] and w[j] * direction[j] < 0 and abs(w[j]) < step * abs(direction[j]):
                step, blocking = -w[j] / direction[j], j
        for j in range(size):
            w[j] += step * direction[j]
            descent[j] *= 1 - step
        if blocking < 0:
            return
        w[blocking] = descent[blocking] = 0.0
        remove_variable(upper, size, blocking)


@jit
def symmetric_part(matrix: Array, chosen: Array, scale: float, out: Array) -> None:
    """Some rows and columns, in rising order, of a matrix that is stored as its upper triangle."""
    for a in range(len(chosen)):
        for b in range(a, len(chosen)):
            out[a, b] = out[b, a] = scale * matrix[chosen[a], chosen[b]]


def minimise_model(gram: Array, width: float, start: Array, pull: Array, penalty: Array) -> Array:
    """Coordinate descent finds the signs, and a Cholesky factor the values, however the features are correlated."""
    w, residual, hessian = start.copy(), np.empty_like(start), np.empty((len(start), len(start)))
    symmetric_part(gram, np.arange(len(start)), 1 / width, hessian)
    goal = ACCURACY * sweep(hessian, start, pull, penalty, 0, w, residual)
    for _ in range(MODEL_ROUNDS):
        stop_if_abandoned()
        sweep(hessian, start, pull, penalty, SWEEPS, w, residual)
        if not (size := len(support := w.nonzero()[0])):
            break
        symmetric_part(hessian, support, 1.0, face := np.empty((size, size)))
        values, prices = w[support], penalty[support]
        descent = residual[support] - np.copysign(prices, values)
        slide(cholesky(face, np.zeros(size)), descent, prices, values, np.empty(size))
        w[support] = values
        if sweep(hessian, start, pull, penalty, 0, w, residual) <= goal:
            break
    return w


def working_set(w: Array, urgency: Array) -> Array:
    """The features in use and the worst violators among the rest; or, if there are too many, just the worst."""
    in_use = w != 0
    used = int(np.count_nonzero(in_use))
    if used + FEWEST_NEWCOMERS < LARGEST_MATRIX:
        urgency = np.where(in_use, np.inf, urgency)
    candidates = np.flatnonzero(urgency)
    size = min(used + max(used, FEWEST_NEWCOMERS), LARGEST_MATRIX - 1)
    if len(candidates) > size:
        candidates = np.sort(candidates[np.argpartition(-urgency[candidates], size)[:size]])
    return candidates


def minimise(sums: Sums, watch: Watch, start: Array, free_bias: bool = False) -> None:
    """`sums` must stand at `start`. The answer is left with `watch`."""
    w, penalty, urgency = start.copy(), np.ones_like(start), np.empty_like(start)
    penalty[-1] = not free_bias
    step = 0.0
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
        # Only a whole step lands on the model's zeros.
        if watch.stops_at(w, norm + loss, gap + sums.measure(shrink).slack, is_final=step == 1):
            return

        if len(w) <= FEW_FEATURES:
            target = minimise_model(sums.gram(), sums.width, w, pull, penalty)
        else:
            columns = working_set(w[:-1], urgency[:-1])
            chosen, target = np.append(columns, len(w) - 1), w.copy()
            target[chosen] = minimise_model(sums.gram(columns), sums.width, w[chosen], pull[chosen], penalty[chosen])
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
