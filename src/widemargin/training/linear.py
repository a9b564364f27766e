"""The linear models of LIBLINEAR. Each minimises, over rows x that end with the constant feature `bias`,

    penalty(w) + C · Σᵢ weightᵢ · loss(w·xᵢ, yᵢ)

except the one-class model, which minimises ½‖w‖² − ρ · nu · Σᵢ weightᵢ + Σᵢ weightᵢ · max(0, ρ − w·xᵢ).
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from widemargin.machine.arrays import Array, Matrix
from widemargin.machine.threads import parallel_map, thread_count
from widemargin.solvers.certificate import Certificate
from widemargin.solvers.control import Control
from widemargin.solvers.linear import lasso, newton, strategy
from widemargin.solvers.linear.algebra import inner
from widemargin.solvers.linear.descent import BandDescent
from widemargin.solvers.linear.design import Design
from widemargin.solvers.linear.layout import laid_out
from widemargin.solvers.linear.losses import LogisticLoss
from widemargin.solvers.linear.multiclass import CrammerSinger
from widemargin.solvers.linear.sums import Sums
from widemargin.solvers.linear.watch import Solution, Watch
from widemargin.training.remote import RemoteRows

Loss: TypeAlias = Literal[
    "hinge",
    "squared_hinge",
    "logistic",
    "crammer_singer",
    "epsilon_insensitive",
    "squared_epsilon_insensitive",
    "one_class",
]
Penalty: TypeAlias = Literal["l1", "l2"]
PENALISED = {"l2": get_args(Loss), "l1": ("squared_hinge", "logistic")}

LIBLINEAR_TYPES: dict[int, tuple[Loss, Penalty]] = {
    0: ("logistic", "l2"),
    1: ("squared_hinge", "l2"),
    2: ("squared_hinge", "l2"),
    3: ("hinge", "l2"),
    4: ("crammer_singer", "l2"),
    5: ("squared_hinge", "l1"),
    6: ("logistic", "l1"),
    7: ("logistic", "l2"),
    11: ("squared_epsilon_insensitive", "l2"),
    12: ("squared_epsilon_insensitive", "l2"),
    13: ("epsilon_insensitive", "l2"),
    21: ("one_class", "l2"),
}
"""The loss and penalty of each `-s`."""

THREADED_NANOSECONDS = 100_000  # with shorter passes, threads would only wait for the interpreter
CONVERTED_ENTRIES = 2**18  # a prediction turns so much into float64 at a time
WARM_WIDTH = 0.1  # near the optimum, a kink needs less rounding off


@dataclass(frozen=True)
class Objective:
    """What to minimise. A `bias` of 0 means no intercept; a `free_bias` is left out of the penalty."""

    loss: Loss
    penalty: Penalty = "l2"
    C: float = 1.0
    epsilon: float = 0.0
    nu: float = 0.5
    bias: float = 1.0
    free_bias: bool = False

    def __post_init__(self) -> None:
        if self.loss not in PENALISED.get(self.penalty, ()):
            raise ValueError(f"The {self.loss} loss cannot be combined with the {self.penalty} penalty.")
        if self.free_bias and (self.bias <= 0 or self.loss == "crammer_singer"):
            raise ValueError("An unpenalised bias needs a positive bias feature, and a loss other than crammer_singer.")
        if not (0 < self.C < np.inf and 0 <= self.epsilon < np.inf and 0 < self.nu <= 1 and 0 <= self.bias < np.inf):
            raise ValueError(f"These must be finite, with C > 0, epsilon ≥ 0, 0 < nu ≤ 1 and bias ≥ 0: {self}")

    @property
    def is_regression(self) -> bool:
        return self.loss.endswith("epsilon_insensitive")

    @property
    def is_classification(self) -> bool:
        return not self.is_regression and self.loss != "one_class"

    @property
    def bias_feature(self) -> float:
        return 1.0 if self.loss == "one_class" else self.bias

    def problems(self, classes: int) -> int:
        """How many certificates a fit returns."""
        return classes if self.is_classification and classes > 2 and self.loss != "crammer_singer" else 1


@dataclass(frozen=True)
class LinearModel:
    """Scores are X·coefᵀ + intercept: one for each class, or a single one.

    With two classes the single score is positive for the second. The one-class model's intercept is −ρ.
    """

    coef: Matrix
    intercept: Array
    certificates: tuple[Certificate, ...] = ()

    def decision_function(self, X: Matrix) -> Array:
        """Rows by scores, in float64."""
        if X.shape[1] != self.coef.shape[1]:
            raise ValueError(f"The model has {self.coef.shape[1]} features, but the data has {X.shape[1]}.")
        if isinstance(X, np.ndarray) and X.dtype != np.float64 and len(X) > 1 and X.size > CONVERTED_ENTRIES:
            blocks = np.array_split(X, min(len(X), 2 * X.size // CONVERTED_ENTRIES))
            return np.concatenate([self.decision_function(block) for block in blocks])
        products = X @ self.coef.T
        scores: Array = (products if isinstance(products, np.ndarray) else products.toarray()) + self.intercept
        return scores


class RemoteDesign(Design, ABC):
    """Rows in other processes. It has a design's shape and `row_squares`; its products are taken through a loss."""

    @abstractmethod
    def loss(self, kind: Callable[..., Sums], *arguments: Any) -> Sums:
        """`kind(design, *arguments)` over all the rows. Each argument that is an array has an entry for each."""


