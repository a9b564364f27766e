"""Kernels whose values are read from memory: a matrix that was given, and a cache that fills as it is used."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from widemargin.kernels.base import Kernel, Spans, Tiles, padded, running_total
from widemargin.machine.arrays import Array, aligned_empty, read_only
from widemargin.machine.compiler import helper, jit
from widemargin.machine.threads import parallel_map, parallel_ranges

RUN = 2048  # targets summed at a time
STRIP = 128
GROUP = 4  # sources summed at a time


class Store(NamedTuple):
    """The columns are cut into segments, and K[i, j] is `values[slots[segment[j], i] + position[j]]`.

    A slot of −1 is not stored.
    """

    values: Array
    slots: Array
    segment: Array
    position: Array


class Columns(NamedTuple):
    """Where each job's columns lie in a stored row: those before `boundary` in one segment, the rest in another."""

    spans: Spans
    positions: Array
    boundary: Array


class StoredKernel(Kernel):
    store: Store

    def pack(self, columns: Spans) -> Columns:
        segments = self.store.segment[columns.rows]
        changes = np.append(np.flatnonzero(segments[1:] != segments[:-1]) + 1, len(segments))
        boundary = np.minimum(changes[changes[:-1].searchsorted(columns.start, side="right")], columns.stop)
        return Columns(columns, self.store.position[columns.rows].astype(np.uint32), boundary)

    def fill(self, rows: Spans, packed: Columns, tiles: Tiles) -> None:
        values = int(rows.sizes @ packed.spans.sizes)
        parallel_ranges(lambda *piece: gather(self.store, rows, packed, tiles, *piece), values, 1.5)

    def add_products(self, targets: Spans, sources: Spans, weights: Array, out: Array) -> None:
        weights = weights.astype(self.dtype, copy=False)

        def add(*piece: int) -> None:
            add_stored(self.store, targets, sources, weights, out, np.empty(2 * RUN), np.empty(RUN, np.uint32), *piece)

        parallel_ranges(add, int(targets.sizes @ sources.sizes), self.dtype.itemsize / 6)


class MatrixKernel(StoredKernel):
    """A Gram matrix in memory, which may have padding columns. `like` is the kernel that computed it, if one did."""

    cycles = 4.0  # to gather a value from memory

    def __init__(self, matrix: Array, like: Kernel | None = None) -> None:
        rows = np.arange(len(matrix))
        self.dtype = matrix.dtype
        self.store = Store(read_only(matrix.reshape(-1)), (rows * matrix.shape[1])[None], np.zeros_like(rows), rows)
        if like:
            self.definite, self.scale, self.error = like.definite, like.scale, like.error
        else:
            self.definite = None
            self.scale, self.error = bounds_from_diagonal(matrix.diagonal())


def gram_matrix(kernel: Kernel) -> Array:
    """All of K, with padding columns. Each strip of columns is computed from the diagonal down, and mirrored."""
    size = len(kernel.scale)
    rows, stride = np.arange(size), padded(size, kernel.dtype)
    values, strip = aligned_empty(size * stride, kernel.dtype), STRIP if size > 8 * STRIP else STRIP // 4
    matrix = values.reshape(size, stride)

    def fill_strip(left: int) -> None:
        right, start = min(left + strip, size), np.array([left])
        packed = kernel.pack(Spans(rows, start, np.array([right])))
        kernel.fill(
            Spans(rows, start, np.array([size])), packed, Tiles(values, start * (stride + 1), np.array([stride]))
        )
        for top in range(right, size, STRIP):
            matrix[left:right, top : min(top + STRIP, size)] = matrix[top : top + STRIP, left:right].T

    matrix[:, size:] = 0
    parallel_map(fill_strip, range(0, size, strip))
    return matrix


def bounds_from_diagonal(diagonal: Array) -> tuple[Array, Array]:
    """`scale` and `error` for float64 values that are taken as they are given."""
    scale = np.sqrt(np.abs(diagonal))
    return scale, 4 * np.finfo(np.float64).eps * scale * scale.max()


