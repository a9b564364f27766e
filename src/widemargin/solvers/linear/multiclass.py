"""Crammer and Singer's loss over all the rows.

w is the classes' weights, end to end. A row's multipliers are −cost times its `blame`.
"""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

import numpy as np

from widemargin.machine.arrays import CACHE_LINE, Array
from widemargin.machine.compiler import jit
from widemargin.machine.threads import parallel_map
from widemargin.solvers.linear.algebra import zero_square
from widemargin.solvers.linear.blame import Contest, gather, least_blame, reassign, row_terms
from widemargin.solvers.linear.descent import is_gentle, negligible, next_count, shuffle
from widemargin.solvers.linear.design import Design, shared_out
from widemargin.solvers.linear.rows import GROUP, Rows, add, add_to_columns, dot, dots, prefetch
from widemargin.solvers.linear.sums import Along, Measure

LOOK_NANOSECONDS = 5  # for each row and class


class State(NamedTuple):
    """`labels`, `cost` and the number of `tied` classes are vectors, and the rest are rows by classes."""

    labels: Any
    cost: Any
    tied: Any
    scores: Any
    rates: Any
    anchors: Any
    blame: Any


@jit(allocates=False)
def look(
    state: State, first: int, last: int, width: float, step: float, move: bool, contest: Contest
) -> tuple[float, ...]:
    """The smooth loss and its derivatives at a step along the line, and if asked, go there."""
    labels, cost, kept_tied, scores, rates, anchors, kept_blame = state
    trial, classes, claims, blame = contest
    value = slope = curvature = 0.0
    for i in range(first, last):
        for m in range(scores.shape[1]):
            trial[m] = scores[i, m] + step * rates[i, m]
        if move:
            kept_tied[i] = 0
            for m in range(scores.shape[1]):
                scores[i, m], kept_blame[i, m] = trial[m], 0.0
        count = gather(anchors[i], labels[i], width, contest)
        if count == 1 or not cost[i]:
            continue
        tied = reassign(anchors[i], width, count, contest)
        total = squares = 0.0
        for k in range(count):
            m = classes[k]
            value += cost[i] * (blame[k] * claims[k] - width / 2 * (blame[k] - anchors[i, m]) ** 2)
            rate = rates[i, m] - rates[i, labels[i]] if blame[k] > 0 else 0.0
            slope += cost[i] * blame[k] * rate
            total, squares = total + rate, squares + rate * rate
            if move:
                kept_tied[i], kept_blame[i, m] = tied, blame[k]
        curvature += cost[i] * (squares - total * total / tied)
    return value, slope, curvature / width


@jit(allocates=False)
def measure(state: State, width: float, shrink: float, stretch: float) -> tuple[float, ...]:
    labels, cost, _, scores, _, anchors, blame = state
    loss = slack = strain = 0.0
    for i in range(len(labels)):
        terms = row_terms(scores[i], blame[i], labels[i], shrink, stretch)
        loss, slack = loss + cost[i] * terms[0], slack + cost[i] * terms[1]
        for m in range(blame.shape[1]):
            strain += cost[i] * (blame[i, m] - anchors[i, m]) ** 2
    return loss, slack, strain * width / 2


@jit
def add_projections(X: Rows, first: int, last: int, state: State, v: Array, out: Array) -> None:
    labels, cost, tied, _, _, _, blame = state
    size = X.width + 1
    rates = np.empty(blame.shape[1])
    for i in range(first, last):
        if tied[i] > 1:
            mean = 0.0
            for m in range(len(rates)):
                if blame[i, m] > least_blame(m == labels[i]):
                    rates[m] = dot(X, i, v, m * size)[0]
                    mean += rates[m] / tied[i]
            for m in range(len(rates)):
                if blame[i, m] > least_blame(m == labels[i]):
                    add(X, i, cost[i] * (rates[m] - mean), out, m * size)


@jit
def multiply(X: Rows, first: int, last: int, W: Array, out: Array) -> None:
    scores = np.empty(W.shape[1])
    for i in range(first, last):
        dots(X, i, W, len(scores), scores)
        for m in range(out.shape[1]):
            out[i, m] = scores[m]


@jit(allocates=False)
def sweep(
    X: Rows, state: State, squares: Array, W: Array, order: Array, visits: int, goal: float, seed: int, contest: Contest
) -> int:
    """As `descent.sweep`, with all of a row's multipliers in one step. Returns the visits left."""
    labels, cost, _, scores, _, _, blame = state
    trial, classes, claims, best = contest
    count, slack = 0, 0.0
    for i in range(len(labels)):
        if row_terms(scores[i], blame[i], labels[i], 1.0, 1.0)[1] > 0:
            order[count] = i
            count += 1
    while visits > 0 and count:
        shuffle(order, count, seed + visits)
        count = min(count, visits)
        visits -= count
        least, slack, kept = negligible(goal, slack, len(labels)), 0.0, 0
        for place in range(count):
            i = order[place]
            prefetch(X, order[min(place + 1, count - 1)])
            dots(X, i, W, W.shape[1], trial)
            width = squares[i] * cost[i] + 1e-300
            contending = gather(blame[i], labels[i], width, contest)
            loss = blamed = 0.0
            for k in range(contending):
                loss, blamed = max(loss, claims[k]), blamed + blame[i, classes[k]] * claims[k]
            slack += cost[i] * (loss - blamed)
            if cost[i] * (loss - blamed) > least:
                order[kept] = i
                kept += 1
                reassign(blame[i], width, contending, contest)
                for m in range(W.shape[1]):
                    trial[m] = 0.0
                for k in range(contending):
                    m = classes[k]
                    trial[m], blame[i, m] = cost[i] * (blame[i, m] - best[k]), best[k]
                add_to_columns(X, i, trial, W, W.shape[1])
        count = next_count(order, count, kept, slack <= goal, visits)
    return visits


