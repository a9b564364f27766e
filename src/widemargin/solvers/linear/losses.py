"""The losses of one score for each row, as `Sums` over data in memory."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from widemargin.machine.arrays import Array
from widemargin.machine.compiler import jit
from widemargin.solvers.linear.algebra import cholesky, inner, solve_in_place, zero_square
from widemargin.solvers.linear.design import Design
from widemargin.solvers.linear.sums import Along, Measure

# The lines of a table that has a column for each row of data. A multiplier is cost · share.
COST, SCORE, RATE, MULTIPLIER, CURVATURE, IN_GRAM, IN_PULL, SHARE, ANCHOR, LOWER, UPPER = range(11)
STALE = 0.05  # a row's curvature may drift by this fraction before the Gram matrix hears of it


@jit
def gram_changes(table: Array, chosen: Array, weights: Array) -> tuple[int, bool]:
    """List what brings the Gram matrix up to date, and say if that starts from zero, which it does when no dearer."""
    curved = stale = 0
    for i in range(table.shape[1]):
        curved += table[CURVATURE, i] != 0
        stale += abs(table[CURVATURE, i] - table[IN_GRAM, i]) > STALE * table[CURVATURE, i]
    count, afresh = 0, stale >= curved
    if afresh:
        for i in range(table.shape[1]):
            table[IN_GRAM, i] = 0.0
    for i in range(table.shape[1]):
        change = table[CURVATURE, i] - table[IN_GRAM, i]
        if abs(change) > STALE * table[CURVATURE, i]:
            chosen[count], weights[count], table[IN_GRAM, i] = i, change, table[CURVATURE, i]
            count += 1
    return count, afresh


class RowLoss:
    """The sums that follow from each row's multiplier and curvature, whatever the loss."""

    width = true_width = 1.0

    def __init__(self, design: Design, cost: Array) -> None:
        self.design, self.shape = design, design.shape
        self.table = np.zeros((UPPER + 1, design.n_rows))
        self.table[COST] = cost
        self.kept_gram: Array | None = None

    def place(self, w: Array) -> None:
        self.design.times(w, self.table[SCORE])

    def aim(self, direction: Array) -> None:
        self.design.times(direction, self.table[RATE])

    def pull(self) -> Array:
        return self.design.weighted_sum(self.table[MULTIPLIER])

    def soften(self, width: float, recentre: bool) -> None:
        self.width = width
        if recentre and not self.true_width:
            self.table[ANCHOR] = self.table[SHARE]

    def gram(self, columns: Array | None = None, stride: int = 1) -> Array:
        if columns is not None or stride > 1:
            chosen = np.flatnonzero(self.table[CURVATURE])[::stride].copy()
            gram = zero_square(self.design.size if columns is None else len(columns) + 1)
            self.design.add_gram(chosen, stride * self.table[CURVATURE, chosen], gram, columns)
            return gram
        chosen, weights = np.empty(self.design.n_rows, np.int64), np.empty(self.design.n_rows)
        count, afresh = gram_changes(self.table, chosen, weights)
        if afresh or self.kept_gram is None:
            self.kept_gram = zero_square(self.design.size)
        self.design.add_gram(chosen[:count], weights, self.kept_gram)
        return self.kept_gram

    def gram_diagonal(self) -> Array:
        return self.design.gram_diagonal(self.table[CURVATURE])

    def gram_times(self, v: Array) -> Array:
        return self.design.gram_times(self.table[CURVATURE], v)

    def inverse_by_rows(self) -> Callable[[Array], Array]:
        """By Woodbury's identity: (I + AᵀDA)⁻¹ = I − Aᵀ(D⁻¹ + AAᵀ)⁻¹A."""
        chosen = np.flatnonzero(self.table[CURVATURE])
        factor = cholesky(self.design.row_gram(chosen), self.width / self.table[CURVATURE, chosen])

        def inverse(v: Array) -> Array:
            self.design.times(v, scores := np.empty(self.design.n_rows))
            solve_in_place(factor, solved := scores[chosen])
            scores[:] = 0.0
            scores[chosen] = solved
            return v - self.design.weighted_sum(scores)

        return inverse

    def curved_columns(self, columns: Array) -> Design | None:
        if not self.shape.is_sparse:  # the copy would be as large as the data
            return None
        chosen = np.flatnonzero(self.table[CURVATURE])
        return self.design.sparse_columns(chosen, columns, np.sqrt(self.table[CURVATURE, chosen] / self.width))


@jit(inline=True)
def clip(x: float, lowest: float, highest: float) -> float:
    x = x if x > lowest else lowest
    return x if x < highest else highest


@jit(inline=True)
def rounded_band(score: float, lower: float, upper: float, width: float, cap: float) -> tuple[float, float, bool]:
    """The way to the band, the share of its cost that the row pulls with, and whether the loss is curved there."""
    way = clip(score, lower, upper) - score
    is_curved = ((score <= lower) | (score >= upper)) & (abs(way) <= width * cap)
    return way, clip(way * (1 / width), -cap, cap), is_curved


@jit(reorder=True)
def band_along(table: Array, width: float, cap: float, step: float) -> tuple[float, float, float]:
    value = slope = curvature = 0.0
    for i in range(table.shape[1]):
        cost, rate = table[COST, i], table[RATE, i]
        score = table[SCORE, i] + step * rate - width * table[ANCHOR, i]
        way, share, is_curved = rounded_band(score, table[LOWER, i], table[UPPER, i], width, cap)
        value += cost * share * (way - width / 2 * share)
        slope -= cost * share * rate
        curvature += cost * rate * rate if is_curved else 0.0
    return value, slope, curvature / width


