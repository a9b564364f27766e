"""Fitted estimators of `sklearn.svm` that decide as ours do, for the tools that know only those classes."""

from __future__ import annotations

import copy
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_is_fitted

from widemargin.estimators.state import our_class
from widemargin.kernels.functions import KernelFunction
from widemargin.training.model import Model

SKLEARN_KERNELS = ("linear", "poly", "rbf", "sigmoid")
OWN_ATTRIBUTES = ("certificate_", "n_support_", "probA_", "probB_")  # the last three are properties there


class Exportable:
    def to_sklearn(self: Any) -> Any:
        """The fitted estimator of the same name in `sklearn.svm`, with the same decision values.

        scikit-learn predicts by votes even with `probability=True`, where this estimator takes the likeliest class.
        """
        from sklearn import svm  # slow to import

        check_is_fitted(self)
        twin = getattr(svm, our_class(type(self)).__name__)()
        # Where ours is None or off, theirs keeps its own way of saying so.
        unset = {name for name in ("cache_size", "probability") if not getattr(self, name, None)}
        twin.set_params(**{name: getattr(self, name) for name in (twin.get_params().keys() & vars(self)) - unset})
        fitted = {name: value for name, value in vars(self).items() if name.endswith("_")}
        vars(twin).update(copy.deepcopy({name: fitted[name] for name in fitted if name not in OWN_ATTRIBUTES}))
        if isinstance(self._model, Model):
            fill_in_libsvm(twin, self._model, self._sign)
        return twin


def fill_in_libsvm(twin: Any, model: Model, sign: int) -> None:
    """Set the private attributes from which scikit-learn's kernel estimators predict."""
    kernel = model.kernel
    twin._gamma, twin._sparse = 0.0, sp.issparse(twin.support_vectors_)
    if isinstance(kernel, KernelFunction) and kernel.name in SKLEARN_KERNELS:
        twin.kernel, twin._gamma = kernel.name, kernel.gamma
    elif isinstance(kernel, KernelFunction):  # it takes these only as a callable, here over the support vectors alone
        twin.kernel = partial(dense_kernel, metric=kernel.name, gamma=kernel.gamma)
        twin._BaseLibSVM__Xfit, twin.shape_fit_ = twin.support_vectors_, model.vectors.shape
        twin.support_, twin.support_vectors_ = np.arange(len(model.support), dtype=np.int32), np.empty((0, 0))
        twin._sparse, twin.dual_coef_ = False, sign * model.coef
    elif callable(kernel):
        twin._BaseLibSVM__Xfit = model.vectors
    if twin._sparse:
        twin.support_vectors_.sum_duplicates()
        for matrix in (twin.support_vectors_, twin.dual_coef_):
            matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    else:
        twin.support_vectors_ = np.ascontiguousarray(twin.support_vectors_)
        twin.dual_coef_ = np.ascontiguousarray(twin.dual_coef_)
    twin._dual_coef_, twin._intercept_ = sign * twin.dual_coef_, sign * twin.intercept_
    twin._n_support = np.resize(model.counts, max(2, len(model.counts))).astype(np.int32)
    twin._probA, twin._probB = np.empty((2, 0)) if model.sigmoids is None else np.array(model.sigmoids, order="C")
    twin._effective_probability = model.sigmoids is not None


def dense_kernel(X: Any, Z: Any, metric: str, gamma: float) -> Any:
    """scikit-learn's chi2 kernel takes no sparse rows."""
    from sklearn.metrics.pairwise import pairwise_kernels  # slow to import

    X, Z = (rows.toarray() if sp.issparse(rows) else np.array(rows, np.float64) for rows in (X, Z))
    return pairwise_kernels(X, Z, metric, gamma=gamma)
