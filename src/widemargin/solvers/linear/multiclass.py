"""Crammer and Singer's loss, maxₘ (zₘ + [m ≠ y]) − z_y, for a row of class y with a score zₘ for each class.

w is the classes' weights, end to end. A row spreads its `blame` over the classes that attain the maximum: a point of
the simplex. It is stored less e_y, so that a small blame keeps its digits, and the row's multipliers are −cost · blame.
"""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import numpy as np

from widemargin.machine.arrays import Array
from widemargin.machine.compiler import jit
from widemargin.solvers.linear.algebra import zero_square
from widemargin.solvers.linear.descent import is_gentle, negligible, next_count, shuffle
from widemargin.solvers.linear.design import Design
from widemargin.solvers.linear.rows import Rows, add, dot
from widemargin.solvers.linear.sums import Along, Measure


class State(NamedTuple):
    """`labels` and `cost` are vectors, and the rest are rows by classes."""

    labels: Any
    cost: Any
    scores: Any
    rates: Any
    anchors: Any
    blame: Any


@jit(inline=True)
def least_blame(m: int, label: int) -> float:
    return -1.0 if m == label else 0.0


@jit(inline=True)
def reassign(claims: Array, anchors: Array, i: int, label: int, width: float, out: Array) -> None:
    """out = the blame nearest to anchors[i] + claims / width, by Michelot's rising threshold."""
    top = -np.inf
    for m in range(len(out)):
        top = max(top, claims[m])
    threshold = -np.inf
    for m in range(len(out)):
        out[m] = anchors[i, m] + (claims[m] - top) / width
        threshold = max(threshold, out[m] - (m != label))
    previous = len(out) + 1
    while True:
        total, count = 0.0, 0
        for m in range(len(out)):
            is_tied = out[m] - threshold > least_blame(m, label)
            total += out[m] if is_tied else least_blame(m, label)
            count += is_tied
        if count >= previous:
            break
        threshold, previous = total / count, count
    for m in range(len(out)):
        least = least_blame(m, label)
        out[m] = least if not out[m] - threshold > least else least + 1 if count == 1 else out[m] - threshold


@jit
def look(
    state: State, width: float, step: float, move: bool, claims: Array, blame: Array
) -> tuple[float, float, float]:
    """The smooth loss and its derivatives at a step along the line, and if asked, go there."""
    labels, cost, scores, rates, anchors, kept_blame = state
    value = slope = curvature = 0.0
    for i in range(len(labels)):
        own = scores[i, labels[i]] + step * rates[i, labels[i]]
        for m in range(len(claims)):
            claims[m] = 0.0 if m == labels[i] else 1 + scores[i, m] + step * rates[i, m] - own
        reassign(claims, anchors, i, labels[i], width, blame)
        total = squares = count = 0.0
        for m in range(len(claims)):
            rate = rates[i, m] - rates[i, labels[i]]
            value += cost[i] * (blame[m] * claims[m] - width / 2 * (blame[m] - anchors[i, m]) ** 2)
            if blame[m] > least_blame(m, labels[i]):
                slope += cost[i] * blame[m] * rate
                total, squares, count = total + rate, squares + rate * rate, count + 1
            if move:
                scores[i, m] += step * rates[i, m]
                kept_blame[i, m] = blame[m]
        curvature += cost[i] * (squares - total * total / count)
    return value, slope, curvature / width


@jit(inline=True)
def row_terms(scores: Array, blame: Array, i: int, label: int, shrink: float, stretch: float) -> tuple[float, float]:
    """A row's loss and slack, for a cost of 1."""
    loss = blamed = 0.0
    for m in range(scores.shape[1]):
        claim = 0.0 if m == label else 1 + stretch * (scores[i, m] - scores[i, label])
        loss, blamed = max(loss, claim), blamed + blame[i, m] * claim
    return loss, loss - shrink * blamed


@jit
def measure(state: State, width: float, shrink: float, stretch: float) -> tuple[float, ...]:
    labels, cost, scores, _, anchors, blame = state
    loss = slack = strain = 0.0
    for i in range(len(labels)):
        terms = row_terms(scores, blame, i, labels[i], shrink, stretch)
        loss, slack = loss + cost[i] * terms[0], slack + cost[i] * terms[1]
        for m in range(blame.shape[1]):
            strain += cost[i] * (blame[i, m] - anchors[i, m]) ** 2
    return loss, slack, strain * width / 2


@jit
def add_projections(X: Rows, first: int, last: int, state: State, tied: Array, v: Array, out: Array) -> None:
    labels, cost, blame, size = state.labels, state.cost, state.blame, X.width + 1
    rates = np.empty(blame.shape[1])
    for i in range(first, last):
        if tied[i] > 1:
            mean = 0.0
            for m in range(len(rates)):
                if blame[i, m] > least_blame(m, labels[i]):
                    rates[m] = dot(X, i, v, m * size)[0]
                    mean += rates[m] / tied[i]
            for m in range(len(rates)):
                if blame[i, m] > least_blame(m, labels[i]):
                    add(X, i, cost[i] * (rates[m] - mean), out, m * size)


