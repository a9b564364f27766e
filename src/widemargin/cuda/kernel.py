"""A built-in kernel on a GPU. The `rows` of a `Spans` may be on either side; `start` and `stop` stay on the host."""

from __future__ import annotations

import copy
import functools
from typing import NamedTuple

import cupy
import numpy as np

from widemargin.cuda import ON_THE_CPU, runtime, tracing
from widemargin.cuda.runtime import DeviceArray, Program, blocks_for, jobs, struct
from widemargin.kernels.base import Kernels, Spans, Tiles, running_total
from widemargin.kernels.built_in import BuiltInKernel
from widemargin.kernels.encoding import FAR
from widemargin.kernels.functions import Formula, KernelFunction, product
from widemargin.kernels.table import Table, sample_step
from widemargin.machine.arrays import Array

THREADS, DEPTH = 256, 8  # as `kernel.cu` is laid out
WORTH_STORING = 48  # features, from which reading a value back is faster than computing it
BYTES_AN_ENTRY = 20  # as it arrives, and encoded in both precisions


@functools.cache
def program(formula: Formula, dtype: str, by_norms: bool = False, stored: bool = False) -> Program:
    return Program("kernel", dtype, tracing.macros(formula, by_norms) | {"STORED": int(stored)})


def upload(table: Table) -> DeviceArray:
    """A table's rows as a dense float64 matrix on the GPU."""
    if (needed := len(table) * table.width * BYTES_AN_ENTRY) > (spare := runtime.spare_bytes()):
        raise MemoryError(
            f"On the GPU rows are dense, so {len(table)} of {table.width} features need {needed / 2**30:.1f} GiB, "
            f"and {spare / 2**30:.1f} GiB are free. {ON_THE_CPU}"
        )
    values = cupy.asarray(table.values)
    if table.columns is None:
        return values.reshape(len(table), table.width)
    dense = cupy.zeros((len(table), table.width))
    owners = cupy.asarray(table.starts[1:]).searchsorted(cupy.arange(len(values)), "right")
    dense[owners, cupy.asarray(table.columns)] = values
    return dense


class Rows(NamedTuple):
    """Rows as the program reads them. Of a stored matrix, `places` says where each row and its column lie."""

    values: DeviceArray
    norms: DeviceArray
    places: DeviceArray | int
    features: int

    @property
    def struct(self) -> Array:
        return struct(self.values, self.norms, self.places, self.values.shape[1], self.features)


