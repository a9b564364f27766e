"""The one-class support vector machine."""

from __future__ import annotations

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OutlierMixin

from widemargin.estimators.base import NU_CONSTRAINT, KernelEstimator
from widemargin.estimators.collections import fit_on_cluster, is_dask, lazy_on_dask
from widemargin.estimators.docs import with_shared_docs
from widemargin.estimators.validation import check_weights
from widemargin.kernels.custom import GramFunction, count_rows
from widemargin.machine.arrays import Array
from widemargin.machine.threads import threads
from widemargin.training.formulations import Formulation, OneClass
from widemargin.training.model import Model
from widemargin.training.train import Data


@with_shared_docs
class OneClassSVM(OutlierMixin, KernelEstimator):
    """Outlier detection: finds a region that holds most of the training rows.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the training rows are flagged, and at least this share are support vectors.
    {kernel_parameters}

    Attributes
    ----------
    {attributes}
    offset_ : ndarray of shape (1,)
        The score below which a row is an outlier.

    Examples
    --------
    >>> from widemargin import OneClassSVM
    >>> OneClassSVM(nu=0.1, gamma=0.5).fit([[0], [0.4], [0.5], [1]]).predict([[0.45], [9]]).tolist()
    [1, -1]
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = KernelEstimator._parameter_constraints | NU_CONSTRAINT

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
        max_time: float | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        verbose: bool = False,
        device: str = "cpu",
    ) -> None:
        self._store(locals())

    def fit(self, X: Any, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to rows X. A weight of k counts as k copies of its row, and zero leaves it out. `y` is ignored."""
        if is_dask(X):
            return fit_on_cluster(OneClassSVM.fit, self, X, y, sample_weight)
        self._fit(X, y, sample_weight)
        self._warn()
        return self

    def _formulation(self) -> Formulation:
        return OneClass(float(self.nu))

    def _data(self, X: Any, y: Any, sample_weight: Any) -> Data:
        return Data(X, check_weights(sample_weight, count_rows(X)))

    def _adopt(self, model: Model, shape: tuple[int, ...]) -> None:
        super()._adopt(model, shape)
        self.offset_ = -model.intercept

    @lazy_on_dask
    def decision_function(self, X: Any) -> Array:
        """Negative for outliers."""
        X = self._new_rows(X)
        with threads(self.n_jobs):
            return self._predictor.decisions(X)[:, 0]

    @lazy_on_dask
    def score_samples(self, X: Any) -> Array:
        """The decision values before the offset is taken off: lower is more unusual."""
        scores: Array = self.decision_function(X) + self.offset_
        return scores

    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """−1 for outliers, and 1 for the rest."""
        X = self._new_rows(X)
        with threads(self.n_jobs):
            return np.where(self._predictor.classes(X), -1, 1).astype(np.intp)
