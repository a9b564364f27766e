"""Dual coordinate descent for ½‖w‖² and a band loss: each step gives one row its best multiplier, and keeps w = Xᵀβ.

A step is very cheap, and few are needed where rows are nearly orthogonal, as in text. It crawls on badly scaled data.
"""

from __future__ import annotations

from typing import Protocol

import numpy as np

from widemargin.machine.arrays import Array
from widemargin.machine.compiler import jit
from widemargin.solvers.linear.losses import COST, LOWER, SCORE, SHARE, UPPER, BandLoss, band_terms, clip
from widemargin.solvers.linear.rows import Rows, add, dot
from widemargin.solvers.linear.sums import Sums

REACH = 1.0


class Descent(Sums, Protocol):
    """A loss whose rows can also be visited one at a time."""

    def descend(self, w: Array, visits: int, goal: float, seed: int) -> None:
        """Visit rows until their slack is under `goal`, or so many times. Changes w, the multipliers and the scores."""

    def restart(self, w: Array, shrink: float) -> None:
        """Multiply the multipliers by `shrink`, and move to w, which must be Xᵀβ for the result."""


@jit
def shuffle(order: Array, count: int, seed: int) -> None:
    """Fisher and Yates's shuffle of the first entries, on Knuth's linear congruential generator."""
    state = np.uint64(seed)
    for k in range(count - 1, 0, -1):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = ((state >> np.uint64(32)) * np.uint64(k + 1)) >> np.uint64(32)
        order[k], order[other] = order[other], order[k]


@jit(inline=True)
def clearance(score: float, share: float, lower: float, upper: float, cap: float) -> float:
    """How far the score must move before a multiplier that rests on a bound would leave it."""
    if share == 0:
        return min(score - lower, upper - score)
    return lower - score if share == cap else score - upper if share == -cap else 0.0


@jit
def sweep(
    X: Rows, table: Array, squares: Array, cap: float, w: Array, order: Array, visits: int, goal: float, seed: int
) -> None:
    """Visit the rows that can move, again and again, until their slack is under `goal` or the visits are spent."""
    squared, count = cap > 1, 0
    for i in range(table.shape[1]):
        if (
            table[COST, i] > 0
            and clearance(table[SCORE, i], table[SHARE, i], table[LOWER, i], table[UPPER, i], cap) <= 0
        ):
            order[count] = i
            count += 1
    reach = np.inf
    while visits > 0 and count:
        shuffle(order, count, seed + visits)
        visits -= count
        slack = motion = 0.0
        kept = moved = 0
        for k in range(count):
            i = order[k]
            cost, share, lower, upper = table[COST, i], table[SHARE, i], table[LOWER, i], table[UPPER, i]
            score, stiffness = dot(X, i, w, 0)[0], squares[i] * cost
            if clearance(score, share, lower, upper, cap) > reach:
                continue
            order[kept] = i
            kept += 1
            slack += cost * band_terms(score, share, lower, upper, squared)[1]
            alone = score - stiffness * share
            best = clip((clip(alone, lower, upper) - alone) / (stiffness + (0.5 if squared else 1e-300)), -cap, cap)
            if best != share:
                table[SHARE, i] = best
                add(X, i, cost * (best - share), w, 0)
                motion += abs(best - share) * stiffness
                moved += 1
        if slack <= goal:
            break
        count, reach = kept, REACH * motion / max(moved, 1)


class BandDescent(BandLoss):
    def descend(self, w: Array, visits: int, goal: float, seed: int) -> None:
        design, order = self.design, np.empty(self.design.n_rows, np.int64)
        sweep(design.rows, self.table, design.row_squares, self.cap, w, order, visits, goal, seed)
        design.times(w, self.table[SCORE])

    def restart(self, w: Array, shrink: float) -> None:
        self.table[SHARE] *= shrink
        self.design.times(w, self.table[SCORE])