class CachedKernel(StoredKernel):
    """Keeps the rows of a costly kernel that products have used, and starts afresh when `capacity` bytes are full.

    A row is kept class by class, so that the pairs of a class share its own block. The rows of a job must come from
    one class, or from one and then another. Results do not depend on the capacity, which must hold `GROUP` rows.
    """

    reentrant = False

    def __init__(self, kernel: Kernel, classes: Array, capacity: int) -> None:
        self.kernel, self.dtype, self.cycles = kernel, kernel.dtype, kernel.cycles
        self.definite, self.scale, self.error = kernel.definite, kernel.scale, kernel.error
        sizes, order = np.bincount(classes), np.argsort(classes, kind="stable")
        self.strides = padded(sizes, self.dtype)
        self.packed = kernel.pack(Spans.between(order, running_total(sizes)))
        position = np.empty_like(order)
        position[order] = np.arange(len(order)) - running_total(sizes)[classes[order]]
        size = min(capacity // self.dtype.itemsize, len(classes) * int(self.strides.sum()))
        self.values, self.used = aligned_empty(size, self.dtype), 0
        self.store = Store(read_only(self.values), np.full((len(sizes), len(classes)), -1), classes, position)

    def clear(self) -> None:
        self.store.slots[:], self.used = -1, 0

    def slots_needed(self, columns: Spans, rows: Spans) -> Array:
        """For each of `rows`, the numbers of the slots for the first and the last class of its job's columns."""
        ends = self.store.segment[columns.rows[[columns.start, columns.stop - 1]]] * len(self.scale)
        slots: Array = np.repeat(ends, rows.sizes, axis=1) + rows.rows[rows.positions()]
        return slots

    def fill(self, rows: Spans, packed: Columns, tiles: Tiles) -> None:
        gather_rows = super().fill
        for part in self.fetched(packed.spans, rows):
            gather_rows(part, packed, tiles._replace(start=tiles.start + (part.start - rows.start) * tiles.stride))

    def add_products(self, targets: Spans, sources: Spans, weights: Array, out: Array) -> None:
        jobs = np.flatnonzero(targets.sizes)
        for part in self.fetched(targets.jobs(jobs), sources.jobs(jobs)):
            super().add_products(targets.jobs(jobs), part, weights, out)

    def fetched(self, columns: Spans, rows: Spans) -> Iterator[Spans]:
        """Yield `rows` in parts, each while it is in the cache. Parts are cut so that no sum changes its order."""
        if self.fetch(self.slots_needed(columns, rows)):
            yield rows
            return
        busy = np.flatnonzero(rows.sizes)
        if len(busy) > 1:
            middle = np.where(np.arange(len(rows.start)) < busy[len(busy) // 2], rows.stop, rows.start)
        else:
            middle = np.minimum(rows.start + max(1, rows.sizes.max() // (2 * GROUP)) * GROUP, rows.stop)
        yield from self.fetched(columns, rows._replace(stop=middle))
        yield from self.fetched(columns, rows._replace(start=middle))

    def fetch(self, needed: Array) -> bool:
        """Fill these slots, if they fit."""
        slots, height = self.store.slots.reshape(-1), len(self.scale)
        missing = np.unique(needed[slots[needed] < 0])
        if not len(missing):
            return True
        segments, rows = np.divmod(missing, height)
        places = self.used + running_total(self.strides[segments])
        if places[-1] > len(self.values):
            if self.used == 0:
                return False
            self.clear()
            return self.fetch(needed)
        offsets = segments.searchsorted(np.arange(len(self.strides) + 1))
        self.kernel.fill(Spans.between(rows, offsets), self.packed, Tiles(self.values, places[offsets], self.strides))
        slots[missing], self.used = places[:-1], int(places[-1])
        return True


@helper
def rows_in_piece(spans: Spans, job: int, width: int, start: int, stop: int) -> tuple[int, int]:
    """The places of a job's rows, of `width` values each, whose first value falls in [start, stop)."""
    first, size, width = spans.start[job], spans.stop[job] - spans.start[job], max(width, 1)
    return first + min(max(start + width - 1, 0) // width, size), first + min(max(stop + width - 1, 0) // width, size)


@jit(allocates=False)
def gather(store: Store, rows: Spans, columns: Columns, tiles: Tiles, start: int, stop: int) -> None:
    before = 0
    for job in range(len(rows.start)):
        left, right = columns.spans.start[job], columns.spans.stop[job]
        first, last = rows_in_piece(rows, job, right - left, start - before, stop - before)
        before += (rows.stop[job] - rows.start[job]) * (right - left)
        for at in range(first, last):
            out = tiles.values[tiles.start[job] + (at - rows.start[job]) * tiles.stride[job] :]
            for begin, end in ((left, columns.boundary[job]), (columns.boundary[job], right)):
                segment = store.segment[columns.spans.rows[min(begin, right - 1)]]
                row, positions, part = (
                    store.values[store.slots[segment, rows.rows[at]] :],
                    columns.positions[begin:end],
                    out[begin - left :],
                )
                for j in range(len(positions)):
                    part[j] = row[positions[j]]
            for j in range(right - left, tiles.stride[job]):
                out[j] = 0


@jit(allocates=False)
def add_stored(
    store: Store,
    targets: Spans,
    sources: Spans,
    weights: Array,
    out: Array,
    sums: Array,
    positions: Array,
    start: int,
    stop: int,
) -> None:
    before = 0
    for job in range(len(targets.start)):
        count = sources.stop[job] - sources.start[job]
        at, end = rows_in_piece(targets, job, count, start - before, stop - before)
        before += (targets.stop[job] - targets.start[job]) * count
        rows, factors = sources.rows[sources.start[job] : sources.stop[job]], weights[sources.start[job] :]
        while at < end and count:
            segment, length, low, high = store.segment[targets.rows[at]], 0, len(store.position), 0
            while length < min(RUN, end - at) and store.segment[targets.rows[at + length]] == segment:
                positions[length] = position = store.position[targets.rows[at + length]]
                low, high, length = min(low, position), max(high, position + 1), length + 1
            # Close targets are summed with their neighbours, in vectors; the arithmetic is the same either way.
            close = high - low <= min(len(sums), 4 * length)
            for j in range(high - low if close else 0):
                sums[j] = 0
            for j in range(length):
                sums[positions[j] - low if close else j] = out[at + j]
            slots, last = store.slots[segment], count - 1
            for i in range(0, count, GROUP):
                i1, i2, i3 = min(i + 1, last), min(i + 2, last), min(i + 3, last)
                w0, w1, w2, w3 = (
                    factors[i],
                    factors[i1] * (i < last),
                    factors[i2] * (i1 < last),
                    factors[i3] * (i2 < last),
                )
                shift = low if close else 0
                k0, k1 = store.values[slots[rows[i]] + shift :], store.values[slots[rows[i1]] + shift :]
                k2, k3 = store.values[slots[rows[i2]] + shift :], store.values[slots[rows[i3]] + shift :]
                if close:
                    for j in range(high - low):
                        sums[j] += (w0 * k0[j] + w1 * k1[j]) + (w2 * k2[j] + w3 * k3[j])
                else:
                    for j in range(length):
                        p = positions[j]
                        sums[j] += (w0 * k0[p] + w1 * k1[p]) + (w2 * k2[p] + w3 * k3[p])
            for j in range(length):
                out[at + j] = sums[positions[j] - low if close else j]
            at += length
