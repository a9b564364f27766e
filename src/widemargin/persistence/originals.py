"""LIBSVM's and LIBLINEAR's model files, as estimators."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from widemargin.estimators.classifiers import SVC, NuSVC
from widemargin.estimators.linear import LinearSVC, LinearSVR
from widemargin.estimators.outliers import OneClassSVM
from widemargin.estimators.regressors import SVR, NuSVR
from widemargin.formats import liblinear_model, libsvm_model
from widemargin.formats.columns import with_width
from widemargin.formats.files import FileName, atomic_write, shown
from widemargin.kernels.functions import KernelFunction
from widemargin.machine.arrays import Array
from widemargin.training.linear import LIBLINEAR_TYPES, LinearModel
from widemargin.training.model import Model
from widemargin.training.tasks import class_pairs

KERNEL_ESTIMATORS = dict(zip(libsvm_model.SVM_TYPES, (SVC, NuSVC, OneClassSVM, SVR, NuSVR), strict=True))


def load_libsvm(path: FileName, n_features: int | None = None, first_index: int | None = None) -> Any:
    """A LIBSVM model as the fitted estimator of its type. C and nu are not in the file, and keep their defaults.

    Parameters
    ----------
    n_features : int, optional
        The width of the rows to predict, if that is more than the support vectors show.
    first_index : 0 or 1, optional
        The index of the feature in column 0. By default 1, unless the file has a feature 0.
    """
    saved = libsvm_model.read_model(path, first_index)
    model, estimator = saved.model, KERNEL_ESTIMATORS[saved.svm_type]()
    if isinstance(model.kernel, KernelFunction):
        name, gamma, coef0, degree = model.kernel
        estimator.set_params(kernel=name, gamma=gamma, coef0=coef0, degree=degree)
        width = checked_width(path, model.vectors.shape[1], n_features)
        model, height = replace(model, vectors=with_width(sp.csr_array(model.vectors), width)), len(model.support)
    else:
        estimator.set_params(kernel="precomputed")
        height = width = checked_width(path, int(model.support.max(initial=0)) + 1, n_features)
    if saved.labels is not None:
        model = reordered(model, order := class_order(path, saved.labels))
        estimator.set_params(probability=model.sigmoids is not None)
        estimator.classes_, estimator.class_weight_ = saved.labels[order], np.ones(len(order))
    estimator.n_features_in_ = width
    estimator._adopt(model, (height, width))
    return estimator


def checked_width(path: FileName, least: int, n_features: int | None) -> int:
    if n_features is not None and n_features < least:
        raise ValueError(f"{shown(path)} uses {least} features, which is more than n_features={n_features}.")
    return least if n_features is None else n_features


def class_order(path: FileName, labels: Array) -> Array:
    """The originals list classes as they first appear, and scikit-learn's tools expect them sorted."""
    if len(labels) < 2:
        raise ValueError(f"{shown(path)} was trained on one class, and a classifier needs two.")
    return np.argsort(labels)


def reordered(model: Model, order: Array) -> Model:
    """The same model, with its class `order[k]` as class k."""
    i, j = class_pairs(len(order))
    pair_of = np.zeros((len(order), len(order)), np.intp)
    pair_of[i, j] = pair_of[j, i] = np.arange(len(i))
    pairs, signs = pair_of[order[i], order[j]], np.sign(order[j] - order[i])
    places, blocks = [np.arange(*model.offsets[old : old + 2]) for old in order], []
    for new, old in enumerate(order):
        rivals = np.delete(order, new)
        turned = (np.arange(len(rivals)) >= new) != (rivals > old)
        blocks.append(np.where(turned, -1, 1)[:, None] * model.coef[np.ix_(rivals - (rivals > old), places[new])])
    taken = np.concatenate(places)
    return replace(
        model,
        vectors=None if model.vectors is None else model.vectors[taken],
        support=model.support[taken],
        counts=model.counts[order],
        coef=np.hstack(blocks),
        intercept=signs * model.intercept[pairs],
        sigmoids=None if model.sigmoids is None else model.sigmoids[:, pairs] * [np.abs(signs), signs],
    )


def save_libsvm(estimator: Any, path: FileName, first_index: int = 1) -> None:
    """Write a fitted kernel estimator for `svm-predict`, with its column 0 as the feature `first_index`.

    The format needs integer labels, and has no Laplacian, chi2 or callable kernel.
    """
    svm_type = next((name for name, kind in KERNEL_ESTIMATORS.items() if isinstance(estimator, kind)), None)
    if svm_type is None:
        raise ValueError(f"A LIBSVM model file holds one of widemargin's kernel estimators, and not {estimator!r}.")
    check_is_fitted(estimator)
    labels = getattr(estimator, "classes_", None)
    with atomic_write(path) as file:
        libsvm_model.write_model(
            file, libsvm_model.LibsvmModel(svm_type, estimator._model, labels, first_index=first_index)
        )


def load_liblinear(path: FileName, n_features: int | None = None) -> Any:
    """A LIBLINEAR model as a fitted `LinearSVC`, `LinearSVR` or linear `OneClassSVM`. Column 0 is feature 1.

    A logistic model becomes a `LinearSVC` with its weights. `n_features` may add features that the model ignores.
    """
    saved = liblinear_model.read_model(path)
    objective, coef, intercept = saved.objective, saved.model.coef, saved.model.intercept
    width = checked_width(path, coef.shape[1], n_features)
    coef = np.ascontiguousarray(np.pad(coef, [(0, 0), (0, width - coef.shape[1])]))
    estimator: Any
    if objective.loss == "one_class":  # the normal vector serves as the one support vector
        estimator, vectors = OneClassSVM(kernel="linear"), sp.csr_array(coef)
        model = Model(KernelFunction("linear"), vectors, np.arange(1), np.array([1]), np.ones((1, 1)), intercept)
        estimator._adopt(model, coef.shape)
    else:
        estimator = LinearSVR() if saved.labels is None else LinearSVC(penalty=objective.penalty)
        if objective.loss != "logistic":
            estimator.set_params(**{"multi_class" if objective.loss == "crammer_singer" else "loss": objective.loss})
        estimator.set_params(fit_intercept=saved.bias > 0, intercept_scaling=saved.bias if saved.bias > 0 else 1)
        if saved.labels is not None:
            order = class_order(path, saved.labels)
            estimator.classes_, sign = saved.labels[order], order[1] - order[0]
            coef, intercept = (coef[order], intercept[order]) if len(order) > 2 else (sign * coef, sign * intercept)
        estimator._adopt(LinearModel(coef, intercept))
    estimator.n_features_in_ = width
    return estimator


def save_liblinear(estimator: Any, path: FileName) -> None:
    """Write a fitted `LinearSVC` or `LinearSVR` for LIBLINEAR's `predict`, with its column 0 as feature 1."""
    if not isinstance(estimator, LinearSVC | LinearSVR):
        raise ValueError(f"A LIBLINEAR model file holds widemargin's LinearSVC or LinearSVR, and not {estimator!r}.")
    check_is_fitted(estimator)
    objective, model = estimator._objective(), estimator._model
    solver = next(number for number, kind in LIBLINEAR_TYPES.items() if kind == (objective.loss, objective.penalty))
    model = LinearModel(model.coef, np.broadcast_to(model.intercept, model.coef.shape[0]))
    labels = estimator.classes_ if is_classifier(estimator) else None
    with atomic_write(path) as file:
        liblinear_model.write_model(file, liblinear_model.LiblinearModel(solver, model, labels, objective.bias or -1.0))