@jit
def band_advance(table: Array, width: float, cap: float, step: float) -> int:
    cost, scores, rates, anchors = table[COST], table[SCORE], table[RATE], table[ANCHOR]
    lower, upper, shares = table[LOWER], table[UPPER], table[SHARE]
    multipliers, curvatures = table[MULTIPLIER], table[CURVATURE]
    curved = 0
    for i in range(len(cost)):
        scores[i] += step * rates[i]
        _, share, is_curved = rounded_band(scores[i] - width * anchors[i], lower[i], upper[i], width, cap)
        shares[i], multipliers[i], curvatures[i] = share, cost[i] * share, cost[i] * is_curved
        curved += is_curved & (cost[i] > 0)
    return curved


@jit(inline=True)
def band_terms(score: float, share: float, lower: float, upper: float, squared: bool) -> tuple[float, float]:
    """One row's loss and slack, for a cost of 1."""
    nearest = clip(score, lower, upper)
    way = nearest - score
    inside = share * (nearest - (lower if share > 0 else upper if share < 0 else nearest))
    if squared:
        return way * way, (way - share / 2) ** 2 + inside
    return abs(way), abs(way) - share * way + inside


@jit(reorder=True)
def band_measure(table: Array, width: float, squared: bool, shrink: float, stretch: float) -> tuple[float, ...]:
    loss = slack = strain = 0.0
    for i in range(table.shape[1]):
        cost, share = table[COST, i], table[SHARE, i]
        terms = band_terms(stretch * table[SCORE, i], shrink * share, table[LOWER, i], table[UPPER, i], squared)
        loss += cost * terms[0]
        slack += cost * terms[1]
        strain += cost * (share - table[ANCHOR, i]) ** 2
    return loss, slack, strain * width / 2


@jit
def pull_changes(table: Array, changes: Array) -> bool:
    """As `gram_changes`, for Xᵀβ."""
    multipliers, counted, pulling, changed = table[MULTIPLIER], table[IN_PULL], 0, 0
    for i in range(len(changes)):
        pulling += multipliers[i] != 0
        changed += multipliers[i] != counted[i]
    afresh = 2 * changed >= pulling
    for i in range(len(changes)):
        changes[i] = multipliers[i] if afresh else multipliers[i] - counted[i]
        counted[i] = multipliers[i]
    return afresh


class BandLoss(RowLoss):
    """The distance from a row's score to its band [lower, upper], or the square of that.

    The hinge has the bands [1, ∞) and (−∞, −1], and the ε-insensitive loss has [y − ε, y + ε]. A kink is first rounded
    off over `width`, which should be about the size of the distances.
    """

    def __init__(self, design: Design, cost: Array, lower: Array, upper: Array, squared: bool, width: float) -> None:
        super().__init__(design, cost)
        self.table[LOWER], self.table[UPPER] = lower, upper
        self.width, self.true_width, self.cap = (0.5, 0.5, math.inf) if squared else (width, 0.0, 1.0)
        self.kept_pull: Array | float = 0.0

    def pull(self) -> Array:
        if self.true_width:
            return super().pull()
        afresh = pull_changes(self.table, changes := np.empty(self.design.n_rows))  # few multipliers leave their bound
        self.kept_pull = pull = self.design.weighted_sum(changes) + (0.0 if afresh else self.kept_pull)
        return pull.copy()

    def along(self, step: float) -> Along:
        return Along(*band_along(self.table, self.width, self.cap, step))

    def advance(self, step: float) -> int:
        return band_advance(self.table, self.width, self.cap, step)

    def measure(self, shrink: float = 1.0, stretch: float = 1.0) -> Measure:
        return Measure(*band_measure(self.table, self.width, self.true_width > 0, shrink, stretch))


class LogisticLoss(RowLoss):
    """log(1 + exp(−sign · score))"""

    def __init__(self, design: Design, cost: Array, signs: Array) -> None:
        super().__init__(design, cost)
        self.signs = signs

    def at(self, step: float) -> tuple[Array, Array, Array]:
        """Each row's loss, share and curvature, for a cost of 1."""
        margins = self.signs * (self.table[SCORE] + step * self.table[RATE])
        odds = np.exp(-np.minimum(np.abs(margins), 500.0))
        likelier = 1 / (1 + odds)
        other = odds * likelier
        shares = self.signs * np.where(margins > 0, other, likelier)
        return np.log1p(odds) - np.minimum(margins, 0.0), shares, other * likelier

    def along(self, step: float) -> Along:
        losses, shares, curvatures = self.at(step)
        cost, rates = self.table[COST] / self.width, self.table[RATE]
        return Along(inner(cost, losses), -inner(cost * rates, shares), inner(cost * rates, rates * curvatures))

    def advance(self, step: float) -> int:
        table = self.table
        self.losses, table[SHARE], curvatures = self.at(step)
        table[SCORE] += step * table[RATE]
        table[MULTIPLIER], table[CURVATURE] = table[COST] * table[SHARE] / self.width, table[COST] * curvatures
        return int(np.count_nonzero(table[CURVATURE]))

    def measure(self, shrink: float = 1.0, stretch: float = 1.0) -> Measure:
        table = self.table
        loss, shrink = inner(table[COST], self.losses), shrink / self.width
        if shrink == 1:
            return Measure(loss, 0.0, loss)
        # The slack is the relative entropy of the shrunk probabilities from the model's own.
        wrong = shrink * np.abs(table[SHARE])
        entropies = wrong * math.log(shrink) + (1 - wrong) * (np.log1p(-wrong) + self.losses)
        return Measure(loss, inner(table[COST], entropies), loss / self.width)
