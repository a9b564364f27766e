"""Kernel support vector classifiers."""

from __future__ import annotations

import math
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Hidden, StrOptions
from sklearn.utils.metaestimators import available_if

from widemargin.estimators.base import C_CONSTRAINT, NU_CONSTRAINT, KernelEstimator
from widemargin.estimators.collections import eager_on_dask, fit_on_cluster, is_dask, lazy_on_dask
from widemargin.estimators.docs import with_shared_docs
from widemargin.estimators.reporting import warn_of_trivial_model
from widemargin.estimators.validation import check_labels, check_weights
from widemargin.kernels.custom import GramFunction, count_rows
from widemargin.machine.arrays import Array
from widemargin.machine.threads import threads
from widemargin.training.diagnosis import may_be_trivial, why_trivial
from widemargin.training.formulations import Formulation, HardMargin, NuMargin, SoftMargin
from widemargin.training.model import Model
from widemargin.training.remote import RemoteRows
from widemargin.training.train import Data, Trained


class KernelClassifier(ClassifierMixin, KernelEstimator):
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **KernelEstimator._parameter_constraints,
        # "deprecated" is what scikit-learn's `get_params` gives for the default.
        "probability": ["boolean", Hidden(StrOptions({"deprecated"}))],
        "class_weight": [StrOptions({"balanced"}), dict, None],
        "decision_function_shape": [StrOptions({"ovr", "ovo"})],
        "break_ties": ["boolean"],
        "random_state": ["random_state"],
    }

    score = eager_on_dask(ClassifierMixin.score)

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to rows X with labels y. A weight of k counts as k copies of its row, and zero leaves it out."""
        if is_dask(X):
            return fit_on_cluster(KernelClassifier.fit, self, X, y, sample_weight)
        seed = check_random_state(self.random_state).randint(2**31 - 1) if self._wants_probabilities() else None
        data, trained = self._fit(X, y, sample_weight, seed)
        self._warn()
        if not self.fit_status_ and may_be_trivial(trained):
            predicted = np.unique(self._predict_codes(data.X)[data.weights > 0])
            if len(predicted) == 1:
                warn_of_trivial_model(self, self.classes_[predicted[0]], why_trivial(trained, data))
        return self

    def _wants_probabilities(self) -> bool:
        return bool(self.probability) and self.probability != "deprecated"

    def _data(self, X: Any, y: Any, sample_weight: Any) -> Data:
        weights = check_weights(sample_weight, count_rows(X))
        self.classes_, codes, self.class_weight_ = check_labels(self, y, weights, self.class_weight)
        return Data(X, np.where(codes < 0, 0.0, weights), codes=codes, class_weight=self.class_weight_)

    def _adopt(self, model: Model, shape: tuple[int, ...]) -> None:
        super()._adopt(model, shape)
        sigmoids = np.empty((2, 0)) if model.sigmoids is None else model.sigmoids
        self.probA_: Array = sigmoids[0]
        self.probB_: Array = sigmoids[1]

    @lazy_on_dask
    def decision_function(self, X: Any) -> Array:
        """With two classes, a value for each row, positive for `classes_[1]`; else see `decision_function_shape`."""
        X = self._new_rows(X)
        with threads(self.n_jobs):
            if len(self.classes_) == 2:
                return -self._predictor.decisions(X)[:, 0]
            return self._predictor.scores(X) if self.decision_function_shape == "ovr" else self._predictor.decisions(X)

    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """The class that wins most pairs, or with `probability` the highest class weight × probability."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        codes = self._predict_codes(self._new_rows(X))
        labels: Array = self.classes_.take(codes)
        return labels

    def _predict_codes(self, X: Any) -> Array:
        if isinstance(X, RemoteRows):
            return X.apply(self._predict_codes)
        with threads(self.n_jobs):
            if self._model.sigmoids is not None:
                scores = self._predictor.probabilities(X) * self.class_weight_
            elif self.break_ties and len(self.classes_) > 2:
                scores = self._predictor.scores(X)
            else:
                return self._predictor.classes(X)
        codes: Array = scores.argmax(axis=1)
        return codes

    def _offers_probabilities(self) -> bool:
        if not self._wants_probabilities():
            raise AttributeError("predict_proba is not available when probability=False")
        return True

    @available_if(_offers_probabilities)
    @lazy_on_dask
    def predict_proba(self, X: Any) -> Array:
        """The probability of each class in `classes_`, for each row. Needs `probability=True`."""
        X = self._new_rows(X)
        if self._model.sigmoids is None:
            raise NotFittedError("predict_proba is not available when fitted with probability=False")
        with threads(self.n_jobs):
            return self._predictor.probabilities(X)

    @available_if(_offers_probabilities)
    @lazy_on_dask
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        logarithms: Array = np.log(self.predict_proba(X))
        return logarithms


@with_shared_docs
class SVC(KernelClassifier):
    """Support vector classifier with a soft or a hard margin.

    Parameters
    ----------
    C : float, default=1.0
        The cost of each unit of slack. `float("inf")` asks for a hard margin, and is an error if there is none.
    {kernel_parameters}
    {classifier_parameters}

    Attributes
    ----------
    {attributes}
    {classifier_attributes}
    loo_bound_ : float
        The share of support vectors among the rows with any weight. It bounds the leave-one-out error rate of the vote,
        with `gamma` and the class weights held fixed, if the kernel is positive semidefinite and each pair of classes
        has a free support vector. `leave_one_out` gives the error itself.

    Examples
    --------
    >>> from widemargin import SVC
    >>> model = SVC(kernel="linear").fit([[0, 0], [1, 0], [3, 0], [4, 1]], ["a", "a", "b", "b"])
    >>> model.predict([[0.5, 1], [5, 0]]).tolist()
    ['a', 'b']
    >>> model.certificate_[0].converged
    True
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = KernelClassifier._parameter_constraints | C_CONSTRAINT

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str | GramFunction = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float | None = None,
        max_iter: int = -1,
        probability: bool = False,
        class_weight: dict[Any, float] | str | None = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: int | np.random.RandomState | None = None,
        max_time: float | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        verbose: bool = False,
        device: str = "cpu",
    ) -> None:
        self._store(locals())

    def _formulation(self) -> Formulation:
        return HardMargin() if math.isinf(self.C) else SoftMargin(float(self.C))

    def _fit(self, X: Any, y: Any, sample_weight: Any, calibration_seed: int | None = None) -> tuple[Data, Trained]:
        data, trained = super()._fit(X, y, sample_weight, calibration_seed)
        self.loo_bound_ = len(self.support_) / int(np.count_nonzero(data.weights))
        return data, trained


@with_shared_docs
class NuSVC(KernelClassifier):
    """Support vector classifier, set by the share of margin errors in place of their cost.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of each pair's rows are margin errors, and at least this share are support vectors.
    {kernel_parameters}
    {classifier_parameters}

    Attributes
    ----------
    {attributes}
    {classifier_attributes}

    Examples
    --------
    >>> from widemargin import NuSVC
    >>> NuSVC(nu=0.5).fit([[0], [1], [3], [4]], [0, 0, 1, 1]).predict([[0.5], [3.5]]).tolist()
    [0, 1]
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = KernelClassifier._parameter_constraints | NU_CONSTRAINT

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: str | GramFunction = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float | None = None,
        max_iter: int = -1,
        probability: bool = False,
        class_weight: dict[Any, float] | str | None = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: int | np.random.RandomState | None = None,
        max_time: float | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        verbose: bool = False,
        device: str = "cpu",
    ) -> None:
        self._store(locals())

    def _formulation(self) -> Formulation:
        return NuMargin(float(self.nu))
