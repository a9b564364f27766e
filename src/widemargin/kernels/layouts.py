"""The inner loops that sum a measure over features, as staged code, for dense and for sparse rows.

One side of a tile is *packed* into panels, which hold a few vectors' worth of rows feature by feature. The other side
is read where it lies, one broadcast number at a time.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from widemargin.kernels.functions import Measure
from widemargin.machine import elementary
from widemargin.machine.vectors import (
    REGISTERS,
    Cell,
    Pointer,
    Value,
    constant,
    lanes,
    loop,
    minimum,
    pair_products,
    where,
)


class Sparse(NamedTuple):
    values: Any
    columns: Any
    starts: Any


class Rows(NamedTuple):
    """Encoded rows. `head` has the `width` features that go into panels; `tail` has the rare ones of wide rows."""

    head: Sparse
    tail: Sparse
    norms: Any
    width: Any


class Packed(NamedTuple):
    """Sets of rows in panels. Job `j` has `count[j]` of them, from place `start[j]`, padded with copies of its last.

    `postings` lists, for each block of rows from `first_block[j]` on, their tail entries by a hash of the column into
    `buckets`; `places` says which row of the block each entry belongs to.
    """

    panels: Any
    norms: Any
    start: Any
    count: Any
    postings: Sparse
    places: Any
    first_block: Any
    buckets: Any


@dataclass(frozen=True)
class Layout:
    """The choices that compiled code is specialised on. An "int32" `dtype` holds two int16 features in a number."""

    measure: Measure
    dtype: str
    sparse: bool = False
    tail: bool = False
    differences: bool = False
    narrow: bool = False
    """Sparse rows have so few features that a panel twice as wide stays in the nearest cache."""

    @property
    def vectors(self) -> int:
        """A panel's width in registers."""
        return 8 if self.narrow else 4 if self.sparse or REGISTERS == 32 else 2

    @property
    def panel(self) -> int:
        return self.vectors * lanes(self.dtype)

    @property
    def block(self) -> tuple[int, int]:
        """How many rows and columns are measured at a time. Postings want many columns for each look-up."""
        return (12, 2048) if self.tail else (48, 128)

    def add_term(self, total: Value, x: Value, z: Value) -> Value:
        if self.dtype == "int32":
            return total + pair_products(z, x)
        term = self.measure.difference if self.differences and self.measure.difference else self.measure.overlap
        summed: Value = total + term(elementary, z.like(x), z)
        return summed


def pack_panels(layout: Layout, rows: Rows, spans: Any, packed: Packed, first_job: Value, last_job: Value) -> None:
    """Transpose rows into panels, which for sparse rows must be all zeros to begin with."""
    head, width = rows.head, layout.panel
    for job in loop(first_job, last_job):
        for place in loop(packed.start[job], packed.start[job + 1]):
            row = spans.rows[spans.start[job] + minimum(place - packed.start[job], packed.count[job] - 1)]
            packed.norms[place] = rows.norms[row]
            lane = packed.panels + (place & -width) * rows.width + (place & (width - 1))
            first = head.starts[row]
            for at in loop(first, head.starts[row + 1]):
                lane[(head.columns[at].astype(np.int64) if layout.sparse else at - first) * width] = head.values[at]


def pack_postings(layout: Layout, rows: Rows, spans: Any, packed: Packed, jobs: Value) -> None:
    """Sort each block's tail entries into buckets, by counting. The bucket starts must be all zeros to begin with."""
    tail, postings, length = rows.tail, packed.postings, layout.block[1]
    total = Cell(constant(0))
    for job in loop(0, jobs):
        for edge in loop(0, packed.count[job], length):
            starts = postings.starts + (packed.first_block[job] + edge // length) * (packed.buckets + 1)
            for counting in (True, False):
                for place in loop(0, minimum(packed.count[job] - edge, length)):
                    row = spans.rows[spans.start[job] + edge + place]
                    for at in loop(tail.starts[row], tail.starts[row + 1]):
                        bucket = tail.columns[at].astype(np.int64) & (packed.buckets - 1)
                        starts[bucket] = to = starts[bucket] + (1 if counting else -1)
                        if not counting:
                            postings.values[to], postings.columns[to] = tail.values[at], tail.columns[at]
                            packed.places[to] = place.astype(np.int32)
                if counting:
                    for bucket in loop(0, packed.buckets + 1):
                        starts[bucket] = total.value = total.value + starts[bucket]


def sum_panels(
    layout: Layout, rows: Rows, chosen: Pointer, height: Value, panels: Pointer, width: Value, out: Pointer
) -> None:
    """Sum the head features of the `chosen` rows against `width` packed ones, a register tile at a time."""
    head, step, stride = rows.head, lanes(layout.dtype), layout.block[1]
    # Sparse rows share no columns to load together. Only a plain multiply-add needs no spare register.
    plain = layout.dtype != "int32" and not layout.differences
    together = 1 if layout.sparse else 6 if plain else 4
    for edge in loop(0, width, layout.panel):
        panel = panels + edge * rows.width
        for top in loop(0, height, together):
            firsts = [head.starts[chosen[top + i]] for i in range(together)]
            totals = [[Cell(constant(0, layout.dtype, step)) for _ in range(layout.vectors)] for _ in firsts]
            for k in loop(0, head.starts[chosen[top] + 1] - firsts[0]):
                feature = head.columns[firsts[0] + k].astype(np.int64) if layout.sparse else k
                zs = [panel.vector(feature * layout.panel + v * step) for v in range(layout.vectors)]
                for first, row_totals in zip(firsts, totals, strict=True):
                    x = (head.values + first)[k]
                    for total, z in zip(row_totals, zs, strict=True):
                        total.value = layout.add_term(total.value, x, z)
            for i, row_totals in enumerate(totals):
                for v, total in enumerate(row_totals):
                    out[(top + i) * stride + edge + v * step] = total.value


def add_postings(
    layout: Layout, rows: Rows, chosen: Pointer, height: Value, packed: Packed, block: Value, out: Pointer
) -> None:
    """Add the tail features that the `chosen` rows share with one packed block."""
    tail, postings = rows.tail, packed.postings
    starts = postings.starts + block * (packed.buckets + 1)
    for i in loop(0, height):
        totals = out + i * layout.block[1]
        for at in loop(tail.starts[chosen[i]], tail.starts[chosen[i] + 1]):
            column, x = tail.columns[at], tail.values[at]
            bucket = column.astype(np.int64) & (packed.buckets - 1)
            for entry in loop(starts[bucket], starts[bucket + 1]):
                z = where(postings.columns[entry].equals(column), postings.values[entry], 0.0)
                totals[packed.places[entry]] = layout.add_term(totals[packed.places[entry]], x, z)
