"""The distances or dot products of all pairs of rows, kept so that each further γ costs one pass over memory."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from widemargin.kernels.base import Kernel, Kernels, padded, running_total
from widemargin.kernels.built_in import FLOAT32_RANGE
from widemargin.kernels.functions import FORMULAS, Formula, KernelFunction
from widemargin.kernels.fused import FusedKernel
from widemargin.kernels.stored import MatrixKernel, Store, gram_matrix
from widemargin.kernels.sweep import Parameters
from widemargin.kernels.table import Table
from widemargin.machine import elementary
from widemargin.machine.arrays import Array, aligned_empty, read_only
from widemargin.machine.compiler import jit
from widemargin.machine.staging import Pointer, loop, routine, when
from widemargin.machine.threads import parallel_ranges
from widemargin.machine.vectors import Value, lanes, where

NEGLIGIBLE = 1e-24  # as float32, and times a multiplier, anything smaller would be subnormal and slow
ROUNDINGS = 10  # of a value's own, once its weight, their product and a sum of four are rounded too


class Unshaped(KernelFunction):
    """A kernel's measure, without its formula."""

    @property
    def formula(self) -> Formula:
        return replace(FORMULAS["linear"], name="unshaped", measure=super().formula.measure)


class Measures:
    """Serves kernels that have the measure of `steepest`, and no larger γ.

    Rows are stored class by class, so that the values of a pair of classes lie together. The rows of a tile must come
    from one of the `classes`, or from one and then another.
    """

    def __init__(self, steepest: KernelFunction, table: Table, classes: Array) -> None:
        order = np.argsort(classes, kind="stable")
        self.classes, self.place = classes, np.argsort(order)
        self.kernel = FusedKernel(Unshaped(*steepest), Table.of(table.matrix[order], table.columns is not None))
        self.values = gram_matrix(self.kernel)
        self.spare: dict[str, Array] = {}

    @staticmethod
    def bytes_needed(rows: int, kernels: int) -> int:
        return rows * int(padded(rows, np.dtype(np.float32))) * (12 if kernels == 1 else 20)

    def kernels(self, function: KernelFunction, with_rough: bool, is_last: bool) -> Kernels:
        """These take the memory of the kernels served before them, and the last takes that of the measures."""
        like = FusedKernel(function, self.kernel.table, stored=(self.kernel.encoding, self.kernel.encoded))
        with_rough &= 1 / FLOAT32_RANGE < like.scale.max() ** 2 < FLOAT32_RANGE
        exact = self.values.reshape(-1) if is_last else self.buffer("float64")
        rough = self.buffer("float32") if with_rough else np.empty(0, np.float32)
        shape, parameters = routine(apply_formula, function.formula), Parameters.of(function, 1.0)
        height, width = self.values.shape
        parallel_ranges(
            lambda top, bottom: shape(self.values, parameters, exact, rough, rough.size, top * width, bottom * width),
            height,
            4 * width,
        )
        return Kernels(ResidentKernel(exact, self, like), ResidentKernel(rough, self, like) if with_rough else None)

    def buffer(self, dtype: str) -> Array:
        """The last row has padding of its own, since a float32 row is swept in wider pieces."""
        if dtype not in self.spare:
            self.spare[dtype] = aligned_empty(self.values.size + padded(1, np.dtype(dtype)), dtype)
            self.spare[dtype][self.values.size :] = 0
        return self.spare[dtype]


class ResidentKernel(MatrixKernel):
    """A Gram matrix whose rows can be swept where they lie, a pair of vectors at a time.

    `rounding` is what `error` is for a product that is summed in float64.
    """

    def __init__(self, values: Array, measures: Measures, like: Kernel) -> None:
        place, classes = measures.place, measures.classes
        slots = np.tile(place * measures.values.shape[1], (classes.max() + 1, 1))
        self.writable = Store(values, slots, classes, place)
        self.store, self.dtype = self.writable._replace(values=read_only(values)), values.dtype
        self.definite, self.scale = like.definite, like.scale[place]
        self.rounding = self.error = like.error[place]
        if self.dtype == np.float32:
            below_largest = np.nextafter((self.scale * self.scale.max()).astype(np.float32), np.float32(0))
            self.rounding = self.error + np.spacing(below_largest) / 2
            self.error = ROUNDINGS * self.rounding

    def class_sums(self, rows: Array, weights: Array, classes: int) -> Array:
        """(rows, classes, len(weights)): products over each class's own columns, with each row of `weights`.

        Each row of the matrix is read once, from end to end, however many pairs of classes there are.
        """
        ordered, sums = np.empty(weights.shape, self.dtype), np.empty((len(rows), classes, len(weights)))
        ordered[:, self.store.position] = weights
        edges, begins = running_total(np.bincount(self.store.segment)), self.store.slots[0, rows]
        parallel_ranges(
            lambda *part: sum_by_class(self.store.values, begins, edges, ordered, sums, *part),
            len(rows),
            weights.size / 8,
        )
        return sums


@jit(reorder=True, allocates=False)
def sum_by_class(
    values: Array, begins: Array, edges: Array, weights: Array, sums: Array, start: int, stop: int
) -> None:
    last = len(weights) - 1
    for i in range(start, stop):
        for c in range(sums.shape[1]):
            left, right = edges[c], edges[c + 1]
            row = values[begins[i] + left : begins[i] + right]
            for m0 in range(0, len(weights), 3):  # three at a time share the loads of the row
                m1, m2 = min(m0 + 1, last), min(m0 + 2, last)
                w0, w1, w2 = weights[m0, left:right], weights[m1, left:right], weights[m2, left:right]
                s0 = s1 = s2 = values.dtype.type(0)
                for j in range(len(row)):
                    s0, s1, s2 = s0 + row[j] * w0[j], s1 + row[j] * w1[j], s2 + row[j] * w2[j]
                sums[i, c, m0], sums[i, c, m1], sums[i, c, m2] = s0, s1, s2


def apply_formula(
    formula: Formula,
    measures: Pointer,
    parameters: Any,
    exact: Pointer,
    rough: Pointer,
    rough_size: Value,
    start: Value,
    stop: Value,
) -> None:
    step = 2 * lanes(exact.dtype)
    for at in loop(start, stop, step):
        exact[at] = values = formula.value(elementary, measures.vector(at, step), parameters)
        with when(rough_size > 0):
            rough[at] = where(abs(values) > NEGLIGIBLE, values, 0.0).astype(rough.dtype)
