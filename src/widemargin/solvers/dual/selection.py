"""Looks over the active variables: how far each problem is from its optimum, and which variables to work on next."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from widemargin.machine.arrays import Array
from widemargin.machine.compiler import jit

BINS = 256  # of depth below the worst violator; the first half of them violate
KEPT = 4  # the queue of variables carried over, after one for each direction in each group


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
    age: Array
    """For how many rounds a variable has been in the working set."""
    shift: int


class Survey(NamedTuple):
    """For each problem and group: the highest residual that can rise, the lowest that can fall, and the free ones'
    count and sum. `mass` has, for each problem, Σ|β|s and Σ(βs)² in the kernel's scale s, and the largest s and |t|
    of a support vector."""

    top: Array
    bottom: Array
    free: Array
    free_sum: Array
    mass: Array

    @classmethod
    def empty(cls, problems: int) -> Survey:
        top, bottom, free, free_sum = np.zeros((4, problems, 2))
        return cls(top, bottom, free, free_sum, np.zeros((problems, 4)))

    @property
    def violation(self) -> Array:
        gaps = self.top - self.bottom
        violation: Array = np.maximum(np.maximum(gaps[:, 0], gaps[:, 1]), 0.0)
        return violation

    @property
    def threshold(self) -> Array:
        # An interval that is open at one end has only the other to offer.
        ends = np.stack([self.top, self.bottom])
        finite = np.isfinite(ends)
        middle = np.where(finite, ends, 0.0).sum(axis=0) / np.maximum(finite.sum(axis=0), 1)
        return np.where(self.free > 0, self.free_sum / np.maximum(self.free, 1), middle)

    def noise(self, dtype: np.dtype[np.floating]) -> Array:
        """The rounding in a residual: each value's own, which adds in squares, and that of the float64 sum."""
        total, squares, scale, target = self.mass.T
        noise: Array = scale * (np.finfo(dtype).eps * np.sqrt(squares) + 2.0**-53 * total) + 2.0**-52 * target
        return noise


@jit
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


@jit
def choose_blocks(
    active: Active,
    survey: Survey,
    problems: Array,
    keep_all: bool,
    start: Array,
    stop: Array,
    chosen: Array,
    idle: Array,
) -> None:
    """Put each problem's working set, in rising order, in `chosen[start:stop]`, and lower `stop` if there are fewer.

    It takes the worst violators in each direction, found by a histogram, and the free variables of the last set or,
    with `keep_all`, of the whole problem. `idle` gets the number of variables that are in no violating pair.
    """
    keys, counts = np.empty(len(active.beta), np.uint16), np.empty((KEPT + 1) * BINS, np.int64)
    share, credit = np.empty(len(counts)), np.empty(len(counts))
    for job in range(len(problems)):
        b, room = problems[job], stop[job] - start[job]
        first, last = np.uint64(active.offsets[b] << active.shift), np.uint64(active.offsets[b + 1] << active.shift)
        top, bottom = survey.top[b], survey.bottom[b]
        per_depth = BINS / 2 / max(top[0] - bottom[0], top[1] - bottom[1], 1e-300)
        counts[:] = 0
        for v in range(first, last):
            g, beta, residual = (
                active.group[v],
                active.beta[v],
                active.target[v] - active.f[v >> np.uint64(active.shift)],
            )
            rises, falls = beta < active.hi[v], beta > active.lo[v]
            up, down = top[g] - residual if rises else np.inf, residual - bottom[g] if falls else np.inf
            depth = np.int64(min(min(up, down) * per_depth, BINS - 1.0))
            key = (2 * g + (down < up)) * BINS + depth
            if rises & falls and depth > 0 and (keep_all or active.age[v] > 0):
                key = KEPT * BINS + (depth if keep_all else min(active.age[v], BINS // 2))
            keys[v] = key
            counts[np.uint64(key)] += 1

        idle[b] = share_out(counts, room, np.int64(last - first) <= room, 0.8 if keep_all else KEEP, share)
        credit[:] = 0.5
        at = start[job]
        for v in range(first, last):
            key, age = keys[v], active.age[v]
            active.age[v] = 0
            if share[key] > 0:  # a bin that only partly fits is sampled evenly
                credit[key] += share[key]
                if credit[key] >= 1 and at < stop[job]:
                    credit[key] -= 1
                    chosen[at], active.age[v] = v, min(age, 254) + 1 if key >= KEPT * BINS else 1
                    at += 1
        stop[job] = at


KEEP = 0.5


@jit
def share_out(counts: Array, room: int, everything: bool, keep: float, share: Array) -> int:
    """Set the share of each bin that fits in `room`. Returns how many variables do not violate."""
    sizes, idle = np.zeros(KEPT + 1, np.int64), 0
    for key in range(len(counts)):
        sizes[key // BINS] += counts[key] * (key % BINS < BINS - 1)
        idle += counts[key] * (key % BINS > BINS // 2 and key < KEPT * BINS)
    queue, allowed = KEPT + 0, int(room * keep)
    for left in range(KEPT, -1, -1):
        allowed = min(allowed, sizes[queue])
        room -= allowed
        sizes[queue] = 2**62
        for key in range(queue * BINS, (queue + 1) * BINS):
            taken = min(allowed, counts[key])
            share[key] = 1.0 if everything else taken / max(counts[key], 1)
            allowed -= taken
        for other in range(KEPT):  # the shortest queue goes next, and leaves what it cannot use to the others
            if sizes[other] < sizes[queue]:
                queue = other
        allowed = room // max(left, 1)
    return idle
