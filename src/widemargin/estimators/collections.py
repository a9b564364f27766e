"""Dask arrays and data frames as input. Dask is imported only once one has been passed."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, TypeVar, cast

from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from widemargin.estimators.validation import FLOATS, on_host
from widemargin.machine.arrays import Matrix
from widemargin.machine.extras import require

Method = TypeVar("Method", bound=Callable[..., Any])
Estimator = TypeVar("Estimator", bound=BaseEstimator)


def is_dask(X: Any) -> bool:
    return hasattr(type(X), "__dask_graph__")


def check_table(X: Any) -> None:
    if (dimensions := getattr(X, "ndim", None)) != 2:
        raise ValueError(f"Expected a 2D Dask array or a Dask data frame, got {type(X).__name__} with {dimensions=}.")


def check_chunk(chunk: Any) -> Matrix:
    chunk = chunk.tocsr() if hasattr(type(chunk), "tocsr") else chunk
    return check_array(chunk, accept_sparse="csr", dtype=FLOATS, ensure_min_samples=0, input_name="X")


def fit_on_cluster(fit: Callable[..., Any], estimator: Estimator, X: Any, y: Any, sample_weight: Any) -> Estimator:
    """Call an estimator's `fit` with the rows left on the workers."""
    estimator._validate_params()
    check_table(X)
    if callable(kernel := getattr(estimator, "kernel", None)) or kernel == "precomputed":
        raise ValueError(
            "A precomputed or callable kernel cannot be fitted on a cluster. "
            "Use a built-in kernel, or pass X.compute() to fit in this process."
        )
    require("distributed", "A fit to a Dask collection", "'dask[distributed]'")
    from widemargin.cluster.rows import on_workers

    with on_workers(X, [y, sample_weight], check_chunk) as (rows, columns):
        fit(estimator, rows, *columns)
    return estimator


def lazy_on_dask(method: Method) -> Method:
    """Makes a method with a result for each row return a lazy Dask array when it is given a Dask collection."""

    @functools.wraps(method)
    def dispatch(self: Any, X: Any) -> Any:
        if not is_dask(X):
            return method(self, X)
        check_is_fitted(self)
        check_table(X)
        from widemargin.cluster.prediction import lazily

        return lazily(self, method.__name__, X)

    return cast("Method", dispatch)


def eager_on_dask(score: Any) -> Any:
    """Makes scikit-learn's `score` compute lazy predictions, whose length it could not know for a data frame.

    It also lets the targets be CuPy's.
    """

    @functools.wraps(score)
    def dispatch(self: Any, X: Any, y: Any, sample_weight: Any = None) -> Any:
        if not is_dask(X):
            return score(self, X, on_host(y), on_host(sample_weight))
        predicted, y, sample_weight = (v.compute() if is_dask(v) else v for v in (self.predict(X), y, sample_weight))
        return score(SimpleNamespace(predict=lambda _: predicted), None, y, sample_weight)

    return dispatch
