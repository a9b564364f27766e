"""Hands a fitted model to the tools that know only scikit-learn's classes."""

from __future__ import annotations

import copy
from typing import Any

from sklearn.pipeline import Pipeline

from widemargin.estimators.export import Exportable


def to_sklearn(model: Any) -> Any:
    """A copy of a fitted estimator, or of a `Pipeline` that ends in one, with `sklearn.svm`'s class in place of ours.

    Examples
    --------
    >>> import widemargin
    >>> twin = widemargin.to_sklearn(widemargin.SVC().fit([[0], [1]], ["no", "yes"]))
    >>> type(twin).__module__.startswith("sklearn.svm"), twin.predict([[0.9]]).tolist()
    (True, ['yes'])
    """
    if isinstance(model, Pipeline):
        *earlier, (name, last) = model.steps
        twin = copy.copy(model)
        twin.steps = [*copy.deepcopy(earlier), (name, to_sklearn(last))]
        return twin
    if not isinstance(model, Exportable):
        inner = next((f" Pass its {name}." for name in ("best_estimator_", "estimator") if hasattr(model, name)), "")
        raise ValueError(f"to_sklearn takes one of widemargin's estimators, and not a {type(model).__name__}.{inner}")
    return model.to_sklearn()
