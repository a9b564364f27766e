"""What the linear estimators share: parameters, the course of a fit, and the fitted attributes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from widemargin.estimators.export import Exportable
from widemargin.estimators.parameters import Estimator
from widemargin.estimators.reporting import CONTROL_CONSTRAINTS, controlled
from widemargin.estimators.state import VersionedState
from widemargin.estimators.validation import FLOATS, check_rows
from widemargin.machine.arrays import Array, Matrix
from widemargin.training.linear import LinearModel, Objective, train_linear

POSITIVE = [Interval(Real, 0, None, closed="neither")]
# It opens with scikit-learn's sentence, which users' warning filters match.
AT_MAX_ITER = "Liblinear failed to converge, increase the number of iterations."
# The values of `dual` that scikit-learn accepts with each penalty and loss.
DUALS = {
    ("l2", "hinge"): (True,),
    ("l2", "squared_hinge"): (True, False),
    ("l1", "squared_hinge"): (False,),
    ("l2", "epsilon_insensitive"): (True,),
    ("l2", "squared_epsilon_insensitive"): (True, False),
}


def is_plain(X: Any) -> bool:
    """Whether X needs no conversion, and could be wrong only in its values."""
    return type(X) in (np.ndarray, sp.csr_matrix, sp.csr_array) and X.ndim == 2 and X.dtype in FLOATS and X.size > 0


class LinearEstimator(VersionedState, Exportable, Estimator):
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **CONTROL_CONSTRAINTS,
        "C": POSITIVE,
        "dual": ["boolean", StrOptions({"auto"})],
        "fit_intercept": ["boolean"],
        "intercept_scaling": POSITIVE,
        "random_state": ["random_state"],
        "max_iter": [Interval(Integral, 0, None, closed="left")],
    }
    coef_: Matrix
    intercept_: Array | float

    def _check_combination(self, penalty: str) -> None:
        accepted = DUALS.get((penalty, self.loss), ())
        if not accepted or self.dual not in ("auto", *accepted):
            raise ValueError(
                f"Unsupported set of arguments: penalty={penalty!r} and loss={self.loss!r} do not go "
                f"{f'with dual={self.dual}' if accepted else f'together, whether or not dual={self.dual}'}."
                + (" Leave dual at 'auto': it changes no answer." if accepted else "")
            )

    @property
    def _bias(self) -> float:
        return float(self.intercept_scaling) if self.fit_intercept else 0.0

    @contextmanager
    def _fitting(self, X: Any) -> Iterator[Matrix]:
        """The checked rows, for a fit that leaves the earlier model whole if it fails or is interrupted."""
        self._validate_params()
        with self._kept_on_failure():
            if is_plain(X):
                # Training's first pass finds NaN and infinity anyway, and a pass of their own is much of a quick fit.
                check_rows(self, np.zeros((1, X.shape[1]), np.float32), fitting=True)
                yield X
            else:
                yield check_rows(self, X, fitting=True)

    def _train(self, X: Matrix, y: Array, objective: Objective, weights: Array, factors: Array | None = None) -> None:
        classes = 0 if factors is None else len(factors)
        start = None
        if self.warm_start and "coef_" in vars(self):
            coef = np.atleast_2d(self.coef_.toarray() if sp.issparse(self.coef_) else self.coef_)
            if coef.shape == (classes if classes > 2 else 1, X.shape[1]):
                start = LinearModel(coef, np.broadcast_to(self.intercept_, len(coef)))
        with controlled(self, objective.problems(classes)) as control:
            model = train_linear(X, y, objective, control, sample_weight=weights, class_weight=factors, start=start)
            self._adopt(model)
            if self.verbose:
                control.progress.conclude(f"{type(self).__name__}: {summary(model)}")

    def _adopt(self, model: LinearModel) -> None:
        """Show a model in scikit-learn's layouts."""
        self.coef_ = model.coef if hasattr(self, "classes_") else model.coef[0]
        self.intercept_ = model.intercept if self.fit_intercept else 0.0
        self.certificate_ = model.certificates
        self.n_iter_ = max((each.n_iter for each in model.certificates), default=0)

    def _scores(self, X: Any) -> Array:
        """Rows by scores, from whatever `coef_` and `intercept_` hold now."""
        if "coef_" not in vars(self):
            check_is_fitted(self)
        model = self._model
        if (
            is_plain(X)
            and X.shape[1] == model.coef.shape[1]
            and not ("feature_names_in_" in vars(self) or sp.issparse(model.coef))
        ):
            # NaN and infinity carry over to their row's scores, which spares a pass over X.
            with np.errstate(over="ignore", invalid="ignore"):
                scores = model.decision_function(X)
                if math.isfinite(scores[:, 0].sum()):
                    return scores
        return model.decision_function(check_rows(self, X, fitting=False))

    @property
    def _model(self) -> LinearModel:
        return LinearModel(
            self.coef_ if sp.issparse(self.coef_) else np.atleast_2d(self.coef_), np.asarray(self.intercept_)
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def summary(model: LinearModel) -> str:
    certificates = model.certificates
    return (
        f"{sum(each.n_iter for each in certificates)} iterations, "
        f"objective {sum(each.primal or 0.0 for each in certificates):.8g}, "
        f"relative gap {max(each.violation for each in certificates):.2g}, "
        f"{np.count_nonzero(model.coef)} of {model.coef.size} weights not zero"
    )
