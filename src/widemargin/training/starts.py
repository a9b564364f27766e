"""Feasible points for the solver to start from. A start changes how long a fit takes, and never what it is held to."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from widemargin.machine.arrays import Array, scattered
from widemargin.solvers.dual.problem import Duals

NEARLY = 1 - 1e-12


def group_sums(duals: Duals) -> Array:
    starts, beta = duals.offsets[:-1] * duals.beta.shape[1], duals.beta.reshape(-1)
    return np.column_stack([np.add.reduceat(beta * (duals.group.reshape(-1) == g), starts) for g in (0, 1)])


def with_sums(duals: Duals, sums: Array) -> Duals:
    """Move variables to their bounds, one after another, until each problem's groups have these sums.

    Free variables go first, so that a solution that was optimal stays so; then rows from all over the data.
    """
    beta, lo, hi, group = (array.reshape(-1) for array in (duals.beta.copy(), duals.lo, duals.hi, duals.group))
    shortfall, offsets = sums - group_sums(duals), duals.offsets * duals.beta.shape[1]
    rounding = 1e-14 * np.maximum(np.abs(sums).max(axis=1), np.add.reduceat(np.abs(beta), offsets[:-1]))
    for b, g in zip(*np.nonzero(np.abs(shortfall) > rounding[:, None]), strict=True):
        sign, needed = np.sign(shortfall[b, g]), abs(shortfall[b, g])
        bound, part = hi if sign > 0 else lo, slice(offsets[b], offsets[b + 1])
        order = offsets[b] + np.flatnonzero((group[part] == g) & (beta[part] != bound[part]))
        free = (beta[order] > lo[order]) & (beta[order] < hi[order])
        order = order[np.argsort(scattered((order - offsets[b]) // duals.beta.shape[1]) - free)]
        room = np.abs(bound[order] - beta[order])
        whole = room.cumsum().searchsorted(needed + rounding[b], side="right")
        beta[order[:whole]] = bound[order[:whole]]
        if whole < len(order) and (rest := needed - room[:whole].sum()) > rounding[b]:
            beta[order[whole]] = np.clip(beta[order[whole]] + sign * rest, lo[order[whole]], hi[order[whole]])
    return replace(duals, beta=beta.reshape(duals.beta.shape))


def from_coefficients(duals: Duals, coef: Array) -> Duals:
    """Start as near as is feasible to the coefficients of an earlier fit, given for each row."""
    sums, starts = group_sums(duals), duals.offsets[:-1]
    if duals.by_margin:  # the coefficients were divided by the margin
        mass = np.add.reduceat(np.abs(coef), starts)
        coef = coef * np.repeat(np.abs(sums).sum(axis=1) / np.maximum(mass, 1e-300), duals.sizes)
    # One that rounding left a hair inside its bound would take a step of its own to get there.
    beta = np.where(coef[:, None] > NEARLY * duals.hi, duals.hi, coef[:, None])
    return with_sums(replace(duals, beta=np.where(beta < NEARLY * duals.lo, duals.lo, beta)), sums)
