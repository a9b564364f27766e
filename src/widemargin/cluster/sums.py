"""The sums that a linear model's Newton solver asks for, added up over the workers.

Each part has a loss of its own, over its rows. A step makes a new loss from the last, so Dask rebuilds those of a lost
worker by taking the same steps again.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from widemargin.cluster.chunks import bytes_in
from widemargin.cluster.parts import Parts
from widemargin.machine.arrays import Array, Matrix
from widemargin.machine.interrupts import uninterrupted
from widemargin.solvers.linear.costs import Shape
from widemargin.solvers.linear.design import Design
from widemargin.solvers.linear.layout import laid_out
from widemargin.solvers.linear.sums import Along, Measure, Sums
from widemargin.training.linear import RemoteDesign

Call: TypeAlias = tuple[Any, ...]
"""A method's name and its arguments."""

PART_VALUES = 2**24  # the parts follow from the data alone, and so does the order of summation
FEWEST_PARTS = 2
EXCHANGE = 2e8  # nanoseconds of one core's work that the cluster could do while it waits for an exchange


class ClusterShape(Shape):
    """Makes the solver prefer one exchange of a Gram matrix to many of vectors."""

    def product_cost(self, curved: int) -> float:
        return super().product_cost(curved) + EXCHANGE

    def row_factor_cost(self, curved: int) -> float:
        return np.inf


class ClusterDesign(RemoteDesign):
    def __init__(self, parts: Parts, bias: float) -> None:
        parts.regroup(max(FEWEST_PARTS, parts.size // PART_VALUES))
        self.parts, self.bias, self.n_rows, self.size = parts, float(bias), parts.shape[0], parts.shape[1] + 1
        self.shape = ClusterShape(self.n_rows, self.size, parts.size / self.n_rows + 1, parts.is_sparse)
        self.pieces = [(0, self.n_rows)]
        self.matrices = parts.keep(parts.map(laid_out, parts.futures))
        self.row_squares = np.concatenate(parts.gather(row_squares, self.matrices, parts.for_each(self.bias)))

    def loss(self, kind: Callable[..., Sums], *arguments: Any) -> Sums:
        return ClusterSums(self, kind, arguments)


def row_squares(matrix: Matrix, bias: float) -> Array:
    return Design(matrix, bias).row_squares


@dataclass(frozen=True)
class Step:
    """A part's loss, without its rows, and its answers to the calls that brought it here."""

    loss: Any
    answers: list[Any]

    def __sizeof__(self) -> int:
        return bytes_in(vars(self.loss))


def first_step(matrix: Matrix, bias: float, kind: Callable[..., Any], *arguments: Any) -> Step:
    loss = kind(Design(matrix, bias), *arguments)
    loss.design = None
    return Step(loss, [loss.width, loss.true_width, loss.shape.classes])


def next_step(matrix: Matrix, bias: float, last: Step, calls: list[Call], changes: bool = True) -> Step:
    loss = copy.deepcopy(last.loss) if changes else copy.copy(last.loss)
    loss.design = Design(matrix, bias)
    found = [getattr(loss, name)(*arguments) for name, *arguments in calls]
    loss.design = None
    return Step(loss, found)


def answers(step: Step) -> list[Any]:
    return step.answers


def look(matrix: Matrix, bias: float, last: Step, calls: list[Call]) -> list[Any]:
    return next_step(matrix, bias, last, calls, changes=False).answers


class ClusterSums:
    """Implements `Sums`. A call without an answer waits, and travels with the next that has one."""

    def __init__(self, design: ClusterDesign, kind: Callable[..., Sums], arguments: tuple[Any, ...]) -> None:
        parts = self.parts = design.parts
        self.rows = (design.matrices, parts.for_each(design.bias))
        shares = (parts.split(each) if isinstance(each, np.ndarray) else parts.for_each(each) for each in arguments)
        self.steps = parts.keep(parts.map(first_step, *self.rows, parts.for_each(kind), *shares))
        self.width, self.true_width, classes = parts.gather(answers, self.steps[:1])[0]
        self.shape: Shape = ClusterShape(*design.shape._replace(classes=classes))
        self.waiting: list[Call] = []

    def ask(self, *calls: Call, changes: bool = True) -> list[Any]:
        """The sum of the parts' answers to each call."""
        parts, sent = self.parts, [*self.waiting, *calls]
        if changes or self.waiting:
            with uninterrupted():
                self.steps[:], self.waiting = parts.map(next_step, *self.rows, self.steps, parts.for_each(sent)), []
            found = parts.gather(answers, self.steps)
        else:
            found = parts.gather(look, *self.rows, self.steps, parts.for_each(sent))
        return [sum(np.asarray(each[place]) for each in found) for place in range(-len(calls), 0)]

    def place(self, w: Array) -> None:
        self.waiting.append(("place", w.copy()))

    def aim(self, direction: Array) -> None:
        self.waiting.append(("aim", direction.copy()))

    def soften(self, width: float, recentre: bool) -> None:
        self.width = width
        self.waiting.append(("soften", width, recentre))

    def advance(self, step: float) -> int:
        """The measure and the pull are nearly always wanted next, so they come back in the same exchange."""
        curved, self.measured, self.pulled = self.ask(("advance", step), ("measure",), ("pull",))
        return int(curved)

    def along(self, step: float) -> Along:
        return Along(*self.ask(("along", step), changes=False)[0].tolist())

    def measure(self, shrink: float = 1.0, stretch: float = 1.0) -> Measure:
        sums = self.measured if shrink == stretch == 1 else self.ask(("measure", shrink, stretch), changes=False)[0]
        return Measure(*sums.tolist())

    def pull(self) -> Array:
        return np.array(self.pulled)

    def gram(self, columns: Array | None = None, stride: int = 1) -> Array:
        return np.asarray(self.ask(("gram", columns, stride))[0])

    def gram_diagonal(self) -> Array:
        return np.asarray(self.ask(("gram_diagonal",), changes=False)[0])

    def gram_times(self, v: Array) -> Array:
        return np.asarray(self.ask(("gram_times", v), changes=False)[0])

    def inverse_by_rows(self) -> None:
        return None

    def curved_columns(self, columns: Array) -> None:
        return None
