"""Each kind of kernel SVM: how it is posed as the one dual problem, and how its model is read from the solution."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from widemargin.machine.arrays import Array
from widemargin.solvers.dual.problem import STATUSES, UNBOUNDED, Duals, Solutions, margin
from widemargin.training.starts import with_sums
from widemargin.training.tasks import Fits, Tasks


class Formulation(ABC):
    @abstractmethod
    def pose(self, tasks: Tasks) -> Duals: ...

    def read(self, tasks: Tasks, solved: Solutions) -> Fits:
        coef = solved.beta.sum(axis=1) if solved.beta.shape[1] > 1 else solved.beta[:, 0]
        return Fits(coef, solved.f, solved.threshold[:, 0], solved.violation, solved.dual, solved.gap, *ending(solved))

    def check(self, fits: Fits) -> None:  # noqa: B027 (most forms always have a solution)
        """Refuse fits that are of no use."""

    def lenient(self) -> Formulation:
        """A form that makes the best of tasks that this one would refuse, for folds that the user did not ask for."""
        return self


def ending(solved: Solutions) -> tuple[Array, Array, Array]:
    return solved.free, solved.steps, solved.status


def bounds(tasks: Tasks, C: float) -> Array:
    return np.minimum(C * tasks.weight, UNBOUNDED)


def signed(tasks: Tasks, target: Array, bound: Array, two_groups: bool = False) -> Duals:
    """One variable for each row, of the sign of its label."""
    limit = (tasks.y * bound)[:, None]
    group = (limit < 0).view(np.uint8) if two_groups else np.zeros(limit.shape, np.uint8)
    lo, hi = np.minimum(limit, 0.0), np.maximum(limit, 0.0)
    return Duals(tasks.rows, tasks.offsets, target[:, None], lo, hi, group, np.zeros(limit.shape), by_margin=two_groups)


def two_sided(tasks: Tasks, epsilon: float, bound: Array, two_groups: bool = False) -> Duals:
    """Two variables for each row: a positive one for lying above the tube, and a negative one for lying below."""
    zero = np.zeros(len(bound))
    target, lo, hi = map(np.column_stack, [(tasks.y - epsilon, tasks.y + epsilon), (zero, -bound), (bound, zero)])
    group = np.tile(np.array([0, two_groups], np.uint8), (len(bound), 1))
    return Duals(tasks.rows, tasks.offsets, target, lo, hi, group, np.zeros(target.shape))


@dataclass(frozen=True)
class SoftMargin(Formulation):
    C: float

    def pose(self, tasks: Tasks) -> Duals:
        return signed(tasks, tasks.y, bounds(tasks, self.C))


class ScaledByMargin(Formulation):
    """Finds the nearest points of the classes' hulls, and scales the result so that the margins lie at ±1."""

    def read(self, tasks: Tasks, solved: Solutions) -> Fits:
        width, mass = margin(solved.threshold), tasks.total(np.abs(solved.beta[:, 0]))
        lost = width <= solved.violation + 1e3 * solved.noise
        finished = (solved.status == STATUSES.index("converged")) | (solved.status == STATUSES.index("precision"))
        solved = replace(solved, status=np.where(lost & finished, STATUSES.index("no_margin"), solved.status))
        width = np.where(lost, np.where(finished, 1.0, solved.violation + 1e-100), width)
        coef, f = (values / tasks.spread(width) for values in (solved.beta[:, 0], solved.f))
        dual, gap = (mass + solved.dual / width) / width, solved.gap / width / width
        return Fits(
            coef, f, solved.threshold.mean(axis=1) / width, solved.violation / width, dual, gap, *ending(solved)
        )


@dataclass(frozen=True)
class HardMargin(ScaledByMargin):
    strict: bool = True

    def pose(self, tasks: Tasks) -> Duals:
        duals = signed(tasks, np.zeros(len(tasks.y)), bounds(tasks, math.inf), two_groups=True)
        return with_sums(duals, np.tile([1.0, -1.0], (len(duals), 1)))

    def check(self, fits: Fits) -> None:
        if self.strict and (fits.status == STATUSES.index("no_margin")).any():
            raise ValueError(
                "C=inf asks for a hard margin, but the classes are not separable with this kernel: they overlap, or "
                "touch to within rounding. Use a finite C."
            )

    def lenient(self) -> Formulation:
        return replace(self, strict=False)


@dataclass(frozen=True)
class NuMargin(ScaledByMargin):
    nu: float
    strict: bool = True

    def pose(self, tasks: Tasks) -> Duals:
        total = tasks.total(tasks.weight)
        smaller = np.minimum(*(tasks.total(tasks.weight * (tasks.y == side)) for side in (1, -1)))
        if self.strict and self.nu > (limit := float((2 * smaller / total).min())) * (1 + 1e-12):
            digits = 10 ** (5 - math.floor(math.log10(limit)))
            raise ValueError(
                f"The specified nu is infeasible: nu={self.nu} is more than twice the share of the smaller class in "
                f"a pair. The largest value that works is {math.floor(limit * digits * (1 + 1e-12)) / digits:.6g}."
            )
        duals = signed(tasks, np.zeros(len(tasks.y)), tasks.weight, two_groups=True)
        return with_sums(duals, np.minimum(self.nu * total / 2, smaller)[:, None] * [1, -1])

    def check(self, fits: Fits) -> None:
        """Where only some pairs of classes have no margin, the others still make a model."""
        if self.strict and (fits.status == STATUSES.index("no_margin")).all():
            raise ValueError(
                f"nu={self.nu} is too small for these rows: the classes overlap so much that no margin is left. "
                "Raise nu, or use a more flexible kernel."
            )

    def lenient(self) -> Formulation:
        return replace(self, strict=False)


@dataclass(frozen=True)
class OneClass(Formulation):
    nu: float

    def pose(self, tasks: Tasks) -> Duals:
        duals = signed(tasks, np.zeros(len(tasks.y)), tasks.weight)
        return with_sums(duals, tasks.total(tasks.weight)[:, None] * [self.nu, 0])

    def read(self, tasks: Tasks, solved: Solutions) -> Fits:
        """The offset lies just under every row that is below its bound, so only bounded rows can be outliers."""
        lowest = np.minimum.reduceat(np.where(solved.beta[:, 0] < tasks.weight, solved.f, np.inf), tasks.offsets[:-1])
        bias = np.where(np.isfinite(lowest), -lowest, solved.threshold[:, 0])
        return super().read(tasks, solved)._replace(bias=bias + solved.leeway)


@dataclass(frozen=True)
class Tube(Formulation):
    C: float
    epsilon: float

    def pose(self, tasks: Tasks) -> Duals:
        return two_sided(tasks, self.epsilon, bounds(tasks, self.C))

    def check(self, fits: Fits) -> None:
        diverged = np.abs(fits.coef).max() > UNBOUNDED**0.5 or (fits.status == STATUSES.index("precision")).any()
        if math.isinf(self.C) and diverged:
            raise ValueError(
                "C=inf asks for every target to lie inside the tube, which is infeasible with this kernel, or beyond "
                "float64. Use a finite C."
            )


@dataclass(frozen=True)
class NuTube(Formulation):
    C: float
    nu: float

    def pose(self, tasks: Tasks) -> Duals:
        bound = bounds(tasks, self.C)
        return with_sums(two_sided(tasks, 0.0, bound, True), tasks.total(bound)[:, None] * [self.nu / 2, -self.nu / 2])

    def read(self, tasks: Tasks, solved: Solutions) -> Fits:
        return super().read(tasks, solved)._replace(bias=solved.threshold.mean(axis=1))
