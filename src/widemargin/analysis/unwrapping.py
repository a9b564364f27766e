"""Finds the SVM inside a fitted search or pipeline."""

from __future__ import annotations

from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from widemargin.estimators.base import KernelEstimator
from widemargin.estimators.linear_base import LinearEstimator


def unwrap(model: Any, X: Any) -> tuple[KernelEstimator, Any]:
    """The fitted kernel SVM at the end of `model`, and the rows as they reach it, checked."""
    check_is_fitted(model)
    if hasattr(model, "best_estimator_"):
        return unwrap(model.best_estimator_, X)
    if isinstance(model, Pipeline):
        for _, step in model.steps[:-1]:
            X = step.transform(X) if hasattr(step, "transform") else X  # imbalanced-learn's samplers act only in `fit`
        return unwrap(model[-1], X)
    if not isinstance(model, KernelEstimator):
        raise TypeError(
            "Expected widemargin's SVC, NuSVC, SVR, NuSVR or OneClassSVM, or a pipeline or refitted search that ends "
            f"in one; got {type(model).__module__.partition('.')[0]}'s {type(model).__name__}."
            + " The linear estimators keep no multipliers: use kernel='linear'."
            * isinstance(model, LinearEstimator)
        )
    return model, model._new_rows(X)
