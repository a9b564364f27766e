"""From the decision values of class pairs to classes."""

from __future__ import annotations

import numpy as np

from widemargin.machine.arrays import Array
from widemargin.machine.compiler import jit


def winners(decisions: Array, classes: int, row_error: Array, pair_mass: Array) -> Array:
    """The class with the most votes, and of those the first. A positive value votes for the first of its pair.

    A value may be off by row_error · pair_mass; where that could change the winner, the answer is −1.
    """
    if classes <= 2:
        values = decisions[:, 0]
        return np.where(np.abs(values) < row_error * pair_mass, -1, values <= 0 if classes == 2 else values < 0)
    found = np.empty(len(decisions), np.int64)
    count_votes(decisions, row_error, pair_mass, np.empty((2, classes), np.int64), found)
    return found


@jit
def count_votes(decisions: Array, row_error: Array, pair_mass: Array, votes: Array, found: Array) -> None:
    sure, possible = votes[0], votes[1]
    for row in range(len(decisions)):
        for i in range(len(sure)):
            sure[i] = possible[i] = 0
        pair = 0
        for i in range(len(sure)):
            for j in range(i + 1, len(sure)):
                value, error = decisions[row, pair], row_error[row] * pair_mass[pair]
                first, second = value > error, value <= -error
                sure[i], sure[j] = sure[i] + first, sure[j] + second
                possible[i], possible[j] = possible[i] + 1 - second, possible[j] + 1 - first
                pair += 1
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
