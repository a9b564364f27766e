"""What the options of `liblinear-train` ask for, and the rows that it is given."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from widemargin.cli.originals.arguments import Arguments, require
from widemargin.cli.originals.classes import Classes, draw_folds
from widemargin.cli.originals.liblinear_predict import predict
from widemargin.cli.originals.scores import Score
from widemargin.formats.liblinear_model import MOST_CLASSES, MOST_WEIGHTS, LiblinearModel
from widemargin.formats.libsvm_data import Rows, read_data
from widemargin.machine.arrays import Array, Matrix
from widemargin.solvers.control import Control
from widemargin.training.linear import LIBLINEAR_TYPES, LinearModel, Objective, train_linear

FREE_BIAS_SOLVERS = (0, 2, 5, 6, 11)
TIGHTEST_GAP, LOOSEST_GAP = 1e-12, 1e-4
SMALL_ARRAY = 2**16  # entries: the solvers pass over its zeros many times


class Fold(NamedTuple):
    """The `rows` that are held out, their features, and the latest fit without them, from which the next starts."""

    rows: Array
    X: Matrix
    model: LinearModel | None = None


@dataclass(frozen=True)
class Problem:
    """X is what is trained on: the file's `columns`, if those are given. `gap` is relative to the objective."""

    solver: int
    objective: Objective
    bias: float
    gap: float
    rows: Rows
    X: Matrix
    columns: Array | None
    classes: Classes | None

    @classmethod
    def read(cls, given: Arguments, solver: int) -> Problem:
        require(solver in LIBLINEAR_TYPES, "unknown solver type")
        kind, bias, is_free = Objective(*LIBLINEAR_TYPES[solver]), given.real("-B", -1.0), "-R" in given
        C, tolerance = given.real("-c", 1.0), given.real("-e", 1e-4 if solver == 11 else 0.01)
        epsilon = given.real("-p", 0.1) if kind.is_regression else 0.0
        nu = given.real("-n", 0.5) if kind.loss == "one_class" else 0.5
        require(tolerance > 0, "eps <= 0")
        require(C > 0, "C <= 0")
        require(epsilon >= 0, "p < 0")
        require(0 < nu <= 1, "nu <= 0 or nu > 1")
        require(all(weight >= 0 for weight in given.weights.values()), "class weight < 0")
        require(bias < 0 or kind.loss != "one_class", "-B does not apply to -s 21, whose rho takes its place")
        require(bias == 1 or not is_free, "To not regularize bias, must specify -B 1 along with -R")
        require(solver in FREE_BIAS_SOLVERS or not is_free, "-R option supported only for -s 0, 2, 5, 6 and 11")
        objective = Objective(kind.loss, kind.penalty, C, epsilon, nu, max(bias, 0.0), is_free)

        rows = read_data(given.files[0], first_index=1)
        classes = Classes.of(rows, given.weights, MOST_CLASSES) if kind.is_classification else None
        columns = 1 if classes is None or (len(classes.labels) == 2 and solver != 4) else len(classes.labels)
        weights = rows.width * columns
        cause = f"a model file would need {weights} weights, and the limit is {MOST_WEIGHTS}. Renumber the features"
        require(weights <= MOST_WEIGHTS, f"{rows.name} has {rows.width} features, so {cause}.")
        # -e bounds a gradient in LIBLINEAR, and the duality gap goes as the square of that.
        gap = max(min(tolerance * tolerance, LOOSEST_GAP), TIGHTEST_GAP)
        return cls(solver, objective, bias, gap, rows, *rows.compact(SMALL_ARRAY), classes)

    def fit(self, control: Control, counted: Array | None = None, start: LinearModel | None = None) -> LiblinearModel:
        """Fit all the rows, or those that are `counted`."""
        labels, y, weights = self.classes or (None, self.rows.labels, None)
        if labels is not None and len(labels) == 1:  # the one class stands against a rest that is empty
            y, weights = y + 1, np.r_[1.0, weights]
        model = train_linear(
            self.X, y, self.objective, control, sample_weight=counted, class_weight=weights, start=start
        )
        return LiblinearModel(self.solver, model, labels, self.bias)

    def folds(self, count: int) -> list[Fold]:
        assigned = draw_folds(len(self.rows.labels), count)
        held_out = [np.flatnonzero(assigned == fold) for fold in range(assigned.max() + 1)]
        return [Fold(rows, self.X[rows]) for rows in held_out]

    def validate(self, folds: list[Fold]) -> tuple[Score, list[Fold]]:
        """Score each row by the fit that did not see its fold. The folds come back with those fits."""
        predicted, refitted = np.empty(len(self.rows.labels)), []
        for rows, X, start in folds:
            counted = np.ones(len(predicted))
            counted[rows] = 0
            fitted = self.fit(Control(self.gap), counted, start)
            predicted[rows] = predict(fitted, X)
            refitted.append(Fold(rows, X, fitted.model))
        return Score().add(predicted, self.rows.labels), refitted
