"""The one interface through which solvers see a kernel.

Every operation takes a batch of jobs, so that hundreds of small problems cost one call into compiled code.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from widemargin.machine.arrays import Array, aligned_empty
from widemargin.machine.vectors import VECTOR_BYTES


class Spans(NamedTuple):
    """A set of rows for each job: job `j` has `rows[start[j]:stop[j]]`."""

    rows: Array
    start: Array
    stop: Array

    @classmethod
    def between(cls, rows: Array, offsets: Array) -> Spans:
        return cls(rows, offsets[:-1], offsets[1:])

    @classmethod
    def selected(cls, keep: Array, rows: Array, offsets: Array) -> Spans:
        """Those of the rows between `offsets` for which `keep` is true."""
        kept = np.flatnonzero(keep)
        return cls.between(rows[kept], kept.searchsorted(offsets))

    @property
    def sizes(self) -> Array:
        sizes: Array = self.stop - self.start
        return sizes

    def jobs(self, which: Array | slice) -> Spans:
        return Spans(self.rows, self.start[which], self.stop[which])

    def in_pieces(self, most: int) -> tuple[Spans, Array]:
        """The jobs cut into pieces of at most so many rows, and the number of each job's first piece."""
        counts = -(-self.sizes // most)
        first = running_total(counts)
        start = (self.start - most * first[:-1]).repeat(counts) + most * np.arange(first[-1])
        return Spans(self.rows, start, np.minimum(start + most, self.stop.repeat(counts))), first

    def positions(self) -> Array:
        """The places in `rows` of all the jobs' rows, one job after another."""
        sizes = self.sizes
        positions: Array = (self.stop - sizes.cumsum()).repeat(sizes)
        positions += np.arange(len(positions))
        return positions


class Tiles(NamedTuple):
    """A matrix for each job: row `i` of job `j` begins at `values[start[j] + i * stride[j]]`."""

    values: Array
    start: Array
    stride: Array

    @classmethod
    def empty(cls, heights: Array, widths: Array, dtype: np.dtype[Any]) -> Tiles:
        stride = padded(widths, dtype)
        offsets = running_total(heights * stride)
        return cls(aligned_empty(offsets[-1], dtype), offsets[:-1], stride)

    def matrix(self, job: int, height: int) -> Array:
        """One job's tile, with its padding."""
        return self.values[self.start[job] :][: height * self.stride[job]].reshape(height, self.stride[job])


def running_total(sizes: Array) -> Array:
    """Where each of some consecutive pieces begins, and where the last one ends."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.add.accumulate(sizes, dtype=np.int64, out=offsets[1:])
    return offsets


def padded(widths: Any, dtype: np.dtype[Any]) -> Any:
    """A tile's rows are whole pairs of vectors, with finite numbers in the padding."""
    unit = 2 * VECTOR_BYTES // dtype.itemsize
    return (widths + (unit - 1)) & -unit


class Kernel(ABC):
    """The symmetric matrix K of a set of rows, which is never formed whole."""

    dtype: np.dtype[Any] = np.dtype(np.float64)
    cycles: float
    """Roughly what one value costs."""
    definite: bool | None
    """Whether K is positive semidefinite; None if only its values can tell."""
    scale: Array
    """|K[i, j]| ≤ scale[i] · scale[j]."""
    error: Array
    """A product's entry for row i is right to within error[i] · Σ|weights|."""
    has_cheap_products = False
    """Whether a product needs no kernel values, so that many small blocks cost less than a few large ones."""
    reentrant = True
    """Whether several threads may take products at once."""

    @abstractmethod
    def pack(self, columns: Spans) -> Any:
        """Prepare sets of rows to be the columns of many tiles."""

    @abstractmethod
    def fill(self, rows: Spans, packed: Any, tiles: Tiles) -> None:
        """Write K[rows, packed] for each job."""

    def cross_tiles(self, rows: Spans, columns: Spans) -> Tiles:
        """K[rows, columns] for each job."""
        tiles = Tiles.empty(rows.sizes, columns.sizes, self.dtype)
        self.fill(rows, self.pack(columns), tiles)
        return tiles

    def tiles(self, blocks: Spans) -> Tiles:
        return self.cross_tiles(blocks, blocks)

    @abstractmethod
    def add_products(self, targets: Spans, sources: Spans, weights: Array, out: Array) -> None:
        """out[targets] += K[targets, sources] @ weights[sources] for each job, in float64.

        `weights` lines up with `sources.rows`, and `out` with `targets.rows`.
        """


class Kernels(NamedTuple):
    """One kernel in two precisions. Float32 finds the solution, where it is of use, and float64 decides."""

    exact: Kernel
    rough: Kernel | None = None
