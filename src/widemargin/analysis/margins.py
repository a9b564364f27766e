"""Reads each training row's multiplier, bound and margin from a fitted model."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from widemargin.analysis.report import AT_BOUND, MarginReport, Problems
from widemargin.analysis.unwrapping import unwrap
from widemargin.estimators.base import KernelEstimator
from widemargin.estimators.classifiers import KernelClassifier, NuSVC
from widemargin.estimators.regressors import KernelRegressor, NuSVR
from widemargin.estimators.validation import check_column, check_targets, check_weights
from widemargin.kernels.custom import count_rows, take_rows
from widemargin.kernels.functions import KernelFunction
from widemargin.machine.arrays import Array
from widemargin.machine.threads import threads
from widemargin.training.model import VALUES_AT_A_TIME, Model
from widemargin.training.tasks import class_pairs

NOT_AS_FITTED = "Pass the X, y and sample_weight that the model was fitted to, in the same order"


def margin_report(
    model: Any, X: Any, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
) -> MarginReport:
    """Say what part each training row plays in a fitted model, and which rows look mislabelled.

    Parameters
    ----------
    model : SVC, NuSVC, SVR, NuSVR or OneClassSVM
        Fitted. It may be the last step of a pipeline, or the best estimator of a search.
    X, y, sample_weight
        What was passed to `fit`. Anything else is refused, since the multipliers belong to those rows.

    Examples
    --------
    >>> from widemargin import SVC, margin_report
    >>> X, y = [[0], [1], [3], [4]], ["a", "a", "b", "b"]
    >>> report = margin_report(SVC(kernel="linear").fit(X, y), X, y)
    >>> report.role.tolist(), round(report.width, 6)
    (['none', 'free', 'free', 'none'], 2.0)
    """
    svm, rows = unwrap(model, X)
    check_same_rows(svm, rows)
    weights = check_weights(sample_weight, count_rows(rows))
    with threads(svm.n_jobs):
        if isinstance(svm, KernelClassifier):
            problems = of_classifier(svm, rows, check_column(svm, y, len(weights)), weights)
        elif isinstance(svm, KernelRegressor):
            problems = of_regressor(svm, rows, check_targets(svm, y, len(weights)), weights)
        else:
            problems = of_one_class(svm._model, rows, weights)
    certificates = svm._model.certificates
    if any(each.primal is None for each in certificates):  # an indefinite kernel has no lengths
        unknown = np.full(len(problems.norm), np.nan)
        problems = replace(problems, norm=unknown, width=problems.width if problems.kind == "regression" else unknown)
    # A fit that was lost in rounding, or left no margin, promised nothing to hold the rows to.
    if certificates and not any(each.status in ("precision", "no_margin") for each in certificates):
        check_optimal(problems, 2 * max(svm.tol, *(each.violation for each in certificates)) + 1e-6)
    index = X.index if hasattr(X, "iloc") else None
    return MarginReport(type(svm).__name__, problems, np.arange(len(weights)), index)


def check_same_rows(svm: KernelEstimator, X: Any) -> None:
    model = svm._model
    if count_rows(X) != svm.shape_fit_[0]:
        raise ValueError(f"X has {count_rows(X)} rows, but the model had {svm.shape_fit_[0]}. {NOT_AS_FITTED}.")
    if isinstance(model.kernel, KernelFunction) and len(model.support):
        given = X[model.support]
        given = sp.csr_array(given) if sp.issparse(model.vectors) else given
        # A pipeline's transform may round differently from its fit_transform.
        if abs(given - model.vectors).max() > 1e-5 * abs(model.vectors).max():
            raise ValueError(f"The model's support vectors are not at their places in X. {NOT_AS_FITTED}.")


def check_optimal(problems: Problems, allowed: float) -> None:
    """Other labels or weights than the fit's show as a breach of the KKT conditions that it was certified to meet."""
    excess, roles = problems.margin - problems.edge, problems.roles
    breach = (problems.alpha > problems.C * (1 + 1e-6)) | ((roles > 0) & (excess > allowed))
    breach |= (roles < 2) & (problems.C > 0) & (excess < -allowed)
    if breach.any():
        row = np.flatnonzero(breach.any(axis=1))[0]
        raise ValueError(f"Row {row} does not agree with its multiplier. {NOT_AS_FITTED}, and change no parameter.")


