"""What the options of `liblinear-train` ask for, and the rows that it is given."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from widemargin.cli.originals.arguments import Arguments, require
from widemargin.cli.originals.classes import Classes
from widemargin.cli.originals.liblinear_predict import predict
from widemargin.formats.liblinear_model import MOST_CLASSES, MOST_WEIGHTS, LiblinearModel
from widemargin.formats.libsvm_data import Rows, read_data
from widemargin.machine.arrays import Array, Matrix
from widemargin.solvers.control import Control
from widemargin.training.linear import LIBLINEAR_TYPES, LinearModel, Objective, train_linear

FREE_BIAS_SOLVERS = (0, 2, 5, 6, 11)
TIGHTEST_GAP, LOOSEST_GAP = 1e-12, 1e-4
SMALL_ARRAY = 2**16  # entries: the solvers pass over its zeros many times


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

    def validate(self, assigned: Array, models: dict[int, LinearModel] | None = None) -> Array:
        """Each row's prediction by the fit that did not see its fold. `models` start these fits, and are replaced."""
        predicted = np.empty(len(assigned))
        for fold in range(assigned.max() + 1):
            fitted = self.fit(Control(self.gap), assigned != fold, (models or {}).get(fold))
            predicted[assigned == fold] = predict(fitted, self.X[assigned == fold])
            if models is not None:
                models[fold] = fitted.model
        return predicted
