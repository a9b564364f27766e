"""A built-in kernel on dense or sparse rows, computed afresh whenever a value is needed."""

from __future__ import annotations

from functools import partial

import numpy as np

from widemargin.kernels.base import Spans, Tiles, running_total
from widemargin.kernels.built_in import BuiltInKernel
from widemargin.kernels.encoding import Encoded, Encoding, choose, in_float32
from widemargin.kernels.functions import KernelFunction
from widemargin.kernels.layouts import PLACE_BITS, Packed, Rows, Sparse, pack_panels, pack_postings
from widemargin.kernels.sweep import Output, Parameters, sweep
from widemargin.kernels.table import Table
from widemargin.machine.arrays import Array, aligned_empty
from widemargin.machine.staging import routine
from widemargin.machine.threads import parallel_ranges

MOST_BUCKETS = 2**16
NO_INDICES, NO_SUMS = np.empty(0, np.int64), np.empty(0)
NO_PLACES = np.empty(0, np.int32)
WEIGHT_PADDING = 16


class FusedKernel(BuiltInKernel):
    def __init__(
        self,
        function: KernelFunction,
        table: Table,
        dtype: str = "float64",
        stored: tuple[Encoding, Encoded] | None = None,
    ) -> None:
        self.table = table
        self.encoding, self.encoded = stored or choose(table, function, dtype)
        self.layout, self.rows = self.encoding.layout, self.encoded.rows
        super().__init__(function, dtype, self.encoded.norms)
        self.parameters = Parameters.of(function, self.encoding.step**2)
        self.compiled_sweep = routine(sweep, self.layout, function.formula, dtype)
        self.no_values = np.empty(0, dtype)
        # The same on every processor, so that choices made by cost are too.
        head, tail = (len(part.values) / len(table) for part in self.rows[:2])
        words = self.rows.head.values.itemsize / 4
        self.cycles = self.dtype.itemsize**2 / 20 + head * words / (9 if self.layout.sparse else 15)
        self.cycles += tail / 10 * self.layout.tail

    def error_for(self, norms: Array) -> Array:
        whole = self.layout.dtype == "int32"
        exactly_stored = self.dtype == np.float64 or self.encoding.tolerance < 1e-10
        cancels = not (exactly_stored and whole) and not (self.dtype == np.float64 and self.layout.differences)
        units = self.function.rounding(norms, self.largest_norm, 1 if whole else self.table.row_length, cancels)
        error: Array = units * (np.finfo(self.dtype).eps / 2)
        return error

    def in_float32(self) -> FusedKernel | None:
        return rough_kernel(self.function, self.table, in_float32(self.encoding, self.encoded))

    def pack(self, columns: Spans) -> Packed:
        layout, rows, count = self.layout, self.rows, columns.sizes
        start = running_total((count + (layout.panel - 1)) & -layout.panel)
        panels, norms = aligned_empty(start[-1] * rows.width, layout.dtype), np.empty(start[-1], layout.dtype)
        packed = Packed(panels, norms, start, count, Sparse(norms, NO_PLACES, NO_INDICES), NO_INDICES, 0)
        pack, panel_size = routine(pack_panels, layout), layout.panel * rows.width

        def pack_piece(first: int, last: int) -> None:
            if layout.sparse:
                panels[first * panel_size : last * panel_size] = 0
            pack(rows, columns, packed, len(count), first * layout.panel, last * layout.panel)

        parallel_ranges(pack_piece, len(norms) // layout.panel, 2 * panel_size)
        return self.with_postings(packed, columns) if layout.tail else packed

    def with_postings(self, packed: Packed, columns: Spans) -> Packed:
        blocks, first_block = columns.in_pieces(self.layout.block[1])
        chosen, starts, count = blocks.rows[blocks.positions()], self.rows.tail.starts, len(blocks.start)
        ends = running_total(starts[chosen + 1] - starts[chosen])[running_total(blocks.sizes)]
        size, width = int(ends[-1]), self.table.width
        bits = max(min(MOST_BUCKETS - 1, width, size // max(count, 1)), width >> 31 - PLACE_BITS).bit_length()
        table = np.zeros((count, 2**bits + 1), np.int64)
        table[:, 0] = ends[:-1]
        postings = Sparse(np.empty(size, self.layout.dtype), np.empty(size, np.int32), table.reshape(-1))
        packed = packed._replace(postings=postings, first_block=first_block, bits=bits)
        parallel_ranges(partial(routine(pack_postings), self.rows, blocks, packed), count, 20 * size / max(count, 1))
        return packed

    def fill(self, rows: Spans, packed: Packed, tiles: Tiles) -> None:
        output = Output(tiles.values, NO_SUMS, tiles.start, tiles.stride, self.no_values, NO_INDICES, 0, 0)
        self.sweep(self.rows, rows, packed, output)

    def add_products(self, targets: Spans, sources: Spans, weights: Array, out: Array) -> None:
        output = self.weighted(weights[None], sources.start, out, targets.start, np.ones_like(targets.start))
        self.sweep(self.rows, targets, self.pack(sources), output)

    def weighted(self, weights: Array, first_weight: Array, sums: Array, start: Array, stride: Array) -> Output:
        """An output that adds the products with each row of `weights` to `sums`."""
        stored = np.empty(weights.size + WEIGHT_PADDING, self.dtype)
        stored[: weights.size] = weights.reshape(-1)
        return Output(self.no_values, sums, start, stride, stored, first_weight, *weights.shape)

    def sweep(self, rows: Rows, spans: Spans, packed: Packed, output: Output) -> None:
        """Run `spans` of some rows in this kernel's encoding past packed rows of its own."""
        jobs, values = len(packed.count), int(spans.sizes @ packed.count)
        # Each piece of a product reads all of its job's panels, however few rows it has.
        grain = 1 + self.layout.block[0] * len(packed.norms) // max(jobs, 1) if output.columns else 1
        parallel_ranges(
            lambda *piece: self.compiled_sweep(rows, spans, packed, self.parameters, output, jobs, *piece),
            values,
            self.cycles + output.columns / 10,
            grain,
        )


def rough_kernel(
    function: KernelFunction, table: Table, stored: tuple[Encoding, Encoded] | None = None
) -> FusedKernel | None:
    """The kernel at twice the speed, unless float32 lacks the range or the digits to be of use."""
    with np.errstate(over="ignore", invalid="ignore"):
        kernel = FusedKernel(function, table, "float32", stored)
    return kernel if kernel.is_of_use() else None
