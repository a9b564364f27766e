"""The built-in kernels. Each is a formula applied to a *measure* of two rows: their dot product, or a distance.

Measures and formulas use only operators and the functions of `xp`, so that the same lines serve NumPy and generated
code. A new kernel is one more entry in `FORMULAS`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from widemargin.machine.arrays import Array

TINY = 1e-30


@dataclass(frozen=True)
class Measure:
    """A sum over features. `overlap(xp, x, z)` is a term that vanishes if x or z does, as sparse rows need.

    A dot product is the sum of its overlaps. A distance is the sum of its `difference` terms, and also
    overlap(x, x) + overlap(z, z) − 2·overlap(x, z), which is faster but loses digits far from the origin.
    """

    name: str
    overlap: Callable[[Any, Any, Any], Any] = field(repr=False)
    difference: Callable[[Any, Any, Any], Any] | None = field(default=None, repr=False)
    shift_invariant: bool = field(default=False, repr=False)


def product(xp: Any, x: Any, z: Any) -> Any:
    return x * z


DOT = Measure("dot", product)
SQUARED = Measure("squared", product, lambda xp, x, z: (x - z) * (x - z), shift_invariant=True)
MANHATTAN = Measure(
    "manhattan", lambda xp, x, z: (abs(x) + abs(z) - abs(x - z)) * 0.5, lambda xp, x, z: abs(x - z), True
)
CHI2 = Measure(
    "chi2",
    lambda xp, x, z: x * z * 2.0 / xp.maximum(x + z, TINY),
    lambda xp, x, z: (x - z) * (x - z) / xp.maximum(x + z, TINY),
)


@dataclass(frozen=True)
class Formula:
    """`value(xp, m, p)` is the kernel at measure m, given parameters p.

    `bounds(p, reach)` bounds the size of the value and of its slope in m, for |m| ≤ reach.
    """

    name: str
    measure: Measure = field(repr=False)
    value: Callable[[Any, Any, Any], Any] = field(repr=False)
    bounds: Callable[[Any, Any], tuple[Any, Any]] = field(repr=False)
    definite: Callable[[Any], bool] = field(default=lambda p: True, repr=False)


def decaying(name: str, distance: Measure) -> Formula:
    return Formula(name, distance, lambda xp, m, p: xp.exp(m * -p.gamma), lambda p, reach: (1.0, p.gamma))


def polynomial_bounds(p: Any, reach: Any) -> tuple[Any, Any]:
    base = p.gamma * reach + abs(p.coef0)
    return base**p.degree, p.degree * p.gamma * base ** max(p.degree - 1, 0)


FORMULAS = {
    formula.name: formula
    for formula in (
        Formula("linear", DOT, lambda xp, m, p: m, lambda p, reach: (reach, 1.0)),
        Formula(
            "poly",
            DOT,
            lambda xp, m, p: xp.power(m * p.gamma + p.coef0, p.degree),
            polynomial_bounds,
            definite=lambda p: p.coef0 >= 0 or p.degree == 0,
        ),
        Formula(
            "sigmoid",
            DOT,
            lambda xp, m, p: xp.tanh(m * p.gamma + p.coef0),
            lambda p, reach: (np.minimum(1.0, p.gamma * reach + abs(p.coef0)), p.gamma),
            definite=lambda p: False,
        ),
        decaying("rbf", SQUARED),
        decaying("laplacian", MANHATTAN),
        decaying("chi2", CHI2),
    )
}


class KernelFunction(NamedTuple):
    """A built-in kernel with its parameters."""

    name: str
    gamma: float = 0.0
    coef0: float = 0.0
    degree: int = 3

    @property
    def formula(self) -> Formula:
        return FORMULAS[self.name]

    @property
    def measure(self) -> Measure:
        return self.formula.measure

    def scale(self, norms: Array) -> Array:
        """For rows with these overlaps with themselves, s such that |K(x, z)| ≤ s(x)·s(z), up to a small factor."""
        scale: Array = np.sqrt(self.formula.bounds(self, norms)[0] + np.zeros(len(norms)))
        return scale

    def rounding(self, norms: Array, largest: float, terms: float, cancels: bool) -> Array:
        """The error of a value in rounding units, between rows with these `norms` and any up to `largest`.

        The measure has `terms` rounded terms, whose errors grow as their square root. `cancels` says that a distance
        carries the rounding of its rows' norms. A far row's error stays its own, since its values are zero elsewhere.
        """
        own = 8 + self.degree  # the formula, and the sum of a product
        if self.measure.difference is None:
            reach = np.sqrt(norms) * np.sqrt(largest)
            size, slope = self.formula.bounds(self, reach)
            units: Array = own * size + (1 + np.sqrt(terms)) * slope * reach
        else:
            units = own + (1 + np.sqrt(terms)) * (1 + 3 * cancels * self.gamma * norms)
        return units
