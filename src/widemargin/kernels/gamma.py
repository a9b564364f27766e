"""What `gamma="scale"` means for each kernel. A row of weight k counts as k rows."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from widemargin.kernels.functions import CHI2, FORMULAS, MANHATTAN
from widemargin.kernels.table import Table
from widemargin.machine.arrays import Array


def scale_gamma(kernel: str, table: Table, weights: Array) -> float:
    """1 / (features · variance), or for a kernel with a distance of its own, 1 / its mean over all pairs of rows."""
    with np.errstate(over="ignore", invalid="ignore"):
        return inverse(spread_of(kernel)(table, weights / weights.sum()))


def spread_of(kernel: str) -> Callable[[Table, Array], float]:
    return {MANHATTAN: mean_manhattan, CHI2: mean_chi2}.get(FORMULAS[kernel].measure, total_variance)


def inverse(spread: float) -> float:
    return 1 / spread if spread > np.finfo(np.float64).tiny else 1.0


def total_variance(table: Table, shares: Array) -> float:
    """The variance of all entries, times the number of features."""
    # Any entry is near enough to the mean to keep the digits; zeros outnumber the rest in a sparse table.
    origin = float(table.values[table.starts[shares.argmax()]]) if table.columns is None else 0.0
    return variance_from(table.moments(origin), shares, table.width)


def variance_from(moments: Array, shares: Array, width: int) -> float:
    total, squares = (moments * shares).sum(axis=1)
    return float(squares - total * total / width)


def entries(table: Table, shares: Array) -> tuple[Array, Array, Array]:
    """The stored values, their columns numbered without gaps, and their rows' shares."""
    if table.columns is None:
        columns = np.tile(np.arange(table.width), len(table))
    else:
        columns = np.unique(table.columns, return_inverse=True)[1]
    return table.values, columns, np.repeat(shares, np.diff(table.starts))


def mean_manhattan(table: Table, shares: Array) -> float:
    """In a sorted column, a gap counts for the pairs that have a row on each side of it."""
    values, columns, mass = entries(table, shares)
    unstored = np.maximum(0, 1 - np.bincount(columns, mass)) if table.columns is not None else np.empty(0)
    values, mass = np.r_[values, np.zeros(len(unstored))], np.r_[mass, unstored]
    columns = np.r_[columns, np.arange(len(unstored))]
    order = np.lexsort((values, columns))
    columns = columns[order]
    below = (mass[order].cumsum() - columns)[:-1]  # each earlier column has a mass of one
    return float(2 * (np.diff(values[order]) * (np.diff(columns) == 0) * below * (1 - below)).sum())


def mean_chi2(table: Table, shares: Array) -> float:
    """E (x − z)²/(x + z) = 2 E x − 4 ∫ (E x·e^(−sx))² ds, summed over log s, where the trapezoid rule is sharp."""
    values, columns, mass = entries(table, shares)
    used = values * mass > 0
    if not used.any():
        return 0.0
    values, columns, mass = values[used], columns[used], (values * mass)[used]
    step, first = 0.5, -np.log(values.max())
    rates = np.exp(np.arange(first - 20, min(3 - np.log(values.min()), first + 20), step))
    integral = step * sum(s * np.square(np.bincount(columns, mass * np.exp(-s * values))).sum() for s in rates)
    distance = 2 * mass.sum() - 4 * integral
    return float(distance) if distance > 1e-6 * mass.sum() else 0.0
