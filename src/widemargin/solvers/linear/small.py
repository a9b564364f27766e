"""The plain course of `newton` in one compiled call, for a band loss so small that Python would be most of its time.

It has no remedy for rounding or for steps that fall short. A problem that it does not finish is started afresh.
"""

from __future__ import annotations

import numpy as np

from widemargin.machine.arrays import Array
from widemargin.machine.compiler import as_int, helper, jit
from widemargin.solvers.linear import newton
from widemargin.solvers.linear.algebra import LEAST_JITTER, inner, solve_in_place, span_add, try_cholesky, zero_square
from widemargin.solvers.linear.design import PACKED_ROWS, add_outer_products, add_rows, multiply
from widemargin.solvers.linear.losses import (
    ANCHOR,
    MULTIPLIER,
    RATE,
    SCORE,
    SHARE,
    BandLoss,
    band_advance,
    band_along,
    band_measure,
    gram_changes,
)
from widemargin.solvers.linear.rows import Rows
from widemargin.solvers.linear.watch import Watch

MOST_STEPS = 60
FEW_FEATURES = 48  # with more, and fewer rows than features, coordinate descent is quicker


@helper
def along(band: tuple[Array, float, float], step: float) -> tuple[float, float, float]:
    return band_along(band[0], band[1], band[2], step)


line_search, narrowing = helper(newton.line_search_by(along)), helper(newton.narrowing)


@jit
def take_steps(
    X: Rows, table: Array, width: float, cap: float, w: Array, tol: float, most: int, work: tuple[Array, ...]
) -> tuple[int, float, float]:
    """Returns the steps taken, and the objective and gap where they end."""
    gram, upper, pack, chosen, changes, descent, direction, ridge = work
    first, rows, size, squared = as_int(0), table.shape[1], len(w), cap > 1
    steps, narrowed, step = 0, 0, 0.0
    while True:
        band_advance(table, width, cap, step)
        loss, slack, strain = band_measure(table, width, squared, 1.0, 1.0)
        for j in range(size):
            descent[j], ridge[j] = -w[j], width
        add_rows(X, first, rows, table[MULTIPLIER], descent)
        primal, gap = inner(w, w) / 2 + loss, inner(descent, descent) / 2 + slack
        if steps == most or not gap > (tol * primal if steps else 0.0):
            break

        count, afresh = gram_changes(table, chosen, changes)
        if afresh:
            gram.fill(0.0)
        add_outer_products(X, chosen[:count], changes, pack, gram)
        if not try_cholesky(gram, ridge, LEAST_JITTER, upper):
            break
        for j in range(size):
            direction[j] = descent[j] * width
        solve_in_place(upper, direction)
        gain = inner(descent, direction)
        multiply(X, first, rows, direction, table[RATE])
        step = line_search(
            (table, width, cap), inner(w, direction), inner(direction, direction), newton.FLAT * gain, 1.0
        )
        span_add(w, 0, step, direction, 0, size)
        steps += 1
        if not squared and gain <= newton.SETTLED * min(strain, slack) and slack > newton.AIM * tol * primal:
            band_advance(table, width, cap, step)
            for i in range(rows):
                table[ANCHOR, i] = table[SHARE, i]
            width *= narrowing(steps - narrowed, newton.AIM * tol * primal / slack)
            narrowed, step = steps, 0.0
    multiply(X, first, rows, w, table[SCORE])  # without the rounding that the steps have left in them
    loss, slack, _ = band_measure(table, width, squared, 1.0, 1.0)
    return steps, inner(w, w) / 2 + loss, inner(descent, descent) / 2 + slack


def finishes(loss: BandLoss, watch: Watch, start: Array) -> bool:
    """Whether the answer is now with `watch`. `loss` must stand at `start`, and stays there."""
    control, rows, size = watch.control, loss.design.n_rows, len(start)
    if not loss.shape.is_small or size > max(rows, FEW_FEATURES) or control.seconds_left <= 0:
        return False
    w, gram, most = start.copy(), zero_square(size), min(MOST_STEPS, control.max_iter)
    for_gram = gram, gram.copy(), np.empty(PACKED_ROWS * len(gram)), np.empty(rows, np.int64), np.empty(rows)
    work = *for_gram, np.empty(size), np.empty(size), np.empty(size)
    watch.n_iter, primal, gap = take_steps(
        loss.design.rows, loss.table.copy(), loss.width, loss.cap, w, control.tol, most, work
    )
    is_over = gap <= watch.allowed_gap(primal) or watch.n_iter == control.max_iter
    return is_over and watch.stops_at(w, primal, gap)
