"""The problem that every kernel SVM poses, in signed multipliers β = yα:

    minimise ½ βᵀKβ − tᵀβ   subject to   lo ≤ β ≤ hi,   and a fixed Σβ in each of at most two groups.

Each row has one variable, or for regression two, which share its kernel values. With f = Kβ, a variable's *residual*
is t − f. At the optimum each group has a *threshold* that no variable that can rise lies above, and none that can fall
lies below. The *violation* is the most by which the first kind exceeds the second: LIBSVM's stopping measure.
"""

from __future__ import annotations

from dataclasses import dataclass

from widemargin.machine.arrays import Array
from widemargin.solvers.certificate import Status

UNBOUNDED = 1e100  # stands for an infinite bound, without making NaN
STATUSES: tuple[Status, ...] = ("converged", "max_iter", "max_time", "precision", "no_margin")


@dataclass(frozen=True)
class Duals:
    """A batch of problems over one kernel: problem `b` has the rows `rows[offsets[b]:offsets[b + 1]]`.

    The other arrays are (rows, variables for each row). `beta` is any feasible start, and fixes the groups' sums.
    """

    rows: Array
    offsets: Array
    target: Array
    lo: Array
    hi: Array
    group: Array
    beta: Array
    by_margin: bool = False
    """The solution will be divided by its margin, half the distance between the thresholds, and `tol` holds after."""

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def sizes(self) -> Array:
        sizes: Array = self.offsets[1:] - self.offsets[:-1]
        return sizes


@dataclass(frozen=True)
class Solutions:
    """`beta` and `f` line up with the problems' rows. The rest has an entry for each problem."""

    beta: Array
    f: Array
    threshold: Array
    """For each group: the mean residual of its free variables, or with none the middle of the KKT interval."""
    violation: Array
    noise: Array
    """About how far rounding moves a residual."""
    leeway: Array
    """How far to move a threshold so that f, worked out afresh, stays on its side, as far as `tol` allows."""
    dual: Array
    """tᵀβ − ½ βᵀKβ."""
    gap: Array
    free: Array
    """How many rows have a multiplier that is strictly inside its box."""
    steps: Array
    status: Array
    """An index into `STATUSES`."""


def margin(threshold: Array) -> Array:
    """For the forms that put the positive class in group 0 and the negative in group 1."""
    half: Array = (threshold[:, 1] - threshold[:, 0]) / 2
    return half
