"""What `gamma="scale"` means for each kernel. A row of weight k counts as k rows."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from widemargin.kernels.functions import CHI2, FORMULAS, MANHATTAN
from widemargin.kernels.table import Table
from widemargin.machine.arrays import Array

LOG_STEP = 0.6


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
    order = order[mass[order] > 1e-13]  # a gap beside no weight would count for its rounding
    columns = columns[order]
    below = (mass[order].cumsum() - columns)[:-1]  # each earlier column has a mass of one
    return float(2 * (np.diff(values[order]) * (np.diff(columns) == 0) * below * (1 - below)).sum())


def mean_chi2(table: Table, shares: Array) -> float:
    """1/(x + z) = ∫ e^(−sx)·e^(−sz) ds turns the mean over pairs into a variance of each column for each s.

    Over log s, the trapezoid rule gives that integral to about five digits.
    """
    values, columns, mass = entries(table, shares)
    values, columns, mass = (array[values * mass > 0] for array in (values, columns, mass))
    zeros = 1 - np.bincount(columns, mass)
    zeros[zeros < 1e-12] = 0
    largest = np.zeros(len(zeros))
    np.maximum.at(largest, columns, values)
    x = values / largest[columns]
    excess, total = x - (zeros == 0)[columns], np.zeros(len(zeros))  # from a value of the column, to keep the digits
    for s in np.exp(np.arange(-14, 18, LOG_STEP)):
        tilted = mass * np.exp(-s * x)
        count, first, second = (np.bincount(columns, tilted * power) for power in (1.0, excess, excess * excess))
        total += 2 * LOG_STEP * s * ((count + zeros) * second - first * first)
    return float((total * largest).sum())
