"""Kernel products over one set of rows, wherever it lies.

Every process stores rows in the same encoding, and sums over the sources in the same order. So a product has the same
bits on any worker and on the driver, however the rows are divided.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from widemargin.cluster.chunks import bytes_in
from widemargin.kernels.base import Spans, running_total
from widemargin.kernels.encoding import Encoded, Encoding
from widemargin.kernels.functions import KernelFunction
from widemargin.kernels.fused import FusedKernel
from widemargin.kernels.table import Table
from widemargin.machine.arrays import Array, Matrix


@dataclass(frozen=True)
class Recipe:
    """All that it takes to make the same fused kernel over other rows."""

    function: KernelFunction
    dtype: str
    encoding: Encoding

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy of the measure would not be recognised, and its code would be compiled again for each task.
        return restored, (self.function, self.dtype, with_measure(self.encoding, None))

    def table(self, rows: Matrix) -> Table:
        return self.encoding.table(rows)

    def kernel(self, rows: Matrix) -> FusedKernel:
        encoded = self.encoding.encode(table := self.table(rows))
        assert encoded is not None
        return FusedKernel(self.function, table, self.dtype, (self.encoding, encoded))


def with_measure(encoding: Encoding, measure: Any) -> Encoding:
    return replace(encoding, layout=replace(encoding.layout, measure=measure))


def restored(function: KernelFunction, dtype: str, encoding: Encoding) -> Recipe:
    return Recipe(function, dtype, with_measure(encoding, function.measure))


@dataclass(frozen=True)
class Stored:
    """A part in a recipe's encoding; None if it is off the lattice."""

    encoded: Encoded | None

    def __sizeof__(self) -> int:
        return bytes_in(self.encoded)


@dataclass(frozen=True)
class Moves:
    """The rows whose multipliers moved, and by how much. Job `j` has those from `offsets[j]`."""

    recipe: Recipe
    rows: Matrix
    offsets: Array
    weights: Array

    def products(self, encoded: Encoded, targets: Spans) -> Array:
        """K[targets, rows] @ weights, in the kernel's own precision. `targets` must be consecutive."""
        kernel, sums = self.recipe.kernel(self.rows), np.zeros(len(targets.rows))
        packed = kernel.pack(Spans.between(np.arange(len(self.weights)), self.offsets))
        output = kernel.weighted(
            self.weights[None], self.offsets[:-1], sums, targets.start, np.ones_like(targets.start)
        )
        kernel.sweep(encoded.rows, targets, packed, output)
        return sums.astype(kernel.dtype, copy=False)


def encode(part: Matrix, recipe: Recipe) -> Stored:
    return Stored(recipe.encoding.encode(recipe.table(part)))


def norms(stored: Stored) -> Array | None:
    return None if stored.encoded is None else stored.encoded.norms


def products(stored: Stored, moves: Moves, masks: Array) -> Array:
    """`masks` has a line for each job, with a bit for each of the part's rows that is set for its targets."""
    assert stored.encoded is not None
    rows = [np.flatnonzero(np.unpackbits(mask).view(bool)) for mask in masks]
    targets = Spans.between(np.concatenate(rows), running_total(np.array([len(each) for each in rows])))
    return moves.products(stored.encoded, targets)