class CrammerSinger:
    """`Sums` and `Descent` over data in memory."""

    true_width = 0.0

    def __init__(self, design: Design, cost: Array, labels: Array, classes: int, width: float) -> None:
        self.design, self.shape, self.width = design, design.shape._replace(classes=classes), width
        tied, tables = np.zeros(len(labels), np.int64), np.zeros((4, len(labels), classes))
        self.state = State(labels.astype(np.int64), cost, tied, *tables)
        self.columns = -(-classes // GROUP) * GROUP
        self.pieces = shared_out(design.n_rows, design.n_rows * classes * LOOK_NANOSECONDS)

    def contest(self) -> Contest:
        room = self.columns + CACHE_LINE  # so that no two threads write to one line
        return Contest(np.empty(room), np.empty(room, np.int64), np.empty(room), np.empty(room))

    def look(self, step: float, move: bool) -> Along:
        parts = parallel_map(lambda rows: look(self.state, *rows, self.width, step, move, self.contest()), self.pieces)
        return Along(*map(sum, zip(*parts, strict=True)))

    def by_feature(self, w: Array) -> Array:
        """Features by classes, padded. A sparse row then finds all of an entry's weights together."""
        W = np.zeros((self.design.size, self.columns))
        W[:, : self.shape.classes] = w.reshape(-1, len(W)).T
        return W

    def place(self, w: Array) -> None:
        self.design.for_pieces(multiply, self.by_feature(w), self.state.scores)

    def aim(self, direction: Array) -> None:
        self.design.for_pieces(multiply, self.by_feature(direction), self.state.rates)

    def along(self, step: float) -> Along:
        return self.look(step, move=False)

    def advance(self, step: float) -> int:
        self.look(step, move=True)
        self.curved = np.flatnonzero(self.state.tied > 1)
        return -(-int(self.state.tied[self.curved].sum()) // self.shape.classes)

    def measure(self, shrink: float = 1.0, stretch: float = 1.0) -> Measure:
        return Measure(*measure(self.state, self.width, shrink, stretch))

    def pull(self) -> Array:
        return self.design.weighted_sum((self.state.blame * -self.state.cost[:, None]).ravel())

    def soften(self, width: float, recentre: bool) -> None:
        self.width = width
        if recentre:
            self.state.anchors[:] = self.state.blame

    def ties(self, rows: Array | slice) -> Array:
        """Classes by rows."""
        is_own = np.arange(self.shape.classes)[:, None] == self.state.labels[rows]
        return np.ascontiguousarray(np.greater(self.state.blame[rows].T, -1.0 * is_own))

    def gram(self, columns: Array | None = None, stride: int = 1) -> Array:
        """Each pair of tied classes a, b adds weight · (e_a − e_b)(e_a − e_b)ᵀ ⊗ xxᵀ."""
        size, classes = self.design.size, self.shape.classes
        rows = self.curved[::stride]
        is_tied, weights = self.ties(rows), stride * self.state.cost[rows] / self.state.tied[rows]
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
        weights = self.state.cost * (1 - 1 / np.maximum(self.state.tied, 1))
        return np.concatenate([self.design.gram_diagonal(weights * is_tied) for is_tied in self.ties(slice(None))])

    def gram_times(self, v: Array) -> Array:
        return self.design.summed(add_projections, self.state, v, classes=self.shape.classes)

    def inverse_by_rows(self) -> None:
        return None

    def curved_columns(self, columns: Array) -> None:
        return None

    def descend(self, w: Array, visits: int, goal: float, seed: int) -> tuple[float, int]:
        design, order, W = self.design, np.empty(self.design.n_rows, np.int64), self.by_feature(w)
        left = sweep(design.rows, self.state, design.row_squares, W, order, visits, goal, seed, self.contest())
        design.for_pieces(multiply, W, self.state.scores)
        w.reshape(-1, len(W))[:] = W[:, : self.shape.classes].T
        return 0.0, visits - left

    def is_gentle(self) -> bool:
        return is_gentle(self.design, self.state.cost, self.width)

    def aim_at_zero(self) -> None:
        self.state.rates[:] = -self.state.scores

    def shrink_multipliers(self, factor: float) -> None:
        self.state.blame[:] *= factor
