"""An active-set method for a block on which SMO crawls, as it does when the kernel is badly conditioned.

A *basis* of free variables is kept level: within a group they share one residual. A violator enters by a Newton step
that keeps them so, and a basic variable that meets its bound on the way leaves. One variable of each group, its
*anchor*, takes up the change in the group's sum; the curvature of the others is held as a Cholesky factor RᵀR. The
basis never outgrows the kernel's rank, and conditioning does not matter.
"""

from __future__ import annotations

import math
import time
from typing import NamedTuple

import numpy as np

from widemargin.kernels.base import Kernel, Spans
from widemargin.machine.arrays import Array
from widemargin.machine.compiler import as_int, helper, jit
from widemargin.machine.threads import stop_if_abandoned
from widemargin.solvers.dual.loop import Round
from widemargin.solvers.dual.selection import Blocks
from widemargin.solvers.dual.steps import moved
from widemargin.solvers.dual.survey import Active, Survey

WORK_BETWEEN_RETURNS = 2e8  # multiply-adds, so that Ctrl-C and the deadline are seen
ROUNDING = 2.0**-50
UNFINISHED, FINISHED, OUTGROWN = 0, 1, 2


class Block(NamedTuple):
    tile: Array
    residual: Array
    beta: Array
    lo: Array
    hi: Array
    group: Array
    pending: Array
    """Changes of β that `residual` does not show yet."""


class Basis(NamedTuple):
    factor: Array
    members: Array
    """The first `size[0]` are the factor's columns."""
    size: Array
    anchors: Array


def solve_block(kernel: Kernel, active: Active, survey: Survey, blocks: Blocks, job: int, plan: Round) -> bool:
    """Solve one job in place. Returns whether it gave up because the basis grew too large."""
    problem, tolerance, most_steps = blocks.problems[job], blocks.tolerance[job], blocks.most_steps[job]
    rows = blocks.chosen[blocks.first[job] :][: blocks.sizes[job]]
    chosen = rows
    if active.shift:  # of a row's two variables, one is usually far from moving
        both = np.column_stack([2 * rows, 2 * rows + 1]).reshape(-1)
        distance = np.abs(active.target[both] - active.f[both >> 1] - survey.threshold[problem, active.group[both]])
        near = distance <= np.repeat(np.minimum(distance[::2], distance[1::2]), 2)
        twins_differ = active.group[both] != active.group[both ^ 1]
        chosen = both[near | (active.beta[both] != 0) | twins_differ]
    block_rows = Spans.between(active.rows[chosen >> active.shift], np.array([0, len(chosen)]))
    tile = kernel.tiles(block_rows).matrix(0, len(chosen))
    residual = active.target[chosen] - active.f[chosen >> active.shift]
    limits = (active.lo[chosen], active.hi[chosen], active.group[chosen])
    block = Block(tile, residual, active.beta[chosen], *limits, np.zeros(len(chosen)))
    blocks.steps[job], outgrown = solve(block, tolerance, most_steps, plan.basis[job], plan.deadline[job])
    active.beta[chosen] = block.beta
    return outgrown


def solve(block: Block, tolerance: float, most_steps: int, largest_basis: int, deadline: float) -> tuple[int, bool]:
    """Solve in place. Returns the steps taken, and whether the basis grew too large."""
    room = min(len(block.beta), largest_basis)
    basis = Basis(np.empty((room, room)), np.empty(room + 3, np.int64), np.zeros(1, np.int64), np.zeros(2, np.int64))
    steps, outcome = 0, UNFINISHED
    while outcome == UNFINISHED and steps < most_steps and time.monotonic() < deadline:
        stop_if_abandoned()
        taken, outcome = pivot(block, basis, tolerance, most_steps - steps, np.empty((3, len(block.beta) + 3)))
        steps += taken
    return steps, outcome == OUTGROWN


@jit(reorder=True, allocates=False)
def dot(a: Array, b: Array, start: int, stop: int) -> float:
    total = 0.0
    for i in range(np.uint64(start), np.uint64(stop)):
        total += a[i] * b[i]
    return total


@helper
def subtract(out: Array, factor: float, row: Array, start: int, stop: int) -> None:
    for i in range(np.uint64(start), np.uint64(stop)):
        out[i] -= factor * row[i]


