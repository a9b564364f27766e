"""Feasible points for the solver to start from. A start changes how long a fit takes, and never what it is held to."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from widemargin.kernels.base import Kernel, Spans
from widemargin.machine.arrays import Array
from widemargin.solvers.dual.problem import UNBOUNDED, Duals, Solutions

FEWEST_ROWS = int(os.environ.get("FR", 4000))  # for a sample to be worth solving first
SAMPLE = 0.25
SMALL_CLASS = 250  # rows: such a class goes into the sample whole
GOLDEN = (5**0.5 - 1) / 2
LIKELY = float(os.environ.get("LK", 0.15))
LIKELY_FREE = float(os.environ.get("LF", 8))


def group_sums(duals: Duals) -> Array:
    starts, beta = duals.offsets[:-1] * duals.beta.shape[1], duals.beta.reshape(-1)
    return np.column_stack([np.add.reduceat(beta * (duals.group.reshape(-1) == g), starts) for g in (0, 1)])


def with_sums(duals: Duals, sums: Array, residual: Array | None = None) -> Duals:
    """Move variables to their bounds, one after another, until each problem's groups have these sums.

    Those whose `residual` asks for it most go first; by default, the first rows do.
    """
    beta, lo, hi, group = (array.reshape(-1) for array in (duals.beta.copy(), duals.lo, duals.hi, duals.group))
    shortfall, offsets = sums - group_sums(duals), duals.offsets * duals.beta.shape[1]
    rounding = 1e-14 * np.maximum(np.abs(sums).max(axis=1), np.add.reduceat(np.abs(beta), offsets[:-1]))
    for b, g in zip(*np.nonzero(np.abs(shortfall) > rounding[:, None]), strict=True):
        sign, needed = np.sign(shortfall[b, g]), abs(shortfall[b, g])
        bound, part = hi if sign > 0 else lo, slice(offsets[b], offsets[b + 1])
        order = offsets[b] + np.flatnonzero((group[part] == g) & (beta[part] != bound[part]))
        if residual is not None:
            order = order[np.argsort(-sign * residual.reshape(-1)[order])]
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
    beta = np.clip(coef[:, None], duals.lo, duals.hi)
    # Free variables make up the sums first, so that a solution that was already optimal stays so.
    nearness = np.where((beta > duals.lo) & (beta < duals.hi), 1.0, 0.0)
    started = replace(duals, beta=beta)
    wanted = np.sign(sums - group_sums(started)).take(2 * duals.owners[:, None] + duals.group)
    return with_sums(started, sums, nearness * wanted)


def sample_of(duals: Duals) -> Duals:
    """An even sample of each class's rows, with boxes widened to stand for the rest."""
    sides = 2 * duals.owners + (duals.hi[:, 0] == 0)
    counts = np.bincount(sides)
    place = np.arange(len(sides)) - np.repeat(duals.offsets[:-1], duals.sizes)
    keep = place * GOLDEN % 1 < np.maximum(SAMPLE, SMALL_CLASS / counts[sides])
    capacity = duals.hi[:, 0] - duals.lo[:, 0]
    widen = (np.bincount(sides, capacity) / np.maximum(np.bincount(sides, capacity * keep), 1e-300))[sides[keep], None]
    sample = duals.subset(keep)
    sample = replace(sample, lo=sample.lo * widen, hi=sample.hi * widen, beta=np.zeros_like(sample.beta))
    return with_sums(sample, group_sums(duals))


def worth_sampling(duals: Duals) -> bool:
    return duals.sizes.min() >= FEWEST_ROWS and max(duals.hi.max(), -duals.lo.min()) < UNBOUNDED


def from_sample(duals: Duals, kernel: Kernel, solve: Callable[[Duals], Solutions]) -> Duals:
    """Solve a sample first. Its model says which bound most rows will end at, and which rows are in doubt.

    Where most of its support vectors are free, the bounds are a poor guess, and the start stays as it was.
    """
    sample = sample_of(duals)
    solved = solve(sample)
    starts, weights = sample.offsets[:-1], solved.beta.sum(axis=1)
    free = solved.free
    bounded = np.add.reduceat(weights != 0, starts, dtype=int) - free
    useful = (bounded > float(os.environ.get("BF", 2)) * free) & (solved.status == 0)
    if not useful.any():
        return duals

    f, used = np.zeros(len(duals.rows)), (weights != 0) & np.repeat(useful, sample.sizes)
    sources = Spans.selected(used, sample.rows, sample.offsets)
    kernel.add_products(Spans.between(duals.rows, duals.offsets), sources, weights[used], f)
    excess = duals.target - f[:, None] - solved.threshold.take(2 * duals.owners[:, None] + duals.group)
    beta = np.where(np.repeat(useful, duals.sizes)[:, None], np.where(excess > 0, duals.hi, duals.lo), duals.beta)
    started = with_sums(replace(duals, beta=beta), group_sums(duals), excess)

    distance, likely = np.abs(excess).min(axis=1), np.ones(len(f), bool)
    for b in np.flatnonzero(useful):
        part = slice(duals.offsets[b], duals.offsets[b + 1])
        count = min(int(max(LIKELY * duals.sizes[b], LIKELY_FREE * free[b])), duals.sizes[b] - 1)
        likely[part] = distance[part] <= np.partition(distance[part], count)[count]
    return replace(started, likely=likely | (started.beta != beta).any(axis=1))
