"""Dual coordinate descent for ½‖w‖² and a band loss: each step gives one row its best multiplier, and keeps w = Xᵀβ.

A step is very cheap, and few are needed where rows are nearly orthogonal, as in text. It crawls on badly scaled data.
"""

from __future__ import annotations

from typing import Protocol

import numpy as np

from widemargin.machine.arrays import Array
from widemargin.machine.compiler import jit
from widemargin.solvers.linear.algebra import inner
from widemargin.solvers.linear.design import Design
from widemargin.solvers.linear.losses import COST, LOWER, RATE, SCORE, SHARE, UPPER, BandLoss, band_terms, clip
from widemargin.solvers.linear.rows import Rows, add_and_prefetch, dot, prefetch
from widemargin.solvers.linear.sums import Sums

BIAS_SHARE = 0.05  # of a row's squared length, that its bias feature may add to the stiffness of a step
CATCH_UP = 0.005
FEW_ROWS = 200  # they take too few steps to catch up
GENTLE = 0.1  # how far a row can move its own score, beside the kink's first width
SPARE_PASSES = 4  # a round with so many left looks at all rows again, which saves returning to Python


class Descent(Sums, Protocol):
    """A loss whose rows can also be visited one at a time."""

    def descend(self, w: Array, visits: int, goal: float, seed: int) -> tuple[float, int]:
        """Update w by visiting rows until their slack is under `goal`. Returns ½‖w − Xᵀβ‖² and the visits used."""

    def is_gentle(self) -> bool:
        """Whether costs are so small that most multipliers go straight to a bound, which takes very few passes."""

    def aim_at_zero(self) -> None:
        """`aim(-w)`, without a pass over the data."""

    def shrink_multipliers(self, factor: float) -> None: ...


@jit
def shuffle(order: Array, count: int, seed: int) -> None:
    """Fisher and Yates's shuffle of the first entries, on Knuth's linear congruential generator."""
    state = np.uint64(seed)
    for k in range(count - 1, 0, -1):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = ((state >> np.uint64(32)) * np.uint64(k + 1)) >> np.uint64(32)
        order[k], order[other] = order[other], order[k]


@jit(inline=True)
def negligible(goal: float, slack: float, rows: int) -> float:
    """The slack under which a row is not worth moving or visiting again, given all rows' goal and last known slack."""
    return max(goal, slack / 10) / rows


@jit(inline=True)
def next_count(order: Array, count: int, kept: int, is_met: bool, visits: int) -> int:
    """How many of the rows in `order` to visit next, when `kept` of the last `count` are worth it."""
    if kept and not is_met:
        return kept
    if count == len(order) or visits < SPARE_PASSES * len(order):
        return 0
    for i in range(len(order)):
        order[i] = i
    return len(order)


@jit
def sweep(
    X: Rows, table: Array, squares: Array, cap: float, w: Array, order: Array, visits: int, goal: float, seed: int
) -> tuple[float, int]:
    """One round of `Descent.descend`. Returns the last entry of Xᵀβ, and the visits left.

    A bias feature that is long beside the others would shorten every step, only for the next row to undo its part.
    So its weight follows a step by just the fraction `prompt`, and catches up gradually.
    """
    squared, rows, count = cap > 1, len(order), 0
    owed = length = slack = backlog = 0.0
    for i in range(rows):
        share = table[SHARE, i]
        owed += table[COST, i] * share * X.bias
        length += squares[i] - X.bias**2
        row_slack = table[COST, i] * band_terms(table[SCORE, i], share, table[LOWER, i], table[UPPER, i], squared)[1]
        backlog += row_slack
        if row_slack > 0 or 0 < abs(share) < cap:
            order[count] = i
            count += 1
    prompt = min(1.0, max(BIAS_SHARE * length / X.bias**2, FEW_ROWS) / rows) if length > 0 else 1.0
    if (w[X.width] - owed) ** 2 / 2 > backlog:  # too few rows move for it to catch up
        prompt, w[X.width] = 1.0, owed
    catch_up = prompt * CATCH_UP
    while visits > 0 and count:
        shuffle(order, count, seed + visits)
        count = min(count, visits)
        visits -= count
        least, slack, kept = negligible(goal, slack, rows), 0.0, 0
        for k in range(count):
            i, upcoming = order[k], order[min(k + 1, count - 1)]
            prefetch(X, upcoming)
            cost, share, lower, upper = table[COST, i], table[SHARE, i], table[LOWER, i], table[UPPER, i]
            score = dot(X, i, w, 0)[0]
            row_slack = cost * band_terms(score, share, lower, upper, squared)[1]
            slack += row_slack
            if row_slack > least:
                order[kept] = i
                kept += 1
                stiffness = cost * (squares[i] - (1 - prompt) * X.bias**2)
                alone = score - stiffness * share
                best = clip((clip(alone, lower, upper) - alone) / (stiffness + (0.5 if squared else 1e-300)), -cap, cap)
                table[SHARE, i], change, bias = best, cost * (best - share), w[X.width]
                add_and_prefetch(X, i, change, w, upcoming)
                w[X.width] = bias + prompt * change * X.bias + catch_up * (owed - bias)
                owed += change * X.bias
        count = next_count(order, count, kept, slack <= goal, visits)
    return owed, visits


def is_gentle(design: Design, cost: Array, width: float) -> bool:
    return inner(cost, design.row_squares) < GENTLE * width * design.n_rows


class BandDescent(BandLoss):
    def descend(self, w: Array, visits: int, goal: float, seed: int) -> tuple[float, int]:
        design, order = self.design, np.empty(self.design.n_rows, np.int64)
        owed, left = sweep(design.rows, self.table, design.row_squares, self.cap, w, order, visits, goal, seed)
        self.place(w)
        return float(w[-1] - owed) ** 2 / 2, visits - left

    def is_gentle(self) -> bool:
        return not self.true_width and is_gentle(self.design, self.table[COST], self.width)

    def aim_at_zero(self) -> None:
        self.table[RATE] = -self.table[SCORE]

    def shrink_multipliers(self, factor: float) -> None:
        self.table[SHARE] *= factor
