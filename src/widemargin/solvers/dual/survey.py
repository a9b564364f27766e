"""The active variables, and how far they show each problem to be from its optimum."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from widemargin.machine.arrays import Array
from widemargin.machine.compiler import jit

UNDERFLOW = 1e-290  # near here numbers lose their digits, even where all the support vectors are zero


class Active(NamedTuple):
    """The rows that have not been shrunk away, packed together. Variable `v` belongs to row `v >> shift`."""

    offsets: Array
    rows: Array
    scale: Array
    f: Array
    target: Array
    lo: Array
    hi: Array
    group: Array
    beta: Array
    shift: int


def row_weights(active: Active) -> Array:
    """Each row's multipliers, summed."""
    weights: Array = active.beta[::2] + active.beta[1::2] if active.shift else active.beta.copy()
    return weights


class Survey(NamedTuple):
    """For each problem and group: the highest residual that can rise, the lowest that can fall, and the free ones'
    count and sum. `mass` has, for each problem, Σ|β|s and Σ(βs)² in the kernel's scale s, and the largest s and |t|
    of a support vector. `conclude` works out the rest."""

    top: Array
    bottom: Array
    free: Array
    free_sum: Array
    mass: Array
    threshold: Array
    violation: Array
    joint_violation: Array
    """The violation once the two groups' thresholds are lined up, as dividing by the margin does."""
    noise: Array
    """The rounding in a residual: each value's own, which adds in squares, and that of the float64 sum."""

    @classmethod
    def empty(cls, problems: int) -> Survey:
        return cls(*map(np.zeros, [(problems, 2)] * 4 + [(problems, 4), (problems, 2)] + [problems] * 3))


@jit(allocates=False)
def take_survey(active: Active, problems: Array, survey: Survey) -> None:
    for b in problems:
        start, stop = np.uint64(active.offsets[b] << active.shift), np.uint64(active.offsets[b + 1] << active.shift)
        top0 = top1 = -np.inf
        bottom0 = bottom1 = np.inf
        total = squares = largest_scale = largest_target = 0.0
        for g in range(2):
            survey.free[b, g] = survey.free_sum[b, g] = 0
        for v in range(start, stop):
            row, beta, second = v >> np.uint64(active.shift), active.beta[v], active.group[v] != 0
            residual = active.target[v] - active.f[row]
            rises, falls = beta < active.hi[v], beta > active.lo[v]
            up, down = residual if rises else -np.inf, residual if falls else np.inf
            if second:
                top1, bottom1 = max(top1, up), min(bottom1, down)
            else:
                top0, bottom0 = max(top0, up), min(bottom0, down)
            if rises & falls:
                survey.free[b, active.group[v]] += 1
                survey.free_sum[b, active.group[v]] += residual
            mass = abs(beta) * active.scale[row]
            total, squares = total + mass, squares + mass * mass
            largest_scale = max(largest_scale, active.scale[row] * (beta != 0))
            largest_target = max(largest_target, abs(active.target[v]) * (beta != 0))
        survey.top[b, 0], survey.top[b, 1], survey.bottom[b, 0], survey.bottom[b, 1] = top0, top1, bottom0, bottom1
        survey.mass[b, 0], survey.mass[b, 1] = total, squares
        survey.mass[b, 2], survey.mass[b, 3] = largest_scale, largest_target


@jit(allocates=False)
def conclude(survey: Survey, shelved_mass: Array, epsilon: float, problems: Array) -> None:
    for b in problems:
        violation, above, below = 0.0, -np.inf, -np.inf
        for g in range(2):
            top, bottom = survey.top[b, g], survey.bottom[b, g]
            if survey.free[b, g]:
                threshold = survey.free_sum[b, g] / survey.free[b, g]
            elif top > -np.inf:  # an interval that is open at one end has only the other to offer
                threshold = (top + bottom) / 2 if bottom < np.inf else top
            else:
                threshold = bottom if bottom < np.inf else 0.0
            survey.threshold[b, g], violation = threshold, max(violation, top - bottom)
            above, below = max(above, top - threshold), max(below, threshold - bottom)
        survey.violation[b], survey.joint_violation[b] = violation, max(above + below, 0.0)
        total, squares = survey.mass[b, 0] + shelved_mass[b, 0], survey.mass[b, 1] + shelved_mass[b, 1]
        scale, target = survey.mass[b, 2], survey.mass[b, 3]
        survey.noise[b] = epsilon * (scale * squares**0.5 + target) + 2.0**-53 * scale * total + UNDERFLOW
