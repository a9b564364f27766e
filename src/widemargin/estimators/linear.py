"""Linear support vector machines, solved for their weights."""

from __future__ import annotations

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.linear_model._base import SparseCoefMixin
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils import check_array, check_consistent_length
from sklearn.utils._param_validation import Interval, StrOptions, validate_params

from widemargin.estimators.collections import eager_on_dask, fit_on_cluster, is_dask, lazy_on_dask
from widemargin.estimators.linear_base import AT_MAX_ITER, POSITIVE, LinearEstimator
from widemargin.estimators.reporting import warn_if_unconverged, warn_of_trivial_model
from widemargin.estimators.validation import check_labels, check_targets, check_weights
from widemargin.machine.arrays import Array, Matrix
from widemargin.training.linear import Objective
from widemargin.training.remote import RemoteRows

GLANCE = 32

SHARED_PARAMETERS = """tol : float, default=1e-4
        The largest duality gap to accept, as a fraction of the objective. The objective is then within that fraction
        of the optimum.
    C : float, default=1.0
        The cost of each unit of loss.
    fit_intercept : bool, default=True
        Whether to append a constant feature. Its weight is penalised like the others.
    intercept_scaling : float, default=1
        That feature's value. The larger it is, the less the intercept is penalised.
    dual : "auto" or bool, default="auto"
        Accepted where scikit-learn accepts it. It changes nothing.
    random_state : int, RandomState or None, default=None
        Accepted, and not needed: every fit is repeatable.
    max_iter : int, default=1000
        The most Newton steps and rounds of coordinate descent for each problem.
    max_time : float or None, default=None
        Seconds after which the solver stops, and the best model so far is certified and returned.
    warm_start : bool, default=False
        Whether to start from the present `coef_` and `intercept_`, if they have the right shape.
    n_jobs : int or None, default=None
        Threads to use. None and -1 mean all that the process is allowed. The result does not depend on it.
    verbose : int, default=0
        Whether to show a progress bar and a closing summary on standard error."""
SHARED_ATTRIBUTES = """certificate_ : tuple of Certificate
        For each problem, its objective and duality gap. `violation` is their ratio, which `tol` bounds.
    n_iter_ : int
        The most iterations that a problem took.
    n_features_in_ : int
        The width of the training rows.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their column names, if they had any."""


