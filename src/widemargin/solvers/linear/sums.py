"""All that the Newton solvers ask of the data.

The data term is F(w) = Σᵢ costᵢ · loss(zᵢ) with scores z = Xw. Its multipliers are β = −∂F/∂z. An implementation keeps
each row's score and multiplier, starting from w = 0. Whatever it returns is a sum over rows, so that data in several
places can be served by one implementation in each place, and adding up their answers.

A loss with a kink is minimised as a series of smooth ones (an augmented Lagrangian): the kink is rounded off over
`width`, around the multipliers of the previous round. Only `measure` speaks of the true loss.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Protocol

from widemargin.machine.arrays import Array
from widemargin.solvers.linear.costs import Shape


class Along(NamedTuple):
    """The data term at a point of a line, and its derivatives along the line."""

    value: float
    slope: float
    curvature: float


class Measure(NamedTuple):
    """The true data term, and the rows' share of the duality gap: Σ lossᵢ(zᵢ) + lossᵢ*(−βᵢ) + βᵢzᵢ."""

    loss: float
    slack: float


class Sums(Protocol):
    shape: Shape
    width: float
    """The Hessian is the weighted Gram matrix that the methods below describe, divided by this."""
    is_smooth: bool

    def aim(self, direction: Array) -> None:
        """Choose the line through the present point."""

    def along(self, step: float) -> Along:
        """Look along the line without moving."""

    def advance(self, step: float) -> int:
        """Move along the line. Returns how many rows have curvature there."""

    def measure(self, shrink: float = 1.0) -> Measure:
        """At the present scores, and the present multipliers times `shrink`."""

    def pull(self) -> Array:
        """Xᵀβ, which is minus the gradient."""

    def recentre(self, width: float) -> None:
        """Round the kink off anew, around the present multipliers. It takes effect at the next `advance`."""

    def gram(self, columns: Array | None = None) -> Array:
        """A padded upper triangle, not to be written to: on all columns, or on those listed and the bias."""

    def gram_diagonal(self) -> Array: ...

    def gram_times(self, v: Array) -> Array: ...

    def inverse_by_rows(self) -> Callable[[Array], Array] | None:
        """(I + Hessian)⁻¹ through the curved rows' inner products. This alone is no sum: None is always an answer."""
