"""Rough times, in nanoseconds, by which methods are chosen. They follow from the shape alone, never from a clock."""

from __future__ import annotations

import math
from typing import NamedTuple

from widemargin.solvers.linear.algebra import LARGEST_MATRIX, padded

CALL = 4_000  # a few lines of Python around compiled code


class Shape(NamedTuple):
    """The data's size. `size` and `row_entries` count the bias; each row scores against `classes` such vectors."""

    n_rows: int
    size: int
    row_entries: float
    is_sparse: bool
    classes: int = 1

    def pass_cost(self, rows: int | None = None) -> float:
        """One product with so many rows; by default, with all."""
        row = 4 + self.row_entries * (0.7 if self.is_sparse else 0.3)
        return (self.n_rows if rows is None else rows) * row * self.classes

    def gram_cost(self, rows: int, size: int) -> float:
        dense = padded(size) ** 2 / 40
        return self.pass_cost(rows) + rows * (min(dense, self.row_entries**2 / 2) if self.is_sparse else dense)

    def product_cost(self, curved: int) -> float:
        """One step of conjugate gradients, when so many rows have curvature."""
        return 3 * CALL + 1.5 * self.pass_cost(curved) + 4 * self.size * self.classes

    def feature_factor_cost(self, curved: int) -> float:
        """Building and factoring the Hessian."""
        blocks = self.classes * (self.classes - 1) * (3 * CALL + 4 * self.size**2)
        return blocks + self.classes * self.gram_cost(curved, self.size) + cholesky_cost(self.size * self.classes)

    @property
    def is_small(self) -> bool:
        """Whether a Newton step costs little more than the Python around it."""
        return self.feature_factor_cost(self.n_rows) < 30 * CALL

    def row_factor_cost(self, curved: int) -> float:
        """Building and factoring the inner products of the curved rows."""
        if self.classes > 1:
            return math.inf
        products = curved**2 * self.row_entries / (16 if self.is_sparse else 40)
        return 20 * CALL + products + 8 * self.pass_cost(curved) + cholesky_cost(curved)


def cholesky_cost(size: int) -> float:
    return size**3 / 110 + size**2 if size <= LARGEST_MATRIX else math.inf