class LinearSVC(ClassifierMixin, SparseCoefMixin, LinearEstimator):
    __doc__ = f"""Linear support vector classifier: minimises penalty(w) + C · Σ weight · loss.

    Parameters
    ----------
    penalty : {{"l2", "l1"}}, default="l2"
        ½‖w‖², or ‖w‖₁, which sets weights to exactly zero and needs the squared hinge.
    loss : {{"squared_hinge", "hinge"}}, default="squared_hinge"
        max(0, 1 − margin), squared or not.
    multi_class : {{"ovr", "crammer_singer"}}, default="ovr"
        A problem for each class against the rest, or one for all classes, which ignores `penalty`, `loss` and `dual`.
    class_weight : dict, "balanced" or None, default=None
        A factor on the weight of each class's rows; against the rest, in that class's own problem only.
    {SHARED_PARAMETERS}

    Attributes
    ----------
    coef_ : ndarray of shape (n_classes, n_features), or (1, n_features) for two classes
        The weights. Assigning them changes the predictions.
    intercept_ : ndarray of shape (n_classes,) or (1,), or 0.0 without `fit_intercept`
        The constant of each decision function.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    {SHARED_ATTRIBUTES}

    Examples
    --------
    >>> from widemargin import LinearSVC
    >>> model = LinearSVC().fit([[0, 0], [1, 0], [3, 0], [4, 1]], ["a", "a", "b", "b"])
    >>> model.predict([[0.5, 0], [5, 0]]).tolist()
    ['a', 'b']
    >>> model.certificate_[0].converged
    True
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **LinearEstimator._parameter_constraints,
        "penalty": [StrOptions({"l1", "l2"})],
        "loss": [StrOptions({"hinge", "squared_hinge"})],
        "multi_class": [StrOptions({"ovr", "crammer_singer"})],
        "class_weight": [StrOptions({"balanced"}), dict, None],
    }

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        max_time: float | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def _objective(self) -> Objective:
        if self.multi_class == "crammer_singer":
            return Objective("crammer_singer", C=float(self.C), bias=self._bias)
        self._check_combination(self.penalty)
        return Objective(self.loss, self.penalty, float(self.C), bias=self._bias)

    score = eager_on_dask(ClassifierMixin.score)

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to rows X with labels y. A weight of k counts as k copies of its row, and zero leaves it out."""
        if is_dask(X):
            return fit_on_cluster(LinearSVC.fit, self, X, y, sample_weight)
        with self._fitting(X) as X:
            weights = check_weights(sample_weight, X.shape[0])
            self.classes_, codes, factors = check_labels(self, y, weights, self.class_weight)
            weights = weights * (codes >= 0)
            self._train(X, np.maximum(codes, 0), self._objective(), weights, factors)
        if not all(each.converged for each in self.certificate_):
            warn_if_unconverged(self, self.certificate_, AT_MAX_ITER)
        elif (code := self._only_prediction(X, weights > 0)) is not None:
            warn_of_trivial_model(self, self.classes_[code], self._why_trivial())
        return self

    def _only_prediction(self, X: Matrix, counted: Array) -> int | None:
        """The class predicted for all the rows that count, if there is just one. A few rows nearly always refute it."""
        decide = self._model.decision_function
        for rows in (slice(GLANCE), slice(0, None, 1 + len(counted) // GLANCE), None):
            some = X if rows is None else X[rows]
            codes = best_classes(some.apply(decide) if isinstance(some, RemoteRows) else decide(some))
            codes = codes[counted[rows or slice(None)]]
            if len(codes) and codes.min() < codes.max():
                return None
        return int(codes[0])

    def _why_trivial(self) -> str:
        if self.penalty == "l1" and not self.coef_.any():
            return "The l1 penalty has set every weight to zero: raise C, to well above l1_min_c."
        return (
            "Likely causes: unequal classes (try class_weight='balanced'), a C too small for the features' scale, "
            "or classes that no plane tells apart (try SVC)."
        )

    @lazy_on_dask
    def decision_function(self, X: Any) -> Array:
        """A score for each row and class; with two classes, one for each row, positive for `classes_[1]`."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """The class with the highest score."""
        codes = best_classes(self._scores(X))
        labels: Array = self.classes_.take(codes)
        return labels


def best_classes(scores: Array) -> Array:
    codes: Array = (scores[:, 0] > 0).astype(np.intp) if scores.shape[1] == 1 else scores.argmax(axis=1)
    return codes


class LinearSVR(RegressorMixin, LinearEstimator):
    __doc__ = f"""Linear support vector regressor: minimises ½‖w‖² + C · Σ weight · loss.

    Parameters
    ----------
    epsilon : float, default=0.0
        Errors up to this size cost nothing.
    loss : {{"epsilon_insensitive", "squared_epsilon_insensitive"}}, default="epsilon_insensitive"
        max(0, |error| − epsilon), squared or not.
    {SHARED_PARAMETERS}

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The weights. Assigning them changes the predictions.
    intercept_ : ndarray of shape (1,), or 0.0 without `fit_intercept`
        The constant of the prediction.
    {SHARED_ATTRIBUTES}

    Examples
    --------
    >>> from widemargin import LinearSVR
    >>> model = LinearSVR(C=100).fit([[0], [1], [2], [3]], [1, 3, 5, 7])
    >>> model.predict([[10]]).round(1).tolist()
    [21.0]
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **LinearEstimator._parameter_constraints,
        "epsilon": [Interval(Real, 0, None, closed="left")],
        "loss": [StrOptions({"epsilon_insensitive", "squared_epsilon_insensitive"})],
    }

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float = 1e-4,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        dual: bool | str = "auto",
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        max_time: float | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def _objective(self) -> Objective:
        self._check_combination("l2")
        return Objective(self.loss, C=float(self.C), epsilon=float(self.epsilon), bias=self._bias)

    score = eager_on_dask(RegressorMixin.score)

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to rows X with targets y. A weight of k counts as k copies of its row, and zero leaves it out."""
        if is_dask(X):
            return fit_on_cluster(LinearSVR.fit, self, X, y, sample_weight)
        with self._fitting(X) as X:
            targets = check_targets(self, y, X.shape[0])
            self._train(X, targets, self._objective(), check_weights(sample_weight, X.shape[0]))
        if not self.certificate_[0].converged:
            warn_if_unconverged(self, self.certificate_, AT_MAX_ITER)
        return self

    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """X · coef_ + intercept_"""
        return self._scores(X)[:, 0]


@validate_params(
    {
        "X": ["array-like", "sparse matrix"],
        "y": ["array-like"],
        "loss": [StrOptions({"squared_hinge", "log"})],
        "fit_intercept": ["boolean"],
        "intercept_scaling": POSITIVE,
    },
    prefer_skip_nested_validation=True,
)
def l1_min_c(
    X: Any, y: ArrayLike, *, loss: str = "squared_hinge", fit_intercept: bool = True, intercept_scaling: float = 1.0
) -> float:
    """The C up to which an l1-penalised classifier without weights is all zeros, its intercept included.

    `loss` is "squared_hinge", or "log" for logistic regression. The other arguments are those of `LinearSVC`.

    Examples
    --------
    >>> from widemargin import l1_min_c
    >>> l1_min_c([[-1.0], [1.0]], [0, 1])
    0.25
    """
    X = check_array(X, accept_sparse=("csr", "csc"))
    check_consistent_length(X, y)
    signs = LabelBinarizer(neg_label=-1).fit_transform(y).astype(np.float64)
    steepest = max(np.abs(X.T @ signs).max(), fit_intercept * intercept_scaling * np.abs(signs.sum(axis=0)).max())
    if steepest == 0:
        raise ValueError("Ill-posed l1_min_c calculation: on this data, every C gives a model of zeros.")
    slope_at_zero = 2.0 if loss == "squared_hinge" else 0.5
    return float(1 / (slope_at_zero * steepest))