def loss_over(design: Design, kind: Callable[..., Sums], *arguments: Any) -> Sums:
    return design.loss(kind, *arguments) if isinstance(design, RemoteDesign) else kind(design, *arguments)


def train_linear(
    X: Matrix,
    y: Array | None,
    objective: Objective,
    control: Control,
    *,
    sample_weight: Array | None = None,
    class_weight: Array | None = None,
    start: LinearModel | None = None,
) -> LinearModel:
    """Fit a model; `control.tol` bounds each problem's duality gap as a fraction of its objective.

    X is an array or CSR matrix, in float32 or float64.
    y holds a regression's targets, or class numbers from 0; the one-class model ignores it. `class_weight` has an entry
    for each class, present in y or not; one class against the rest applies it to that class alone. `start` is an
    earlier model of the same shape.
    """
    bias = objective.bias_feature
    design = X.design(bias) if isinstance(X, RemoteRows) else Design(laid_out(X), bias)
    if not math.isfinite(design.row_squares.max(initial=0.0)):
        found = "NaN" if np.isnan(design.row_squares).any() else "infinity or a value too large to square in float64"
        raise ValueError(f"Input X contains {found}.")
    weight = np.ones(design.n_rows) if sample_weight is None else np.asarray(sample_weight, np.float64)
    starts = None
    if start is not None:
        starts = np.column_stack([start.coef, start.intercept / design.bias if design.bias else 0 * start.intercept])
    if y is None or objective.loss == "one_class":
        solutions = [solve_one_class(design, objective, weight, control, starts)]
    elif objective.is_regression:
        solutions = [solve_single(design, objective, np.asarray(y, np.float64), objective.C * weight, control, starts)]
    else:
        class_weight = np.ones(max(int(y.max()) + 1, 2)) if class_weight is None else class_weight
        solutions = solve_classes(design, objective, y, objective.C * weight, class_weight, control, starts)
    weights = np.concatenate([solution.weights for solution in solutions]).reshape(-1, design.size)
    certificates = tuple(solution.certificate for solution in solutions)
    return LinearModel(weights[:, :-1].copy("F"), weights[:, -1] * design.bias, certificates)


