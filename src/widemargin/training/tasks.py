"""Batches of two-class, regression or one-class tasks over the rows of one data set, and their fits."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from widemargin.kernels.base import Spans, running_total
from widemargin.machine.arrays import Array
from widemargin.solvers.certificate import Certificate
from widemargin.solvers.dual.problem import STATUSES


class Tasks(NamedTuple):
    """Task `b` has entries `offsets[b]` to `offsets[b + 1]`. An entry is a row, a target (±1 for a class), a weight."""

    rows: Array
    offsets: Array
    y: Array
    weight: Array

    @classmethod
    def single(cls, y: Array, weights: Array) -> Tasks:
        rows = np.flatnonzero(weights)
        return cls(rows, np.array([0, len(rows)]), y[rows], weights[rows])

    @classmethod
    def pairs(cls, codes: Array, weights: Array) -> Tasks:
        """One task for each pair of classes i < j, with the rows of i first and positive. A code of −1 is left out."""
        counts = np.bincount(codes + 1)
        bounds, order = counts.cumsum(), np.argsort(codes.astype(np.min_scalar_type(-len(counts))), kind="stable")
        sides = class_pairs(len(counts) - 1).T.reshape(-1)
        spans = Spans(order, bounds[sides], bounds[sides + 1])
        rows, sizes = order[spans.positions()], spans.sizes
        signs = np.repeat(1.0 - 2.0 * (np.arange(len(sides)) & 1), sizes)
        return cls(rows, running_total(sizes)[::2].copy(), signs, weights[rows])

    @classmethod
    def joined(cls, batches: list[Tasks]) -> Tasks:
        rows, y, weight = (np.concatenate([batch[field] for batch in batches]) for field in (0, 2, 3))
        return cls(rows, running_total(np.concatenate([batch.sizes for batch in batches])), y, weight)

    @property
    def sizes(self) -> Array:
        sizes: Array = self.offsets[1:] - self.offsets[:-1]
        return sizes

    def total(self, values: Array) -> Array:
        """Sum a value of each entry over each task."""
        return np.add.reduceat(values, self.offsets[:-1])

    def spread(self, values: Array) -> Array:
        """Repeat a value of each task for each of its entries."""
        return np.repeat(values, self.sizes, axis=0)

    def where(self, keep: Array) -> Tasks:
        kept = np.flatnonzero(keep)
        return Tasks(self.rows[kept], kept.searchsorted(self.offsets), self.y[kept], self.weight[kept])

    def between(self, first: int, last: int) -> Tasks:
        entries = slice(self.offsets[first], self.offsets[last])
        offsets = self.offsets[first : last + 1] - self.offsets[first]
        return Tasks(self.rows[entries], offsets, self.y[entries], self.weight[entries])


def class_pairs(classes: int) -> Array:
    """The classes i and j of the pairs (0, 1), (0, 2), …, (1, 2), …, as two rows."""
    numbers = np.arange(classes)
    return np.array(np.nonzero(numbers[:, None] < numbers))


class Fits(NamedTuple):
    """The decision function of a task is Σ coef · K + bias.

    `coef` and `f`, the decision values less the bias, line up with the entries; `f` is right to float32 away from the
    margin. The rest has one number for each task.
    """

    coef: Array
    f: Array
    bias: Array
    violation: Array
    dual: Array
    gap: Array
    free: Array
    steps: Array
    status: Array

    @classmethod
    def joined(cls, batches: list[Fits]) -> Fits:
        return batches[0] if len(batches) == 1 else cls(*map(np.concatenate, zip(*batches, strict=True)))

    def certificates(self, definite: bool) -> tuple[Certificate, ...]:
        columns = (column.tolist() for column in (self.status, self.violation, self.dual, self.gap, self.steps))
        return tuple(
            Certificate(
                STATUSES[status], violation, dual + gap if definite else None, dual, gap if definite else None, n
            )
            for status, violation, dual, gap, n in zip(*columns, strict=True)
        )
