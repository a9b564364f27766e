"""Data for the linear tests, the objectives written out plainly, and an independent solver."""

import cvxpy as cp
import numpy as np

from widemargin.solvers.control import Control
from widemargin.training.linear import LIBLINEAR_TYPES, LinearModel, Objective, train_linear

KINDS = sorted(set(LIBLINEAR_TYPES.values()))


def sample(objective, rows, features, classes=2, density=1.0, noise=1.0, seed=0):
    """Rows off the origin, with targets that suit the objective."""
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(rows, features)) + 0.5) * (rng.random((rows, features)) < density)
    scores = X @ rng.normal(size=(features, classes))
    scores = (scores - scores.mean(axis=0)) / (scores.std(axis=0) + 1e-9) + noise * rng.normal(size=scores.shape)
    if objective.is_regression:
        return X, 3 * scores[:, 0] + 1
    y = scores.argmax(axis=1)
    y[:classes] = np.arange(classes)
    return X, y


def fit(X, y, objective, tol=1e-4, max_iter=1000, **options):
    return train_linear(X, y, objective, Control(tol, max_iter), **options)


def value(model, X, y, objective, weight=None):
    """The objective at a model, summed over its problems."""
    weight = np.ones(X.shape[0]) if weight is None else weight
    z = X.astype(float) @ model.coef.T + model.intercept
    if objective.loss == "one_class":
        hinges = weight @ np.maximum(0, -z[:, 0])
        return np.sum(model.coef**2) / 2 + model.intercept[0] * objective.nu * weight.sum() + hinges
    w = model.coef
    if objective.bias and not objective.free_bias:
        w = np.column_stack([w, model.intercept / objective.bias])
    if objective.loss == "crammer_singer":
        if z.shape[1] == 1:
            z, w = np.hstack([-z, z]) / 2, np.vstack([-w, w]) / 2
        own = y[:, None] == np.arange(z.shape[1])
        losses = (z + ~own).max(axis=1) - z[own]
    else:
        if objective.is_regression:
            excess = np.abs(z - y[:, None]) - objective.epsilon
        else:
            excess = 1 - z * np.where(y[:, None] == (np.arange(z.shape[1]) if z.shape[1] > 1 else 1), 1, -1)
        losses = np.logaddexp(0, excess - 1) if objective.loss == "logistic" else np.maximum(excess, 0)
        losses = (losses**2 if objective.loss.startswith("squared") else losses).sum(axis=1)
    return (np.abs(w).sum() if objective.penalty == "l1" else np.sum(w**2) / 2) + objective.C * weight @ losses


def interior_point(X, y, objective, weight, classes=2, size=1.0):
    """The optimal model by Clarabel. `size` is roughly the objective's, and brings the problem to unit scale."""
    is_joint, is_l1 = objective.loss == "crammer_singer", objective.penalty == "l1"
    columns = classes if objective.is_classification and (classes > 2 or is_joint) else 1
    rows = np.column_stack([X, np.full(len(X), objective.bias_feature)])
    is_held = np.append(np.ones(X.shape[1]), not (objective.free_bias or objective.loss == "one_class"))
    cost = weight / size * (1 if objective.loss == "one_class" else objective.C)
    unit = (np.abs(y).max() or 1.0) if objective.is_regression else 1.0  # of the scores
    unit = size / weight.sum() if objective.loss == "one_class" else unit
    scales = 1 / np.maximum(np.abs(rows).max(axis=0) / unit, is_held / (size if is_l1 else size**0.5))[:, None]

    scaled = cp.Variable((rows.shape[1], columns))
    z, held = (
        rows * scales.T / unit @ scaled,
        cp.multiply(is_held[:, None] * scales / size ** (1 if is_l1 else 0.5), scaled),
    )
    total = cp.sum(cp.abs(held)) if is_l1 else cp.sum_squares(held) / 2
    own = y[:, None] == (np.arange(columns) if columns > 1 else 1)
    if objective.loss == "one_class":
        total += objective.nu * cost.sum() * scales[-1, 0] * scaled[-1, 0] + unit * cost @ cp.pos(-z[:, 0])
    elif is_joint:
        total += cost @ cp.max(z + 1.0 * ~own - cp.sum(cp.multiply(z, own), axis=1, keepdims=True), axis=1)
    elif objective.loss == "logistic":
        total += cp.sum(cost @ cp.logistic(cp.multiply(z, 1 - 2.0 * own)))
    else:
        is_squared = objective.loss.startswith("squared")
        factors = unit * cost[:, None] ** (0.5 if is_squared else 1)
        if objective.is_regression:
            excess = cp.abs(z - y[:, None] / unit) - objective.epsilon / unit
        else:
            excess = 1 - cp.multiply(z, 2.0 * own - 1)
        losses = cp.multiply(factors, cp.pos(excess))
        total += cp.sum_squares(losses) if is_squared else cp.sum(losses)
    cp.Problem(cp.Minimize(total)).solve(solver=cp.CLARABEL)
    if scaled.value is None:
        raise cp.SolverError
    w = (scales * scaled.value).T
    w = np.diff(w, axis=0) if columns == 2 else w
    return LinearModel(w[:, :-1], w[:, -1] * objective.bias_feature)


def assert_certified(model, X, y, objective, weight=None, tol=1e-4):
    for certificate in model.certificates:
        assert certificate.converged, certificate
        assert 0 <= certificate.violation <= tol
    primal = sum(certificate.primal for certificate in model.certificates)
    np.testing.assert_allclose(primal, value(model, X, y, objective, weight), rtol=1e-6, atol=1e-9)


def objectives(**options):
    return [Objective(loss, penalty, **options) for loss, penalty in KINDS]


def name(parameter):
    if isinstance(parameter, Objective):
        return f"{parameter.loss}-{parameter.penalty}-bias{parameter.bias}{'-free' * parameter.free_bias}"
    return getattr(parameter, "__name__", None)