def solve_classes(
    design: Design,
    objective: Objective,
    labels: Array,
    cost: Array,
    class_weight: Array,
    control: Control,
    starts: Array | None,
) -> list[Solution]:
    classes = len(class_weight)
    if classes == 2:
        return [solve_single(design, objective, 2.0 * labels - 1, cost * class_weight[labels], control, starts)]
    if objective.loss == "crammer_singer":
        loss = loss_over(design, CrammerSinger, cost * class_weight[labels], labels, classes, first_width(1.0, starts))
        return [solve(loss, objective, Watch(control), starts)]

    def one_against_rest(k: int) -> Solution:
        is_own, start = labels == k, None if starts is None else starts[k]
        own_cost = cost if class_weight[k] == 1 else np.where(is_own, cost * class_weight[k], cost)
        return solve_single(design, objective, 2.0 * is_own - 1, own_cost, control, start)

    # Threads take a class each, unless more of them can be kept busy by the rows. The answer is the same either way.
    if design.shape.pass_cost() > THREADED_NANOSECONDS and min(thread_count(), len(design.pieces)) <= classes:
        return parallel_map(one_against_rest, range(classes))
    return [one_against_rest(k) for k in range(classes)]


def first_width(distance: float, start: Array | None) -> float:
    """Over what width to round off a kink, when rows start at about this distance from it."""
    return (2.0 if start is None else WARM_WIDTH) * (distance or 1.0)


def single_loss(design: Design, objective: Objective, targets: Array, cost: Array, width: float) -> Sums:
    """The data term of a problem with one score. `targets` are a regression's, or the signs ±1."""
    if objective.loss == "logistic":
        return loss_over(design, LogisticLoss, cost, targets)
    if objective.is_regression:
        lower, upper = targets - objective.epsilon, targets + objective.epsilon
    else:
        lower, upper = np.where(targets > 0, 1.0, -np.inf), np.where(targets > 0, np.inf, -1.0)
    return loss_over(design, BandDescent, cost, lower, upper, objective.loss.startswith("squared"), width)


def solve_single(
    design: Design, objective: Objective, targets: Array, cost: Array, control: Control, start: Array | None
) -> Solution:
    distance = inner(cost, np.abs(targets)) / float(cost.sum() or 1.0) if objective.is_regression else 1.0
    # With two classes, Crammer and Singer's weights are ∓w/2, and their objective is half the hinge's with twice the C.
    scale = 2.0 if objective.loss == "crammer_singer" else 1.0
    loss = single_loss(design, objective, targets, scale * cost, first_width(distance, start))
    # A free bias can fit constant targets at no cost. Weights that change no score's first ten digits count as zero.
    floor = (1e-10 * distance) ** 2 / float(design.row_squares.max()) if objective.free_bias else 0.0
    return solve(loss, objective, Watch(control, floor, 1 / scale), start)


def solve_one_class(
    design: Design, objective: Objective, weight: Array, control: Control, start: Array | None
) -> Solution:
    total = objective.nu * float(weight.sum())
    scale = objective.nu * float(design.gram_diagonal(weight)[:-1].sum()) or 1.0  # of the scores, at most
    lower, upper = np.zeros(design.n_rows), np.full(design.n_rows, np.inf)
    loss = loss_over(design, BandDescent, weight, lower, upper, False, first_width(scale / 10, start))
    # The objective is −½‖w‖², which is zero for data that surrounds the origin.
    watch = Watch(control, floor=1e-6 * total * scale)
    newton.minimise(loss, watch, move_to(loss, start), free_bias=True, reward=-total)
    return watch.solution()


def move_to(loss: Sums, start: Array | None) -> Array:
    if start is None:
        return np.zeros(loss.shape.size * loss.shape.classes)
    loss.aim(w := start.ravel())
    loss.advance(1.0)
    return w


def solve(loss: Sums, objective: Objective, watch: Watch, start: Array | None) -> Solution:
    w = move_to(loss, start)
    if objective.penalty == "l1":
        lasso.minimise(loss, watch, w, objective.free_bias)
    elif isinstance(loss, BandDescent | CrammerSinger) and not objective.free_bias:
        strategy.minimise(loss, watch, w, is_warm=start is not None)
    else:
        newton.minimise(loss, watch, w, objective.free_bias)
    return watch.solution()
