"""Chooses how a table's rows are stored for the fused kernel, and stores other rows the same way."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from widemargin.kernels import lattice
from widemargin.kernels.base import Spans
from widemargin.kernels.functions import KernelFunction, Measure, product
from widemargin.kernels.layouts import Layout, Rows, Sparse
from widemargin.kernels.table import SPARSE_BELOW, Table, sample_step
from widemargin.machine.arrays import Array, Matrix, read_only
from widemargin.machine.compiler import jit
from widemargin.machine.threads import parallel_ranges
from widemargin.machine.vectors import HAS_PAIR_PRODUCTS

FAR = 100.0  # γ·norm past which a distance by way of norms loses too many digits
VERY_FAR = 1e4  # the same, where sparse rows are worth filling in to centre them
WIDEST_HEAD = 2048
NARROW = 192
FREQUENT = 1 / 8  # the share of rows at which a column is cheaper in a panel than in postings
COUNTED_COLUMNS = 2**22
WORTH_A_LATTICE = 2**16  # stored values
WORTH_A_SHIFT = 2**18
NO_COLUMNS = read_only(np.empty(0, np.int32))


class Encoded(NamedTuple):
    rows: Rows
    norms: Array
    """Each row's overlap with itself, in float64 and in the data's units."""


@dataclass(frozen=True)
class Encoding:
    """A layout, with a `centre` to subtract, a lattice `step`, and `slots`: each column's place in the head or −1."""

    layout: Layout
    centre: Array | None = None
    step: float = 1.0
    tolerance: float = 0.0
    slots: Array | None = None

    @property
    def is_shifted(self) -> bool:
        """Whether the rows come dense, and are sparse once the centre is subtracted."""
        return self.layout.sparse and isinstance(self.centre, np.ndarray)

    def table(self, X: Matrix) -> Table:
        """Other rows, in the form that `encode` takes."""
        return Table.of(X, sparse=self.layout.sparse and not self.is_shifted)

    def encode(self, table: Table) -> Encoded | None:
        """None if the rows are off this encoding's lattice."""
        layout = self.layout
        if layout.dtype == "int32":
            if not (found := lattice.as_pairs(table, self.step, self.tolerance)):
                return None
            pairs, whole_norms = found
            stored = entries(pairs, layout.dtype)
            return Encoded(Rows(stored, stored, whole_norms, pairs.width), whole_norms * self.step**2)
        if layout.dtype == "float32" and not layout.sparse:
            return narrowed(table, np.zeros(table.width) if self.centre is None else self.centre, layout.measure)
        if self.centre is not None and self.is_shifted:
            table = table.compressed(self.centre)
        elif self.centre is not None:
            table = Table.of(table.matrix - self.centre[np.zeros(len(table), np.intp)], sparse=True)
        norms = table.norms(layout.measure) if layout.sparse else bound_on_norms(table.squares, table, layout.measure)
        with np.errstate(over="ignore"):  # the error bound of such a row is infinite, so float64 takes over
            head = tail = entries(table, layout.dtype)
            stored_norms = norms.astype(layout.dtype)
        if self.slots is None:
            return Encoded(Rows(head, tail, stored_norms, table.width), norms)
        return Encoded(Rows(*split(head, self.slots), stored_norms, int(self.slots.max()) + 1), norms)


def entries(table: Table, dtype: str) -> Sparse:
    columns = NO_COLUMNS if table.columns is None else read_only(table.columns)
    return Sparse(read_only(table.values.astype(dtype, copy=False)), columns, table.starts)


def bound_on_norms(squares: Array, table: Table, measure: Measure) -> Array:
    """Dense rows take other distances by differences, so their norms serve only to bound the error."""
    return squares if measure.overlap is product else np.sqrt(squares * table.width)


def narrowed(table: Table, centre: Array, measure: Measure) -> Encoded:
    values, squares = np.empty(len(table.values), np.float32), np.empty(len(table))
    stored_squares = np.empty(len(table), np.float32)
    parallel_ranges(
        lambda *rows: narrow_rows(table.matrix, centre, values, squares, stored_squares, *rows), len(table), table.width
    )
    rows = Sparse(read_only(values), NO_COLUMNS, table.starts)
    return Encoded(Rows(rows, rows, stored_squares, table.width), bound_on_norms(squares, table, measure))


@jit(reorder=True, allocates=False)
def narrow_rows(X: Array, centre: Array, out: Array, squares: Array, stored: Array, start: int, stop: int) -> None:
    for i in range(start, stop):
        row, total = out[i * len(centre) :], 0.0
        for j in range(len(centre)):
            row[j] = value = X[i, j] - centre[j]
            total += value * value
        squares[i] = stored[i] = total


