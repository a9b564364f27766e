"""From the decision values of class pairs to classes."""

from __future__ import annotations

from functools import partial

import numpy as np

from widemargin.machine.arrays import Array
from widemargin.machine.compiler import jit
from widemargin.machine.threads import parallel_ranges


def by_pair(sums: Array) -> Array:
    """From each class's sums against the others, (rows, classes, classes − 1), to (rows, pairs)."""
    rows, classes = sums.shape[:2]
    if classes <= 2:
        return sums[:, 0] if classes == 1 else sums[:, 0] + sums[:, 1]
    paired = np.empty((rows, classes * (classes - 1) // 2))
    parallel_ranges(partial(add_halves, np.ascontiguousarray(sums), paired), rows, 2 * classes**2)
    return paired


@jit(allocates=False)
def add_halves(sums: Array, paired: Array, start: int, stop: int) -> None:
    for row in range(start, stop):
        pair = 0
        for i in range(sums.shape[1]):
            for j in range(i + 1, sums.shape[1]):
                paired[row, pair] = sums[row, i, j - 1] + sums[row, j, i]
                pair += 1


def winners(decisions: Array, classes: int, row_error: Array, pair_mass: Array) -> Array:
    """The class with the most votes, and of those the first. A positive value votes for the first of its pair.

    A value may be off by row_error · pair_mass; where that could change the winner, the answer is −1.
    """
    if classes <= 2:
        values = decisions[:, 0]
        return np.where(np.abs(values) < row_error * pair_mass, -1, values <= 0 if classes == 2 else values < 0)
    found = np.empty(len(decisions), np.int64)
    parallel_ranges(
        lambda *rows: count_votes(decisions, row_error, pair_mass, np.empty((2, classes), np.int64), found, *rows),
        len(found),
        classes**2,
    )
    return found


@jit(allocates=False)
def count_votes(
    decisions: Array, row_error: Array, pair_mass: Array, votes: Array, found: Array, start: int, stop: int
) -> None:
    sure, possible = votes[0], votes[1]
    for row in range(start, stop):
        for i in range(len(sure)):
            sure[i] = possible[i] = 0
        pair, unit = 0, row_error[row]
        for i in range(len(sure)):
            values, masses, wins, losses = decisions[row, pair:], pair_mass[pair:], 0, 0
            others_sure, others_possible = sure[i + 1 :], possible[i + 1 :]
            for j in range(len(others_sure)):
                first, second = values[j] > unit * masses[j], values[j] <= -unit * masses[j]
                wins, losses = wins + first, losses + second
                others_sure[j] += second
                others_possible[j] += 1 - first
            sure[i] += wins
            possible[i] += len(others_sure) - losses
            pair += len(others_sure)
        best = 0
        for i in range(len(sure)):
            best = i if sure[i] > sure[best] else best
        found[row] = best
        for i in range(len(sure)):
            if i != best and possible[i] + (i < best) > sure[best]:
                found[row] = -1


def one_against_rest(decisions: Array, classes: int) -> Array:
    """Votes, plus a term under ⅓ that rises with the class's summed decision values and so breaks ties."""
    votes, sums = np.zeros((2, len(decisions), classes))
    first = 0
    for i in range(classes - 1):
        values = decisions[:, first : (first := first + classes - 1 - i)]
        wins = values >= 0
        votes[:, i] += wins.sum(axis=1)
        votes[:, i + 1 :] += ~wins
        sums[:, i] += values.sum(axis=1)
        sums[:, i + 1 :] -= values
    scores: Array = votes + sums / (3 * (np.abs(sums) + 1))
    return scores
