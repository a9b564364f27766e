"""The problem inside a proximal Newton step:

    minimise ½ (w − start)ᵀH(w − start) − pull·w + Σⱼ penaltyⱼ · |wⱼ|

with H given as a Gram matrix, or as the sparse columns whose inner products it holds.
"""

from __future__ import annotations

import math

import numpy as np

from widemargin.machine.arrays import Array
from widemargin.machine.compiler import jit
from widemargin.machine.threads import stop_if_abandoned
from widemargin.solvers.control import Control
from widemargin.solvers.linear.algebra import cholesky, inner, remove_variable, solve_in_place, span_add
from widemargin.solvers.linear.descent import shuffle
from widemargin.solvers.linear.design import Design
from widemargin.solvers.linear.directions import conjugate_gradients
from widemargin.solvers.linear.rows import Rows, add, dot, prefetch

GRAM_ACCURACY, COLUMN_ACCURACY = 0.01, 0.05  # the largest violation to leave, beside that at the start
MODEL_ROUNDS, SWEEPS = 10, 4
LEAP = 30  # steps of conjugate gradients
REMOVAL_WORK = 2 * 10**8


@jit(inline=True)
def violation(w: float, pull: float, penalty: float) -> float:
    return max(abs(pull) - penalty, 0.0) if w == 0 else abs(pull - math.copysign(penalty, w))


@jit(inline=True)
def best_weight(w: float, pull: float, penalty: float, curvature: float) -> float:
    alone = pull + curvature * w
    return (alone - math.copysign(penalty, alone)) / curvature if abs(alone) > penalty and curvature > 0 else 0.0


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
            best = best_weight(w[j], residual[j], penalty[j], hessian[j, j])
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


def by_gram(gram: Array, width: float, start: Array, pull: Array, penalty: Array, control: Control) -> Array:
    """Coordinate descent finds the signs, and a Cholesky factor the values, however the features are correlated."""
    w, residual, hessian = start.copy(), np.empty_like(start), np.empty((len(start), len(start)))
    symmetric_part(gram, np.arange(len(start)), 1 / width, hessian)
    goal = GRAM_ACCURACY * sweep(hessian, start, pull, penalty, 0, w, residual)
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
        if sweep(hessian, start, pull, penalty, 0, w, residual) <= goal or control.seconds_left <= 0:
            break
    return w


@jit
def sweep_columns(
    columns: Rows, squares: Array, pull: Array, penalty: Array, order: Array, seed: int, w: Array, image: Array
) -> float:
    """One pass of coordinate descent, keeping `image` at Σ (w − start)ⱼ · columnⱼ. Returns the largest violation."""
    shuffle(order, len(order), seed)
    worst = 0.0
    for k in range(len(order)):
        j = order[k]
        prefetch(columns, order[min(k + 1, len(order) - 1)])
        residual = pull[j] - dot(columns, j, image, 0)[0]
        worst = max(worst, violation(w[j], residual, penalty[j]))
        best = best_weight(w[j], residual, penalty[j], squares[j])
        if best != w[j]:
            add(columns, j, best - w[j], image, 0)
            w[j] = best
    return worst


def leap(columns: Design, pull: Array, penalty: Array, w: Array, image: Array, control: Control) -> None:
    """As `slide`, by conjugate gradients. Frequent words are nearly collinear, which coordinate descent cannot bear."""

    def products(vector: Array) -> Array:
        columns.times(vector, out := np.empty(len(w)))
        return out

    residual, scale = pull - products(image), (w != 0) / (columns.row_squares + 1e-300)
    descent = np.where(w, residual - np.copysign(penalty, w), 0.0)
    direction, _ = conjugate_gradients(
        lambda v: products(columns.weighted_sum(v)), scale.__mul__, descent, LEAP, control
    )
    for step in (1.0, 0.3, 0.1):
        moved = w + step * direction
        moved[moved * w * penalty < 0] = 0.0
        shift = columns.weighted_sum(moved - w)
        if inner(shift, shift) / 2 + inner(penalty, np.abs(moved) - np.abs(w)) < inner(residual, moved - w):
            w[:] = moved
            image += shift
            return


def by_columns(
    columns: Design, start: Array, pull: Array, penalty: Array, sweeps: int, control: Control
) -> tuple[Array, bool]:
    """Without a matrix. Each row of `columns` is one feature. Also says whether so many sweeps were enough."""
    w, image, order = start.copy(), np.zeros(columns.size), np.arange(len(start))
    goal = COLUMN_ACCURACY * np.where(w, np.abs(pull - np.copysign(penalty, w)), np.abs(pull) - penalty).max()
    for done in range(1, sweeps + 1):
        stop_if_abandoned()
        worst = sweep_columns(columns.rows, columns.row_squares, pull, penalty, order, done, w, image)
        if worst <= goal or control.seconds_left <= 0:
            return w, True
        if done % SWEEPS == 0:
            leap(columns, pull, penalty, w, image, control)
    return w, False