def coefficients(model: Model, rows: int) -> Array:
    """(rows, problems that each takes part in), with zeros for the rows that are not support vectors."""
    coef = np.zeros((rows, len(model.coef)))
    coef[model.support] = model.coef.T
    return coef


def norms(model: Model, coef: Array, f: Array, problem: Array) -> Array:
    """‖w‖ of each problem, from ‖w‖² = Σ coef · (f − bias)."""
    terms = coef * (f - model.intercept[problem])
    lengths: Array = np.sqrt(np.maximum(np.bincount(problem.ravel(), terms.ravel(), len(model.intercept)), 0))
    return lengths


def of_classifier(svm: KernelClassifier, X: Any, y: Array, weights: Array) -> Problems:
    model, classes = svm._model, svm.classes_
    numbers = {label: code for code, label in enumerate(classes.tolist())}
    codes = np.array([numbers.get(label, -1) for label in y.tolist()])
    if (codes[model.support] != np.repeat(np.arange(len(classes)), model.counts)).any():
        raise ValueError(f"The support vectors had other labels than those in y. {NOT_AS_FITTED}.")
    known, own = (codes >= 0)[:, None], np.maximum(codes, 0)[:, None]  # a class without weight is in no pair
    (i, j), column = class_pairs(len(classes)), np.arange(len(classes) - 1)
    pair_of = np.zeros((len(classes), len(classes)), np.intp)
    pair_of[i, j] = pair_of[j, i] = np.arange(len(i))
    rival = column + (column >= own)
    problem = pair_of[own, rival]

    f, step = np.empty(problem.shape), max(1024, VALUES_AT_A_TIME // len(i))
    for part in (slice(top, top + step) for top in range(0, len(y), step)):
        f[part] = np.take_along_axis(model.decisions(take_rows(X, part)), problem[part], axis=1)
    coef = coefficients(model, len(y))
    weight = np.broadcast_to(known * weights[:, None] * svm.class_weight_[own], coef.shape)
    if isinstance(svm, NuSVC):  # Σα = ν · Σ bounds, which gives the C that is equivalent
        mass, total = (np.bincount(problem.ravel(), each.ravel()) for each in (np.abs(coef), weight))
        C = (mass / (svm.nu * total))[problem] * weight
    else:
        C = bounds(svm.C, weight)
    margin, norm = np.where(known, np.where(own < rival, f, -f), np.nan), norms(model, coef, f, problem)
    with np.errstate(divide="ignore"):
        width = 2 / norm
    columns = {"label": y}
    return Problems("classification", np.abs(coef), C, margin, problem, norm, width, columns, classes, codes)


def of_regressor(svm: KernelRegressor, X: Any, y: Array, weights: Array) -> Problems:
    model = svm._model
    coef, f, C = coefficients(model, len(y)), model.decisions(X), bounds(svm.C, weights[:, None])
    residual, problem = y[:, None] - f, np.zeros(f.shape, np.intp)
    epsilon = found_epsilon(coef, C, residual) if isinstance(svm, NuSVR) else float(svm.epsilon)
    margin, norm = epsilon - np.abs(residual), norms(model, coef, f, problem)
    columns = {"target": y, "residual": residual[:, 0]}
    return Problems("regression", np.abs(coef), C, margin, problem, norm, np.array([2 * epsilon]), columns)


def found_epsilon(coef: Array, C: Array, residual: Array) -> float:
    """A NuSVR's tube holds the rows below their bounds and no support vector strictly inside it."""
    below, outward = np.abs(coef) < AT_BOUND * C, np.sign(coef) * residual
    inner = np.abs(residual[below]).max(initial=0.0)
    outer = outward[coef != 0].min(initial=math.inf)
    return max(0.0, float(inner if math.isinf(outer) else (inner + outer) / 2))


def of_one_class(model: Model, X: Any, weights: Array) -> Problems:
    coef, f = coefficients(model, len(weights)), model.decisions(X)
    problem = np.zeros(f.shape, np.intp)
    norm = norms(model, coef, f, problem)
    with np.errstate(divide="ignore", invalid="ignore"):
        return Problems("one-class", coef, weights[:, None], f, problem, norm, -model.intercept / norm, {})


def bounds(C: float, weight: Array) -> Array:
    """C · weight, where no weight means no bound even at C = ∞."""
    return np.where(weight > 0, C, 0.0) * weight