@jit(allocates=False)
def pivot(block: Block, basis: Basis, tolerance: float, most_steps: int, work: Array) -> tuple[int, int]:
    count, violation = len(block.beta), work[2]
    steps, spent = 0, 0.0
    while spent < WORK_BETWEEN_RETURNS:
        if price(block, basis, violation) <= tolerance:
            return steps, FINISHED
        before, size = steps, basis.size[0]
        spent += count * (size + 8)
        for _ in range(1 + size // 4):  # pricing costs as much as many steps
            entering = as_int(0)
            for k in range(count):
                if violation[k] > violation[entering]:
                    entering = k
            if violation[entering] <= tolerance / 2 or steps == most_steps or spent > 2 * WORK_BETWEEN_RETURNS:
                break
            if basis.size[0] == len(basis.factor):
                return steps, OUTGROWN
            violation[entering] = 0
            taken = enter(block, basis, entering, tolerance / 4, most_steps - steps, work[0], work[1])
            steps, spent = steps + taken, spent + taken * (size * size + 4 * count)
        if steps in (before, most_steps):
            return steps, FINISHED
    return steps, UNFINISHED


@helper
def price(block: Block, basis: Basis, violation: Array) -> float:
    """Bring the residuals up to date, and find how far each non-basic one is from its group's level."""
    residual, count, worst = block.residual, len(block.beta), 0.0
    for k in range(count):
        if block.pending[k] != 0:
            subtract(residual, block.pending[k], block.tile[k], as_int(0), count)
            block.pending[k] = 0
    for g in range(2):
        top, bottom, lowest, alone = -np.inf, np.inf, 0, True
        for k in range(count):
            if block.group[k] == g:
                if block.beta[k] < block.hi[k]:
                    top = max(top, residual[k])
                if block.beta[k] > block.lo[k] and residual[k] < bottom:
                    bottom, lowest = residual[k], k
        for i in range(basis.size[0]):
            alone &= block.group[basis.members[i]] != g
        if alone:  # start from the most violating pair, which can always move
            basis.anchors[g] = lowest
        worst = max(worst, top - bottom)
        for k in range(count):
            if block.group[k] == g:
                excess = residual[k] - residual[basis.anchors[g]]
                movable = block.beta[k] < block.hi[k] if excess > 0 else block.beta[k] > block.lo[k]
                violation[k] = abs(excess) if movable and bottom < np.inf else 0.0
    for i in range(basis.size[0]):
        violation[basis.members[i]] = 0
    return worst


@helper
def enter(
    block: Block, basis: Basis, k: int, tolerance: float, most_steps: int, column: Array, direction: Array
) -> int:
    """Move variable `k` until it is level with the basis and joins it, or meets a bound. Returns the steps taken."""
    K, R, members, g = block.tile, basis.factor, basis.members, block.group[k]
    count, zero, steps = len(block.beta), as_int(0), 0
    while steps < most_steps:
        a, size = basis.anchors[g], basis.size[0]
        slope = block.residual[k] - block.residual[a]
        slope -= dot(K[k], block.pending, zero, count) - dot(K[a], block.pending, zero, count)
        if steps == 0 and (abs(slope) <= tolerance or block.beta[k] == (block.hi[k] if slope > 0 else block.lo[k])):
            break

        # The direction: k moves by one, the basis follows, and the anchors keep the sums.
        for i in range(size):
            other = basis.anchors[block.group[members[i]]]
            column[i] = (K[k, members[i]] - K[k, other]) - (K[a, members[i]] - K[a, other])
        for i in range(size):
            column[i] /= R[i, i]
            subtract(column, column[i], R[i], i + 1, size)
        curvature = (K[k, k] - K[k, a]) - (K[a, k] - K[a, a]) - dot(column, column, zero, size)
        members[size], members[size + 1], members[size + 2] = k, basis.anchors[0], basis.anchors[1]
        direction[size], direction[size + 1], direction[size + 2] = 1.0, g - 1.0, 0.0 - g
        for i in range(size - 1, -1, -1):
            direction[i] = -(column[i] + dot(R[i], direction, i + 1, size)) / R[i, i]
            direction[size + 1 + block.group[members[i]]] -= direction[i]
        noise = 1e-300
        for i in range(size + 3):
            noise += ROUNDING * direction[i] * direction[i] * abs(K[members[i], members[i]])

        sign, step, blocker = 1.0 if slope > 0 else -1.0, abs(slope) / max(curvature, noise), as_int(-1)
        for i in range(size + 3):
            v, speed = members[i], sign * direction[i]
            room = block.hi[v] - block.beta[v] if speed > 0 else block.beta[v] - block.lo[v]
            if room < step * abs(speed):
                step, blocker = room / abs(speed), i
        for i in range(size + 3):
            v, change = members[i], sign * direction[i] * step
            if change != 0:
                old = block.beta[v]
                block.beta[v] = moved(
                    old, change, block.hi[v] if change > 0 else block.lo[v], max(abs(old), abs(change))
                )
                block.pending[v] += block.beta[v] - old
        steps += 1

        if blocker < 0 and curvature > noise:
            column[size] = math.sqrt(curvature)
            for i in range(size + 1):
                R[i, size] = column[i]
            basis.size[0] += 1
        if blocker in (-1, size):
            break
        if not leave(block.group, basis, blocker):
            if blocker == size + 1 + g:
                basis.anchors[g] = k
            break
    return steps


@helper
def leave(group: Array, basis: Basis, place: int) -> bool:
    """Drop a member, or past them an anchor, whose first follower takes over. False if it had none."""
    R, members, size = basis.factor, basis.members, basis.size[0]
    if place > size:
        g, place = place - size - 1, 0
        while place < size and group[members[place]] != g:
            place += 1
        if place == size:
            return False
        basis.anchors[g] = members[place]
        for j in range(place + 1, size):
            if group[members[j]] == g:
                for i in range(place + 1):
                    R[i, j] -= R[i, place]
    size = basis.size[0] = size - 1
    for i in range(size + 1):
        row = R[i]
        for j in range(np.uint64(max(i - 1, place)), np.uint64(size)):
            row[j] = row[j + np.uint64(1)]
    for i in range(place, size):  # rotations clear what now lies under the diagonal
        members[i] = members[i + 1]
        upper, lower = R[i], R[i + 1]
        length = math.sqrt(upper[i] * upper[i] + lower[i] * lower[i])
        cosine, sine = upper[i] / length, lower[i] / length
        for j in range(np.uint64(i), np.uint64(size)):
            upper[j], lower[j] = cosine * upper[j] + sine * lower[j], cosine * lower[j] - sine * upper[j]
    return True
