"""Follows a pair's optimum as one row's multiplier is taken to zero, for many rows, after Cauwenberghs and Poggio.

With g = f + bias − y, a row at the optimum either is free and has g = 0, or has its multiplier β at a bound. So one of
the two is *held* and the other *follows*, and a *tableau* says how all that follow depend on all that are held. The
path is straight until something that follows reaches its limit; then that row's two parts swap, which is a pivot.
All paths begin at one tableau, whose factorisation is therefore paid for once.

The tableau covers only a core of rows near the margin. A path's end counts only if it meets the KKT conditions on all
rows, worked out afresh; rounding or a degenerate pivot can cost a refit, but cannot give a wrong answer.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from widemargin.machine.arrays import Array
from widemargin.machine.compiler import jit
from widemargin.machine.threads import parallel_ranges

LARGEST_CORE = 4096
SPARE_ROWS = 512  # in the first core, beyond those that must be there
NEAR = 0.1  # a row that a path brought this close to the margin joins the next core
ATTEMPTS = 3
FEWEST_TO_RETRY = 4  # paths: fewer are refitted sooner than a new tableau is made
MOST_PIVOTS = 512
RIDGE = 1e-6  # of K's diagonal, so that duplicate rows can both be free
CLEARLY_FREE = 1e-6  # of the largest multiplier, from either bound
VALUES_AT_A_TIME = 2**20


@dataclass(frozen=True)
class Optimum:
    """A pair's solution, to well within `tol`. `block(I, J)` is K[I, J], and `g` is right in float64."""

    block: Callable[[Array, Array], Array]
    y: Array
    lo: Array
    hi: Array
    beta: Array
    g: Array
    tol: float

    @property
    def free(self) -> Array:
        free: Array = (self.beta > self.lo) & (self.beta < self.hi)
        return free

    def margins_without(self, rows: Array, enough: float, largest_core: int) -> Array:
        """Each row's margin once it is left out, or NaN if that was not found. Paths stop at a margin of `enough`."""
        margins, pending = np.full(len(rows), np.nan), np.arange(len(rows))
        wanted = self.free.copy()
        if not wanted.any():
            return margins
        wanted[np.argsort(np.abs(self.g), kind="stable")[: wanted.sum() + SPARE_ROWS]] = True
        for _ in range(ATTEMPTS):
            core = np.union1d(np.flatnonzero(wanted), rows[pending])
            if len(core) > largest_core:
                break
            ends, arrived = self.follow(core, core.searchsorted(rows[pending]), enough)
            pending, ends = pending[arrived], ends[arrived]
            margins[pending], missed = self.check(core, ends, rows[pending])
            pending = pending[np.isnan(margins[pending])]
            if len(pending) < FEWEST_TO_RETRY or not missed.any():
                break
            wanted |= missed
        return margins

    def follow(self, core: Array, leaving: Array, enough: float) -> tuple[Array, Array]:
        """The core's multipliers at the end of each path, and whether it got there."""
        y, lo, hi, beta, g, free = (each[core] for each in (self.y, self.lo, self.hi, self.beta, self.g, self.free))
        gram = self.block(core, core)
        gram[np.diag_indices(len(core))] += min(RIDGE * gram.diagonal().mean(), 0.1 * self.tol / np.abs(beta).max())
        ends, arrived = np.empty((len(leaving), len(core))), np.zeros(len(leaving), bool)
        try:
            columns = tableau(gram, free)
        except np.linalg.LinAlgError:
            return ends, arrived
        # What `tol` left over is forgiven, so that the paths begin at an exact optimum.
        g = np.where(free, 0.0, np.where(beta == lo, np.maximum(g, 0), np.minimum(g, 0)))

        def follow_some(first: int, last: int) -> None:
            pivots, places = np.empty((MOST_PIVOTS, len(core))), np.empty(MOST_PIVOTS, np.int64)
            for path in range(first, last):
                ends[path] = beta
                state = (ends[path], g.copy(), free.copy())
                arrived[path] = remove(columns, lo, hi, *state, leaving[path], y[leaving[path]], enough, pivots, places)

        parallel_ranges(follow_some, len(leaving), 500 * len(core))
        return ends, arrived

    def check(self, core: Array, ends: Array, left_out: Array) -> tuple[Array, Array]:
        """The margins at those ends that are optimal, and the rows that stood in the way of the others."""
        moves, paths = ends - self.beta[core], np.arange(len(ends))
        changed = np.flatnonzero(moves.any(axis=0))
        missed, moves = np.zeros(len(self.y), bool), moves[:, changed]
        if not len(changed):
            return np.full(len(ends), np.nan), missed

        def g_at(rows: Array) -> Array:
            values: Array = self.g[rows] + moves @ self.block(core[changed], rows)
            return values

        # The bias is read from the free rows, so without one that is clearly free it is left to a refit.
        own = core.searchsorted(left_out)
        room = np.minimum(ends - self.lo[core], self.hi[core] - ends)
        rises, falls, free = ends < self.hi[core], ends > self.lo[core], room > CLEARLY_FREE * np.abs(self.beta).max()
        rises[paths, own] = falls[paths, own] = free[paths, own] = False
        g = g_at(core)
        shift = (g * free).sum(axis=1, keepdims=True) / np.maximum(free.sum(axis=1, keepdims=True), 1)
        g -= shift
        fine = free.any(axis=1) & (room.min(axis=1) >= 0) & (np.abs(moves.sum(1)) <= 1e-7 * np.abs(moves).sum(1))
        fine &= np.maximum(-g * rises, g * falls).max(axis=1) <= self.tol / 2

        others, step = np.setdiff1d(np.arange(len(self.y)), core), max(64, VALUES_AT_A_TIME // len(core))
        for rows in (others[top : top + step] for top in range(0, len(others), step)):
            violation = (g_at(rows) - shift) * np.where(self.beta[rows] == self.lo[rows], -1, 1)
            fine &= violation.max(axis=1) <= self.tol / 2
            missed[rows] = violation.max(axis=0) > -NEAR
        return np.where(fine, 1 + self.y[left_out] * g[paths, own], np.nan), missed


def tableau(gram: Array, free: Array) -> Array:
    """Row j is the change in all that follow for a unit change in what row j holds, with Σβ fixed. Reuses `gram`."""
    basis = np.flatnonzero(free)
    bordered = np.vstack([gram[basis], np.ones(len(gram))])
    system = np.column_stack([bordered[:, basis], np.r_[np.ones(len(basis)), 0]])
    inverse = np.linalg.inv(system)
    response = inverse @ bordered
    gram -= bordered.T @ response
    gram[basis], gram[:, basis] = response[:-1], -response[:-1].T
    gram[np.ix_(basis, basis)] = inverse[:-1, :-1]
    return gram


@jit
def remove(
    columns: Array,
    lo: Array,
    hi: Array,
    beta: Array,
    g: Array,
    free: Array,
    row: int,
    y: float,
    enough: float,
    pivots: Array,
    places: Array,
) -> bool:
    """Take `beta[row]` to zero, or until the row's margin has fallen to `enough`. Returns whether that succeeded."""
    direction, swap = np.zeros(len(beta)), row if free[row] else -1
    if swap < 0:
        direction -= y * columns[row]
    for count in range(len(places)):
        if swap >= 0:
            places[count] = swap
            column = pivots[count]
            current_column(columns, pivots, places, count)
            if not column[swap] > 0:  # the last free row cannot be held
                return False
            free[swap] = not free[swap]
            if swap == row:
                direction -= y * column / column[row]
                direction[row] = -y / column[row]
            else:
                carry(direction, column, swap)
        else:
            places[count] = -1

        step, swap = abs(beta[row]), -1
        for j in range(len(beta)):
            rate = direction[j]
            if free[j]:
                room = hi[j] - beta[j] if rate > 0 else beta[j] - lo[j]
            else:
                room = abs(g[j]) if (rate < 0) == (beta[j] == lo[j]) else np.inf
            if room < step * abs(rate) and j != row:
                step, swap = max(room, 0.0) / abs(rate), j
        for j in range(len(beta)):
            change = step * direction[j]
            beta[j] = min(max(beta[j] + change * free[j], lo[j]), hi[j])
            g[j] += change * (not free[j])
        beta[row] -= y * step
        if swap < 0 or 1 + y * g[row] < enough:
            return True
        g[swap] = 0
        if free[swap]:
            beta[swap] = hi[swap] if direction[swap] > 0 else lo[swap]
    return False


@jit
def current_column(columns: Array, pivots: Array, places: Array, count: int) -> None:
    """Write the column of row `places[count]`, in the tableau after the earlier pivots, to `pivots[count]`."""
    row, column = places[count], pivots[count]
    for j in range(len(column)):
        column[j] = columns[row, j]
    for earlier in range(count):
        if places[earlier] == row:  # it has swapped before, which turned its own column around
            pivot = column[row]
            for j in range(len(column)):
                column[j] /= pivot
            column[row] = 1 / pivot
        elif places[earlier] >= 0:
            carry(column, pivots[earlier], places[earlier])


@jit(reorder=True)
def carry(vector: Array, column: Array, row: int) -> None:
    """Restate a change after the pivot on `row`: its part that followed is now held still, by the other one."""
    factor = -vector[row] / column[row]
    for j in range(len(vector)):
        vector[j] += factor * column[j]
    vector[row] = factor