def choose(table: Table, function: KernelFunction, dtype: str, whole: bool = True) -> tuple[Encoding, Encoded]:
    """The fastest encoding that is accurate to `dtype`. With `whole` false, never a lattice."""
    measure, sparse = function.measure, table.columns is not None
    slots = head_slots(table)
    may_be_whole = whole and HAS_PAIR_PRODUCTS and measure.overlap is product and slots is None
    if may_be_whole and table.width >= 16 and len(table.values) >= WORTH_A_LATTICE:
        tolerance = 2 * float(np.finfo(dtype).eps)
        if step := lattice.find_step(table, tolerance):
            encoding = Encoding(
                Layout(measure, "int32", sparse, narrow=sparse and table.width <= NARROW),
                step=step,
                tolerance=tolerance,
            )
            if encoded := encoding.encode(table):
                return encoding, encoded

    if measure.shift_invariant and (usual := usual_values(table)) is not None:
        shifted = table.compressed(usual)
        if function.gamma * shifted.norms(measure).max() < VERY_FAR:
            encoding, encoded = choose(shifted, function, dtype, whole=False)
            return replace(encoding, centre=usual), encoded

    layout, centre = Layout(measure, dtype, sparse, tail=slots is not None), None
    if measure.shift_invariant and not sparse and dtype == "float32":
        sample = table.matrix[:: sample_step(len(table), table.width)]
        centre = np.add.reduce(sample) / len(sample)
    elif measure.shift_invariant and sparse and function.gamma * table.norms(measure).max() > VERY_FAR:
        centre = filled_column_means(table)
    encoding = Encoding(layout, centre, slots=slots)
    encoded = encoding.encode(table)
    assert encoded is not None
    if measure.difference and not sparse:
        by_norms = measure.overlap is product and function.gamma * encoded.norms.max() < FAR
        by_norms &= dtype == "float32" or table.width >= 32
        encoding = Encoding(Layout(measure, dtype, differences=not by_norms), centre)
    return encoding, encoded


def in_float32(encoding: Encoding, encoded: Encoded) -> tuple[Encoding, Encoded] | None:
    """The same rows for a float32 kernel, where they need not be laid out afresh."""
    layout, rows = encoding.layout, encoded.rows
    if not (layout.tail or encoding.is_shifted):
        return (encoding, encoded) if layout.dtype == "int32" else None
    with np.errstate(over="ignore"):
        head, tail = (part._replace(values=read_only(part.values.astype(np.float32))) for part in rows[:2])
        rows = Rows(head, tail, rows.norms.astype(np.float32), rows.width)
    return replace(encoding, layout=replace(layout, dtype="float32")), Encoded(rows, encoded.norms)


def usual_values(table: Table) -> Array | None:
    """What the zeros of each column became, if these are sparse rows that standardising has filled in."""
    if table.columns is not None or table.width < 32 or len(table.values) < WORTH_A_SHIFT:
        return None
    sample = table.matrix[:: sample_step(len(table), table.width)]
    if np.count_nonzero(sample[1:] != sample[:-1]) > 2 * SPARSE_BELOW * sample.size:  # a median is slow
        return None
    usual: Array = np.partition(sample, len(sample) // 2, axis=0)[len(sample) // 2].copy()
    return usual if np.count_nonzero(sample != usual) < SPARSE_BELOW * sample.size else None


def filled_column_means(table: Table) -> Array:
    """A CSR row of the means of the columns that are mostly non-zero, such as a timestamp among indicators."""
    assert table.columns is not None
    columns, place, counts = np.unique(table.columns, return_inverse=True, return_counts=True)
    filled = 2 * counts > len(table)
    means = (np.bincount(place, table.values) / counts)[filled]
    row: Array = Table(means, columns[filled], np.array([0, len(means)]), table.width).matrix
    return row


def head_slots(table: Table) -> Array | None:
    """Number the frequent columns of a wide sparse table. None if all its columns belong in panels."""
    if table.columns is None:
        return None
    if table.width <= WIDEST_HEAD and table.row_length >= FREQUENT / 5 * table.width:
        return None
    sampled = np.arange(0, len(table), sample_step(len(table)))
    sample = table.columns[Spans(sampled, table.starts[sampled], table.starts[sampled + 1]).positions()]
    counts = np.bincount(sample[sample < COUNTED_COLUMNS], minlength=1)
    frequent = np.flatnonzero(counts >= FREQUENT * len(sampled))
    frequent = np.sort(frequent[np.argsort(-counts[frequent], kind="stable")[:WIDEST_HEAD]])
    slots = np.full(len(counts), -1, np.int32)
    slots[frequent] = np.arange(len(frequent))
    return slots


def split(rows: Sparse, slots: Array) -> tuple[Sparse, Sparse]:
    size = len(rows.values) + 1
    values, columns = np.empty((2, size), rows.values.dtype), np.empty((2, size), np.int32)
    starts = np.zeros((2, len(rows.starts)), np.int64)
    split_entries(rows, slots, values, columns, starts)
    head, tail = (
        Sparse(read_only(values[part, :end]), read_only(columns[part, :end]), starts[part])
        for part, end in enumerate(starts[:, -1])
    )
    return head, tail


@jit
def split_entries(rows: Sparse, slots: Array, values: Array, columns: Array, starts: Array) -> None:
    head = tail = np.uint64(0)
    for i in range(len(rows.starts) - 1):
        for at in range(np.uint64(rows.starts[i]), np.uint64(rows.starts[i + 1])):
            column = rows.columns[at]
            slot = slots[np.uint64(column)] if column < len(slots) else -1
            values[0, head] = values[1, tail] = rows.values[at]  # written to both, kept in one: cheaper than a branch
            columns[0, head], columns[1, tail] = slot, column
            head += np.uint64(slot >= 0)
            tail += np.uint64(slot < 0)
        starts[0, i + 1], starts[1, i + 1] = head, tail