class CudaKernel(BuiltInKernel):
    reentrant = False

    def __init__(self, function: KernelFunction, X: DeviceArray, dtype: str = "float64") -> None:
        self.function, self.dtype, self.features = function, np.dtype(dtype), X.shape[1]
        centred = function.measure.shift_invariant and dtype == "float32"
        self.centre = X[:: sample_step(len(X))].mean(axis=0) if centred else cupy.zeros(self.features)
        self.rows, norms = self.encode(X)
        super().__init__(function, dtype, norms)
        self.by_norms = centred and function.measure.overlap is product and function.gamma * self.largest_norm < FAR
        self.program = program(function.formula, dtype, self.by_norms)
        self.parameters = (float(function.gamma), float(function.coef0), int(function.degree))
        self.side = 512 // self.dtype.itemsize  # of a thread block's tile
        self.cycles = (self.features + 8) / 10_000

    def encode(self, X: DeviceArray) -> tuple[Rows, Array]:
        """Rows in this kernel's form, and on the host their overlaps with themselves."""
        stride = -(-self.features // DEPTH) * DEPTH
        values, norms = cupy.empty((len(X), stride), self.dtype), cupy.empty(len(X))
        arguments = (X, len(X), self.features, self.centre, values, stride, norms)
        encoder = program(self.function.formula, self.dtype.name, False)
        encoder.launch("encode_rows", -(-len(X) * 32 // THREADS), THREADS, *arguments)
        return Rows(values, norms.astype(self.dtype, copy=False), 0, self.features), norms.get()

    def error_for(self, norms: Array) -> Array:
        units = self.function.rounding(norms, self.largest_norm, self.features, self.dtype == np.float32)
        error: Array = units * (np.finfo(self.dtype).eps / 2)
        return error

    def stored(self, classes: Array) -> CudaKernel:
        """The same values to the last bit, computed once. Each class lies together, so that its values are read so."""
        order = cupy.asarray(np.argsort(classes, kind="stable"))
        stride = padded(len(order))
        matrix = Tiles(runtime.unpooled_empty(len(order) * stride, self.dtype), np.array([0]), np.array([stride]))
        everything = Spans.between(order, np.array([0, len(order)]))
        self.fill(everything, everything, matrix)
        places = cupy.empty_like(order)
        places[order] = cupy.arange(len(order))
        kernel = copy.copy(self)
        kernel.rows = self.rows._replace(values=matrix.matrix(0, len(order)), places=places)
        kernel.program = program(self.function.formula, self.dtype.name, self.by_norms, stored=True)
        return kernel

    def pack(self, columns: Spans) -> Spans:
        return columns

    def cross_tiles(self, rows: Spans, columns: Spans) -> Tiles:
        stride = padded(columns.sizes)
        offsets = running_total(rows.sizes * stride)
        tiles = Tiles(cupy.empty(offsets[-1], self.dtype), offsets[:-1], stride)
        self.fill(rows, columns, tiles)
        return tiles

    def fill(self, rows: Spans, packed: Spans, tiles: Tiles) -> None:
        heights, widths = rows.sizes, packed.sizes
        first = running_total((-heights // self.side) * (-widths // self.side))
        table = jobs(first[:-1], rows.start, heights, packed.start, widths, tiles.start, tiles.stride)
        sides = (self.rows.struct, indices(rows.rows), indices(packed.rows), int(rows is packed))
        self.program.launch("fill", first[-1], THREADS, table, len(table), *sides, tiles.values, *self.parameters)

    def add_products(self, targets: Spans, sources: Spans, weights: Array, out: Array) -> None:
        sums = cupy.asarray(out)
        self.sweep(self.rows, targets, sources, cupy.asarray(weights)[None], sums, targets.start, 1)
        if isinstance(out, np.ndarray):
            out[:] = sums.get()

    def sweep(
        self,
        rows: Rows,
        targets: Spans,
        sources: Spans,
        weights: DeviceArray,
        out: DeviceArray,
        start: Array,
        step: int,
    ) -> None:
        """Add the products of a job's target t, which is one of `rows`, with row c of `weights` to
        `out[start[job] + t · step + c]`."""
        first = blocks_for(targets.sizes * (sources.sizes > 0), self.side)
        table = jobs(first[:-1], targets.start, targets.sizes, sources.start, sources.sizes, start)
        sides = (rows.struct, indices(targets.rows), self.rows.struct, indices(sources.rows))
        arguments = (table, len(table), *sides, weights, *weights.shape, out, step, *self.parameters)
        self.program.launch("add_products", first[-1], THREADS, *arguments)


def indices(rows: Array | DeviceArray) -> DeviceArray:
    return cupy.asarray(rows, np.int64, order="C")


def padded(size: Array | int) -> DeviceArray:
    """A tile's rows are whole vectors."""
    return (size + 7) & -8


def rough_kernel(function: KernelFunction, X: DeviceArray) -> CudaKernel | None:
    kernel = CudaKernel(function, X, "float32")
    return kernel if kernel.is_of_use() else None


def kernels_of(function: KernelFunction, table: Table, classes: Array, rough: bool, room: int | None) -> Kernels:
    """The quickest is stored whole where that pays, if it fits in `room` bytes or a quarter of what is free."""
    X = upload(table)
    exact = CudaKernel(function, X)
    quickest = (rough_kernel(function, X) if rough else None) or exact
    free = cupy.cuda.runtime.memGetInfo()[0]
    room = free // 4 if room is None else min(room, free // 2)
    if table.width >= WORTH_STORING and padded(len(table)) ** 2 * quickest.dtype.itemsize <= room:
        quickest = quickest.stored(classes)
    return Kernels(quickest) if quickest.dtype == np.float64 else Kernels(exact, quickest)
