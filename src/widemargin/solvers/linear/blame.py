"""One row under Crammer and Singer's loss, maxₘ (zₘ + [m ≠ y]) − z_y, where y is its class and z its scores.

Each class *claims* its term of that maximum, and the row spreads its *blame* over those that attain it: a point of the
simplex. The blame is stored less e_y, so that a small one keeps its digits.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from widemargin.machine.arrays import Array
from widemargin.machine.compiler import jit


class Contest(NamedTuple):
    """Room for one row's `scores`, and for the few `classes` that it might blame, with their `claims` and `blame`."""

    scores: Any
    classes: Any
    claims: Any
    blame: Any


@jit(inline=True)
def least_blame(is_own: bool) -> float:
    return -1.0 if is_own else 0.0


@jit(inline=True, allocates=False)
def gather(anchors: Array, label: int, width: float, contest: Contest) -> int:
    """List a row's own class, and then the others that have blame or could be given some. Returns how many."""
    scores, classes, claims, _ = contest
    classes[0], claims[0], count = label, 0.0, 1
    own, floor = scores[label], width * anchors[label]
    for m in range(len(anchors)):
        claim = 1 + scores[m] - own
        classes[np.uint64(count)], claims[np.uint64(count)] = m, claim
        count += (m != label) & ((claim > floor) | (anchors[m] != 0))
    return count


@jit(inline=True, allocates=False)
def reassign(anchors: Array, width: float, count: int, contest: Contest) -> int:
    """Find the blame nearest to anchors + claims / width, by Michelot's rising threshold. Returns how many tie."""
    _, classes, claims, blame = contest
    top = 0.0
    for k in range(count):
        top = max(top, claims[k])
    threshold = -np.inf
    for k in range(count):
        blame[k] = anchors[classes[k]] + (claims[k] - top) / width
        threshold = max(threshold, blame[k] - (k > 0))
    previous = count + 1
    while True:
        total, tied = 0.0, 0
        for k in range(count):
            is_tied = blame[k] - threshold > least_blame(k == 0)
            total += blame[k] if is_tied else least_blame(k == 0)
            tied += is_tied
        if tied >= previous:
            break
        threshold, previous = total / tied, tied
    for k in range(count):
        least = least_blame(k == 0)
        blame[k] = least if not blame[k] - threshold > least else least + 1 if tied == 1 else blame[k] - threshold
    return tied


@jit(inline=True, allocates=False)
def row_terms(scores: Array, blame: Array, label: int, shrink: float, stretch: float) -> tuple[float, float]:
    """A row's loss and slack, for a cost of 1."""
    loss = blamed = 0.0
    for m in range(len(scores)):
        claim = 0.0 if m == label else 1 + stretch * (scores[m] - scores[label])
        loss, blamed = max(loss, claim), blamed + blame[m] * claim
    return loss, loss - shrink * blamed