@jit
def sweep(
    X: Rows, state: State, squares: Array, w: Array, order: Array, visits: int, goal: float, seed: int, work: Array
) -> int:
    """As `descent.sweep`, with all of a row's multipliers in one step. Returns the visits left."""
    labels, cost, scores, _, _, blame = state
    claims, best, size, count, slack = work[0], work[1], X.width + 1, 0, 0.0
    for i in range(len(labels)):
        if row_terms(scores, blame, i, labels[i], 1.0, 1.0)[1] > 0:
            order[count] = i
            count += 1
    while visits > 0 and count:
        shuffle(order, count, seed + visits)
        count = min(count, visits)
        visits -= count
        least, slack, kept = negligible(goal, slack, len(labels)), 0.0, 0
        for k in range(count):
            i = order[k]
            for m in range(len(claims)):
                scores[i, m] = dot(X, i, w, m * size)[0]
                claims[m] = scores[i, m] + (m != labels[i])
            row_slack = cost[i] * row_terms(scores, blame, i, labels[i], 1.0, 1.0)[1]
            slack += row_slack
            if row_slack > least:
                order[kept] = i
                kept += 1
                reassign(claims, blame, i, labels[i], squares[i] * cost[i] + 1e-300, best)
                for m in range(len(claims)):
                    if blame[i, m] != best[m]:
                        add(X, i, cost[i] * (blame[i, m] - best[m]), w, m * size)
                        blame[i, m] = best[m]
        count = next_count(order, count, kept, slack <= goal, visits)
    return visits


class CrammerSinger:
    """`Sums` and `Descent` over data in memory."""

    true_width = 0.0

    def __init__(self, design: Design, cost: Array, labels: Array, classes: int, width: float) -> None:
        self.design, self.shape, self.width = design, design.shape._replace(classes=classes), width
        self.least = -(labels[:, None] == np.arange(classes)).astype(np.int8)
        self.state = State(labels.astype(np.int64), cost, *np.zeros((4, *self.least.shape)))
        self.work = np.empty((2, classes))

    def aim(self, direction: Array) -> None:
        self.design.times(direction, self.state.rates.ravel())

    def along(self, step: float) -> Along:
        return Along(*look(self.state, self.width, step, False, *self.work))

    def advance(self, step: float) -> int:
        look(self.state, self.width, step, True, *self.work)
        self.is_tied = self.state.blame > self.least
        self.tied = np.einsum("ij->i", self.is_tied, dtype=np.int64) * (self.state.cost > 0)
        return -(-int(self.tied[self.tied > 1].sum()) // self.shape.classes)

    def measure(self, shrink: float = 1.0, stretch: float = 1.0) -> Measure:
        return Measure(*measure(self.state, self.width, shrink, stretch))

    def pull(self) -> Array:
        return self.design.weighted_sum((self.state.blame * -self.state.cost[:, None]).ravel())

    def soften(self, width: float, recentre: bool) -> None:
        self.width = width
        if recentre:
            self.state.anchors[:] = self.state.blame

    def gram(self, columns: Array | None = None, stride: int = 1) -> Array:
        """Each pair of tied classes a, b adds weight · (e_a − e_b)(e_a − e_b)ᵀ ⊗ xxᵀ."""
        size, classes = self.design.size, self.shape.classes
        rows = np.flatnonzero(self.tied > 1)[::stride]
        is_tied, weights = self.is_tied[rows].T.copy(), stride * self.state.cost[rows] / self.tied[rows]
        gram, spans = zero_square(size * classes), [slice(m * size, (m + 1) * size) for m in range(classes)]
        is_upper = np.tri(size, dtype=bool).T
        for a, b in itertools.combinations(range(classes), 2):
            if len(both := np.flatnonzero(is_tied[a] & is_tied[b])):
                self.design.add_gram(rows[both], weights[both], pair := zero_square(size))
                pair = pair[:size, :size]
                gram[spans[a], spans[a]] += pair
                gram[spans[b], spans[b]] += pair
                gram[spans[a], spans[b]] = -np.where(is_upper, pair, pair.T)
        return gram

    def gram_diagonal(self) -> Array:
        weights = self.state.cost * (1 - 1 / np.maximum(self.tied, 1))
        return np.concatenate([self.design.gram_diagonal(weights * is_tied) for is_tied in self.is_tied.T])

    def gram_times(self, v: Array) -> Array:
        return self.design.summed(add_projections, self.state, self.tied, v, classes=self.shape.classes)

    def inverse_by_rows(self) -> None:
        return None

    def curved_columns(self, columns: Array) -> None:
        return None

    def descend(self, w: Array, visits: int, goal: float, seed: int) -> tuple[float, int]:
        design, order = self.design, np.empty(self.design.n_rows, np.int64)
        left = sweep(design.rows, self.state, design.row_squares, w, order, visits, goal, seed, self.work)
        design.times(w, self.state.scores.ravel())
        return 0.0, visits - left

    def is_gentle(self) -> bool:
        return is_gentle(self.design, self.state.cost, self.width)

    def aim_at_zero(self) -> None:
        self.state.rates[:] = -self.state.scores

    def restart(self, w: Array, shrink: float) -> None:
        self.state.blame[:] *= shrink
        self.design.times(w, self.state.scores.ravel())
