"""Pixels, counts and indicators are whole multiples of one step. As int16, their sums are exact and twice as fast."""

from __future__ import annotations

import numpy as np

from widemargin.kernels.table import Table
from widemargin.machine.arrays import Array
from widemargin.machine.compiler import jit
from widemargin.machine.threads import parallel_ranges

SAMPLE = 4096
MOST_LEVELS = 4096
LARGEST_NORM = 2**29  # a squared distance is at most four times this, and must fit an int32


def find_step(table: Table, tolerance: float) -> float | None:
    """The step that a sample of the values are multiples of, to within a relative `tolerance`."""
    sample = np.abs(table.values[:: max(1, len(table.values) // SAMPLE) | 1])
    levels = np.unique(np.append(sample, 0.0))
    if len(levels) < 2 or not 1e-100 < levels[-1] < MOST_LEVELS * np.diff(levels).min() < 1e100:
        return None
    step = float(levels[-1] / np.rint(levels[-1] / np.diff(levels).min()))
    return step if np.all(np.abs(np.rint(levels / step) * step - levels) <= tolerance * levels) else None


def as_pairs(table: Table, step: float, tolerance: float) -> tuple[Table, Array] | None:
    """The multiples of `step`, neighbouring features two to an int32, and each row's norm. None if some are not."""
    if table.squares.max() >= LARGEST_NORM * step**2:
        return None
    multiples, norms = np.empty(len(table.values), np.int16), np.empty(len(table), np.int32)
    strays = parallel_ranges(
        lambda *rows: round_rows(table.values, table.starts, 1 / step, tolerance, multiples, norms, *rows),
        len(table),
        2 * table.row_length,
    )
    if any(strays):
        return None
    width = (table.width + 1) // 2
    if table.columns is None:
        grid = multiples.reshape(len(table), -1)
        grid = np.pad(grid, ((0, 0), (0, 1))) if table.width % 2 else grid
        return Table(grid.reshape(-1).view(np.int32), None, np.arange(len(table) + 1) * width, width), norms
    pairs, columns = np.empty((2, len(multiples)), np.int32)
    starts = np.zeros_like(table.starts)
    pair_up(multiples, table.columns, table.starts, pairs, columns, starts)
    return Table(pairs[: starts[-1]], columns[: starts[-1]], starts, width), norms


@jit
def round_rows(
    values: Array, starts: Array, scale: float, tolerance: float, out: Array, norms: Array, start: int, stop: int
) -> int:
    """Returns how many values were not whole after scaling."""
    strays = 0
    for i in range(start, stop):
        row, rounded = values[starts[i] : starts[i + 1]], out[starts[i] : starts[i + 1]]
        norm = np.int32(0)
        for j in range(len(row)):
            value = row[j] * scale
            whole = np.rint(value)
            strays += abs(value - whole) > tolerance * abs(whole)
            rounded[j] = multiple = np.int32(whole)
            norm += np.int32(multiple * multiple)
        norms[i] = norm
    return strays


@jit
def pair_up(values: Array, columns: Array, starts: Array, pairs: Array, slots: Array, pair_starts: Array) -> None:
    count = np.uint64(0)
    for i in range(len(starts) - 1):
        previous, pair = -1, 0
        for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            slot = columns[at] >> 1
            fresh = slot != previous
            count += np.uint64(fresh)
            pair = pair * (1 - fresh) | (values[at] & 0xFFFF) << (16 * (columns[at] & 1))
            pairs[count - np.uint64(1)], slots[count - np.uint64(1)], previous = pair, slot, slot
        pair_starts[i + 1] = count
