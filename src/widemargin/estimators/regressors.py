"""Kernel support vector regressors."""

from __future__ import annotations

import math
from numbers import Real
from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils._param_validation import Interval

from widemargin.estimators.base import C_CONSTRAINT, NU_CONSTRAINT, KernelEstimator
from widemargin.estimators.collections import eager_on_dask, fit_on_cluster, is_dask, lazy_on_dask
from widemargin.estimators.docs import with_shared_docs
from widemargin.estimators.validation import check_targets, check_weights
from widemargin.kernels.custom import GramFunction, count_rows
from widemargin.machine.arrays import Array
from widemargin.machine.threads import threads
from widemargin.training.formulations import Formulation, NuTube, Tube
from widemargin.training.train import Data


class KernelRegressor(RegressorMixin, KernelEstimator):
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = KernelEstimator._parameter_constraints | C_CONSTRAINT

    score = eager_on_dask(RegressorMixin.score)

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to rows X with targets y. A weight of k counts as k copies of its row, and zero leaves it out."""
        if is_dask(X):
            return fit_on_cluster(KernelRegressor.fit, self, X, y, sample_weight)
        self._fit(X, y, sample_weight)
        self._warn()
        return self

    def _data(self, X: Any, y: Any, sample_weight: Any) -> Data:
        return Data(X, check_weights(sample_weight, count_rows(X)), check_targets(self, y, count_rows(X)))

    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """The fitted function at each row."""
        X = self._new_rows(X)
        with threads(self.n_jobs):
            return self._predictor.decisions(X)[:, 0]


@with_shared_docs
class SVR(KernelRegressor):
    """Support vector regression, in which errors up to `epsilon` cost nothing.

    Parameters
    ----------
    C : float, default=1.0
        The cost of each unit of error beyond `epsilon`.
    epsilon : float, default=0.1
        The half-width of the tube, in the target's units.
    {kernel_parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from widemargin import SVR
    >>> SVR(kernel="linear", C=10, epsilon=0).fit([[0], [1], [2]], [1, 3, 5]).predict([[4]]).round(6).tolist()
    [9.0]
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **KernelRegressor._parameter_constraints,
        "epsilon": [Interval(Real, 0, None, closed="left")],
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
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

    def _formulation(self) -> Formulation:
        return Tube(float(self.C), float(self.epsilon))


@with_shared_docs
class NuSVR(KernelRegressor):
    """Support vector regression that finds the width of its tube.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the rows lie outside the tube, and at least this share are support vectors.
    C : float, default=1.0
        The cost of each unit of error outside the tube.
    {kernel_parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from widemargin import NuSVR
    >>> NuSVR(kernel="linear", C=10).fit([[0], [1], [2]], [1, 3, 5]).predict([[4]]).round(6).tolist()
    [9.0]
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = KernelRegressor._parameter_constraints | NU_CONSTRAINT

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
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

    def _formulation(self) -> Formulation:
        # At an infinite cost the tube closes, whatever nu is.
        return Tube(math.inf, 0.0) if math.isinf(self.C) else NuTube(float(self.C), float(self.nu))
