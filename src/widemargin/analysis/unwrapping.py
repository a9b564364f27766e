"""Finds the SVM inside a fitted search or pipeline."""

from __future__ import annotations

from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from widemargin.estimators.base import KernelEstimator


def unwrap(model: Any, X: Any) -> tuple[KernelEstimator, Any]:
    """The fitted kernel SVM at the end of `model`, and the rows as they reach it."""
    check_is_fitted(model)
    if hasattr(model, "best_estimator_"):
        return unwrap(model.best_estimator_, X)
    if isinstance(model, Pipeline):
        return unwrap(model[-1], model[:-1].transform(X) if len(model) > 1 else X)
    if not isinstance(model, KernelEstimator):
        raise TypeError(
            "Expected widemargin's SVC, NuSVC, SVR, NuSVR or OneClassSVM, or a pipeline or refitted search that ends "
            f"in one; got {type(model).__module__.partition('.')[0]}'s {type(model).__name__}. The linear estimators "
            "keep no multipliers: use kernel='linear'."
        )
    return model, X
