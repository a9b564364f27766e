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
from widemargin.machine.staging import Cell, Pointer, loop, when
from widemargin.machine.vectors import REGISTERS, Value, constant, lanes, maximum, minimum, pair_products, where

PLACE_BITS = 11
DEPTH = 1024  # dense features summed at a time, so that very wide rows stay in the cache
AHEAD = 4  # look-ups between asking for postings and reading them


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

    `postings` lists, for each block of rows from `first_block[j]` on, their tail entries in buckets, by the low `bits`
    of the column. In place of its column, an entry has the `tag` of that column plus its row's place in the block.
    """

    panels: Any
    norms: Any
    start: Any
    count: Any
    postings: Sparse
    first_block: Any
    bits: Any

    def bucket(self, column: Value) -> Value:
        low: Value = column.astype(np.int64) & (constant(1) << self.bits) - 1
        return low

    def tag(self, column: Value) -> Value:
        high: Value = column.astype(np.int64) >> self.bits << PLACE_BITS
        return high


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
        return (24, 1 << PLACE_BITS) if self.tail else (48, 128)

    def add_term(self, total: Value, x: Value, z: Value) -> Value:
        if self.dtype == "int32":
            return total + pair_products(z, x)
        term = self.measure.difference if self.differences and self.measure.difference else self.measure.overlap
        summed: Value = total + term(elementary, z.like(x), z)
        return summed


def pack_panels(layout: Layout, rows: Rows, spans: Any, packed: Packed, jobs: Value, start: Value, stop: Value) -> None:
    """Transpose rows into the places [start, stop), which for sparse rows must be all zeros to begin with."""
    head, width = rows.head, layout.panel
    together = 1 if layout.sparse else min(width, 8)
    for job in loop(0, jobs):
        for place in loop(maximum(packed.start[job], start), minimum(packed.start[job + 1], stop), together):
            ranks = [minimum(place + i - packed.start[job], packed.count[job] - 1) for i in range(together)]
            chosen = [spans.rows[spans.start[job] + rank] for rank in ranks]
            lane = packed.panels + (place & -width) * rows.width + (place & (width - 1))
            firsts = [head.starts[row] for row in chosen]
            for k in loop(0, head.starts[chosen[0] + 1] - firsts[0]):
                feature = head.columns[firsts[0] + k].astype(np.int64) if layout.sparse else k
                for i, first in enumerate(firsts):
                    lane[feature * width + i] = head.values[first + k]
            for i, row in enumerate(chosen):
                packed.norms[place + i] = rows.norms[row]


def pack_postings(rows: Rows, blocks: Any, packed: Packed, first_block: Value, last_block: Value) -> None:
    """Sort tail entries into buckets, by counting. A block's starts must be zeros, after where its postings begin."""
    tail, postings, length = rows.tail, packed.postings, (constant(1) << packed.bits) + 1
    for block in loop(first_block, last_block):
        starts = postings.starts + block * length
        for counting in (True, False):
            for place in loop(0, blocks.stop[block] - blocks.start[block]):
                row = blocks.rows[blocks.start[block] + place]
                for at in loop(tail.starts[row], tail.starts[row + 1]):
                    bucket = packed.bucket(column := tail.columns[at])
                    starts[bucket] = to = starts[bucket] + (1 if counting else -1)
                    if not counting:
                        postings.values[to] = tail.values[at]
                        postings.columns[to] = (packed.tag(column) + place).astype(np.int32)
            if counting:
                total = Cell(constant(0))
                for bucket in loop(0, length):
                    starts[bucket] = total.value = total.value + starts[bucket]


def sum_panels(
    layout: Layout, rows: Rows, chosen: Pointer, height: Value, panels: Pointer, width: Value, out: Pointer
) -> None:
    """Sum the head features of the `chosen` rows against `width` packed ones, a register tile at a time."""
    head, step, stride = rows.head, lanes(layout.dtype), layout.block[1]
    # Sparse rows share no columns to load together. Only a plain multiply-add needs no spare register.
    plain = layout.dtype != "int32" and not layout.differences
    together = 1 if layout.sparse else 6 if plain else 4
    depth = 2**31 if layout.sparse else DEPTH
    for done in loop(0, maximum(rows.width, 1), depth):
        for edge in loop(0, width, layout.panel):
            panel = panels + edge * rows.width
            for top in loop(0, height, together):
                firsts = [head.starts[chosen[top + i]] for i in range(together)]
                totals = [[Cell(constant(0, layout.dtype, step)) for _ in range(layout.vectors)] for _ in firsts]
                cells = [(t, i * stride + v * step) for i, row in enumerate(totals) for v, t in enumerate(row)]
                corner = out + top * stride + edge
                with when(done > 0):
                    for total, at in cells:
                        total.value = corner.vector(at)
                for k in loop(done, minimum(head.starts[chosen[top] + 1] - firsts[0], done + depth)):
                    feature = head.columns[firsts[0] + k].astype(np.int64) if layout.sparse else k
                    zs = [panel.vector(feature * layout.panel + v * step) for v in range(layout.vectors)]
                    for first, row_totals in zip(firsts, totals, strict=True):
                        x = (head.values + first)[k]
                        for total, z in zip(row_totals, zs, strict=True):
                            total.value = layout.add_term(total.value, x, z)
                for total, at in cells:
                    corner[at] = total.value


def add_postings(
    layout: Layout, rows: Rows, chosen: Pointer, height: Value, packed: Packed, block: Value, out: Pointer
) -> None:
    """Add the tail features that the `chosen` rows share with one packed block. `out` has a spare number at its end."""
    tail, postings, (most_rows, length) = rows.tail, packed.postings, layout.block
    starts = postings.starts + block * ((constant(1) << packed.bits) + 1)
    for i in loop(0, height):
        totals, spare, end = out + i * length, (most_rows - i) * length, tail.starts[chosen[i] + 1]
        for at in loop(tail.starts[chosen[i]], end):
            soon, later = (packed.bucket(tail.columns[minimum(at + n, end - 1)]) for n in (AHEAD, 2 * AHEAD))
            starts.prefetch(later)
            for array in (postings.values, postings.columns):
                array.prefetch(starts[soon])
            x, bucket, tag = tail.values[at], packed.bucket(tail.columns[at]), packed.tag(tail.columns[at])
            for entry in loop(starts[bucket], starts[bucket + 1]):
                place = postings.columns[entry].astype(np.int64) - tag
                place = where((place >> PLACE_BITS).equals(0), place, spare)  # or it is of another column
                totals[place] = layout.add_term(totals[place], x, postings.values[entry])
