"""All that the Newton solvers ask of the data.

The data term is F(w) = Σᵢ costᵢ · loss(zᵢ) with scores z = Xw. Its multipliers are β = −∂F/∂z. An implementation keeps
each row's score and multiplier, starting from w = 0. Whatever it returns is a sum over rows, so that data in several
places can be served by one implementation in each place, and adding up their answers.

A stiff loss is minimised as a series of softer ones, whose curvature is in inverse proportion to their `width`. For a
smooth loss, that is a path of rising C. A kink is rounded off over the width, around the multipliers of an earlier
point, as in the augmented Lagrangian method. Only `measure` speaks of the true loss.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Protocol

from widemargin.machine.arrays import Array
from widemargin.solvers.linear.costs import Shape
from widemargin.solvers.linear.design import Design


class Along(NamedTuple):
    """The data term at a point of a line, and its derivatives along the line."""

    value: float
    slope: float
    curvature: float


class Measure(NamedTuple):
    """The true data term, and the rows' share of the duality gap: Σ lossᵢ(zᵢ) + lossᵢ*(−βᵢ) + βᵢzᵢ."""

    loss: float
    slack: float
    strain: float
    """What the softer loss charges for the multipliers' distance from their centre: the scale of its problem."""


class Sums(Protocol):
    shape: Shape
    width: float
    """The Hessian is the weighted Gram matrix that the methods below describe, divided by this."""
    true_width: float
    """The width at which the loss is the true one: 0 for a kink."""

    def place(self, w: Array) -> None:
        """Compute the scores afresh, at w. An `advance` must follow."""

    def aim(self, direction: Array) -> None:
        """Choose the line through the present point."""

    def along(self, step: float) -> Along:
        """Look along the line without moving."""

    def advance(self, step: float) -> int:
        """Move along the line. Returns how many rows have curvature there."""

    def measure(self, shrink: float = 1.0, stretch: float = 1.0) -> Measure:
        """At the present multipliers times `shrink` and, for a kink, the present scores times `stretch`."""

    def pull(self) -> Array:
        """Xᵀβ, which is minus the gradient."""

    def soften(self, width: float, recentre: bool) -> None:
        """Change the width, and if asked, centre a kink on the present multipliers. An `advance` must follow."""

    def gram(self, columns: Array | None = None, stride: int = 1) -> Array:
        """A padded upper triangle, not to be written to: on all columns, or on those listed and the bias.

        With a `stride`, it is estimated from one curved row in so many.
        """

    def gram_diagonal(self) -> Array: ...

    def gram_times(self, v: Array) -> Array: ...

    # The last two are short cuts, and no sums: None is always an answer.

    def inverse_by_rows(self) -> Callable[[Array], Array] | None:
        """(I + Hessian)⁻¹, through the curved rows' inner products."""

    def curved_columns(self, columns: Array) -> Design | None:
        """Sparse rows whose inner products are the Hessian, on the listed columns and the bias."""
