"""What the five kernel estimators share: parameters, the course of a fit, and the fitted attributes."""

from __future__ import annotations

from abc import ABCMeta, abstractmethod
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from sklearn import get_config
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from widemargin.estimators.export import Exportable
from widemargin.estimators.parameters import Estimator
from widemargin.estimators.reporting import CONTROL_CONSTRAINTS, controlled, warn_if_unconverged
from widemargin.estimators.state import VersionedState
from widemargin.estimators.validation import check_rows
from widemargin.kernels.custom import count_rows
from widemargin.kernels.functions import FORMULAS
from widemargin.machine.arrays import Array, Matrix, read_only
from widemargin.solvers.certificate import Certificate
from widemargin.training.formulations import Formulation
from widemargin.training.model import Model
from widemargin.training.train import Data, Settings, Trained, check_domain, train

C_CONSTRAINT = {"C": [Interval(Real, 0, None, closed="right")]}
NU_CONSTRAINT = {"nu": [Interval(Real, 0, 1, closed="right")]}


class KernelEstimator(VersionedState, Exportable, Estimator, metaclass=ABCMeta):
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **CONTROL_CONSTRAINTS,
        "kernel": [StrOptions({*FORMULAS, "precomputed"}), callable],
        "degree": [Interval(Integral, 0, 1000, closed="both")],
        "gamma": [StrOptions({"scale", "auto"}), Interval(Real, 0, None, closed="left")],
        "coef0": [Interval(Real, None, None, closed="neither")],
        "shrinking": ["boolean"],
        "cache_size": [Interval(Real, 0, None, closed="neither"), None],
        "max_iter": [Interval(Integral, -1, None, closed="left")],
        "device": [StrOptions({"cpu", "cuda"})],
    }
    _model: Model

    @abstractmethod
    def _formulation(self) -> Formulation: ...

    @abstractmethod
    def _data(self, X: Any, y: Any, sample_weight: Any) -> Data:
        """Check the targets and weights of rows that have been checked."""

    def _settings(self) -> Settings:
        return Settings(self.kernel, self.gamma, self.coef0, self.degree, self.shrinking, self.cache_size, self.device)

    def _training_data(self, X: Any, y: Any, sample_weight: Any) -> Data:
        self._validate_params()
        if self.kernel == "precomputed" and sp.issparse(X):
            raise TypeError("Sparse precomputed kernels are not supported.")
        if callable(self.kernel):
            X = X.tocsr() if sp.issparse(X) else X
            if not count_rows(X):
                raise ValueError("X has no rows.")
        else:
            X = check_rows(self, X, fitting=True)
        return self._data(X, y, sample_weight)

    def _fit(self, X: Any, y: Any, sample_weight: Any, calibration_seed: int | None = None) -> tuple[Data, Trained]:
        with self._kept_on_failure():
            data = self._training_data(X, y, sample_weight)
            start = vars(self).get("_model") if self.warm_start else None
            classes = len(getattr(self, "classes_", "12"))
            with controlled(self, classes * (classes - 1) // 2) as control:
                trained = train(self._formulation(), data, self._settings(), control, start, calibration_seed)
                if self.verbose:
                    control.progress.conclude(f"{type(self).__name__}: {summary(trained)}")
        self._adopt(trained.model, getattr(data.X, "shape", (len(data.weights),)))
        return data, trained

    def _adopt(self, model: Model, shape: tuple[int, ...]) -> None:
        """Take on a model fitted to rows of this shape, and show it in scikit-learn's layouts and signs."""
        self._model, self.shape_fit_ = model, shape
        self.support_, self.n_support_ = model.support.astype(np.int32), model.counts.astype(np.int32)
        self.support_vectors_ = np.empty((0, 0)) if model.vectors is None or callable(model.kernel) else model.vectors
        self.dual_coef_, self.intercept_ = self._sign * model.coef, self._sign * model.intercept
        if sp.issparse(self.support_vectors_):
            self.support_vectors_, self.dual_coef_ = as_csr(model.vectors), stored_in_full(self.dual_coef_)
        self.certificate_: tuple[Certificate, ...] = model.certificates
        self.fit_status_ = int(not all(each.converged for each in model.certificates))
        steps = np.array([each.n_iter for each in model.certificates], np.int64)
        self.n_iter_ = steps if len(model.counts) > 1 else int(steps.sum())

    @property
    def _sign(self) -> int:
        """With two classes, scikit-learn makes the second one positive."""
        return -1 if len(self._model.counts) == 2 else 1

    @property
    def _predictor(self) -> Model:
        """The model on the device that is asked for now, which need not be where it was fitted."""
        if self.device != "cpu":
            self._validate_params()
        return self._model.on(self.device)

    def _warn(self) -> None:
        if self.fit_status_:
            warn_if_unconverged(self, self.certificate_)

    def _new_rows(self, X: Any) -> Any:
        if "_model" not in vars(self):
            check_is_fitted(self)
        kernel = self._model.kernel
        if callable(kernel):
            return X.tocsr() if sp.issparse(X) else X
        X = check_rows(self, X, fitting=False)
        if sp.issparse(X) and not sp.issparse(self.support_vectors_):
            raise ValueError(f"cannot use sparse input in {type(self).__name__!r} trained on dense data")
        check_domain(getattr(kernel, "name", kernel), X.data if sp.issparse(X) else X)
        return X

    @property
    def coef_(self) -> Matrix:
        """The weight of each feature, for the linear kernel: a read-only row for each pair of classes."""
        if self.kernel != "linear" or not self._model.is_linear:
            raise AttributeError("coef_ is only available when using a linear kernel")
        weights = self._sign * self._model.weights
        if not sp.issparse(weights):
            return read_only(weights)
        weights = as_csr(weights)
        weights.data.flags.writeable = False
        return weights

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        tags.input_tags.positive_only = self.kernel == "chi2"
        return tags


def as_csr(*arguments: Any, **options: Any) -> Matrix:
    """In the container that scikit-learn is configured to return."""
    container = sp.csr_array if get_config().get("sparse_interface") == "sparray" else sp.csr_matrix
    return container(*arguments, **options)


def stored_in_full(values: Array) -> Matrix:
    height, width = values.shape
    return as_csr(
        (values.reshape(-1), np.tile(np.arange(width), height), np.arange(height + 1) * width), shape=values.shape
    )


def summary(trained: Trained) -> str:
    fits = trained.fits
    free, support = fits.free.sum(), np.count_nonzero(fits.coef)
    over = f" over {len(fits.bias)} pairs of classes" if len(fits.bias) > 1 else ""
    return (
        f"{fits.steps.sum()} steps, objective {fits.dual.sum():.8g}, violation {fits.violation.max():.2g}, "
        f"{free} free and {support - free} bounded support vectors{over}"
    )
