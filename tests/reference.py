"""Plain float64 statements of what the library computes, written without any of its code."""

import itertools

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist


def dense(X):
    return np.asarray(X.toarray() if sp.issparse(X) else X, dtype=float)


def kernel_matrix(kernel, A, B, gamma=1.0, coef0=0.0, degree=3):
    A, B = dense(A), dense(B)
    if kernel in ("linear", "poly", "sigmoid"):
        dots = A @ B.T
        if kernel == "linear":
            return dots
        return (gamma * dots + coef0) ** degree if kernel == "poly" else np.tanh(gamma * dots + coef0)
    return np.exp(-gamma * distances(kernel, A, B))


def distances(kernel, A, B):
    if kernel != "chi2":
        return cdist(A, B, "sqeuclidean" if kernel == "rbf" else "cityblock")
    total = np.zeros((len(A), len(B)))
    for j in np.flatnonzero(A.any(axis=0) | B.any(axis=0)):
        total += (A[:, j, None] - B[:, j]) ** 2 / np.maximum(A[:, j, None] + B[:, j], 1e-300)
    return total


def gamma_of(model, X, weights):
    if not isinstance(model.gamma, str):
        return model.gamma
    X, shares = dense(X), weights / weights.sum()
    if model.gamma == "auto":
        return 1 / X.shape[1]
    if model.kernel in ("laplacian", "chi2"):
        spread = shares @ distances(model.kernel, X, X) @ shares
    else:
        spread = shares @ np.square(X - shares @ X.mean(axis=1)).sum(axis=1)
    return 1 / spread if spread else 1.0


def gram(model, X, rows=None, weights=None, gamma=None):
    """K(rows, X) for a model fitted to X."""
    if model.kernel == "precomputed":
        return dense(X if rows is None else rows)
    rows = X if rows is None else rows
    if callable(model.kernel):
        return model.kernel(rows, X)
    if gamma is None:
        gamma = gamma_of(model, X, np.ones(X.shape[0]) if weights is None else weights)
    return kernel_matrix(model.kernel, rows, X, gamma, model.coef0, model.degree)


def problems(model, y, weights):
    """Each binary problem as (signs or None, row weights, coefficients for all rows, bias), from public attributes."""
    stored = np.zeros((model.dual_coef_.shape[0], len(weights)))
    stored[:, model.support_] = dense(model.dual_coef_)
    if not hasattr(model, "classes_"):
        yield None, weights, stored[0], model.intercept_[0]
        return
    flip = -1 if len(model.classes_) == 2 else 1
    for pair, (i, j) in enumerate(itertools.combinations(range(len(model.classes_)), 2)):
        first, second = y == model.classes_[i], y == model.classes_[j]
        weight = weights * (first * model.class_weight_[i] + second * model.class_weight_[j])
        coef = first * stored[j - 1] + second * stored[i]
        yield first * 1.0 - second, weight, flip * coef, flip * model.intercept_[pair]


def decisions(model, X, y, rows, weights=None):
    """The decision value of each pair, positive for its first class."""
    weights = np.ones(len(y)) if weights is None else weights
    K = gram(model, X, rows, weights)
    return np.column_stack([K @ coef + bias for _, _, coef, bias in problems(model, y, weights)])


def violation(residual, beta, lo, hi, bias=None):
    """LIBSVM's stopping measure for variables with one sum, which `bias` must also meet."""
    slack = 1e-11 * np.abs(beta).max()
    assert np.all((lo - slack <= beta) & (beta <= hi + slack)), "a multiplier is outside its box"
    up, down = residual[beta < hi - slack].max(initial=-np.inf), residual[beta > lo + slack].min(initial=np.inf)
    return max(up - down, 0) if bias is None else max(up - down, up - bias, bias - down, 0)


def assert_sum(beta, total, cancelled=0):
    assert abs(beta.sum() - total) <= 1e-9 * np.abs(beta).sum() + 1e-13 * cancelled, (
        "the multipliers have the wrong sum"
    )


def problem_violation(model, sign, weight, coef, bias, f, y):
    if hasattr(model, "offset_"):
        assert_sum(coef, model.nu * weight.sum())
        return violation(-f, coef, 0, weight, bias)
    if sign is not None:
        assert_sum(coef, 0)
        C = np.abs(coef).sum() / (model.nu * weight.sum()) if hasattr(model, "nu") else model.C
        lo, hi = np.where(sign < 0, -C * weight, 0), np.where(sign > 0, C * weight, 0)
        return violation(sign - f, coef, lo, hi, bias)
    assert_sum(coef, 0, cancelled=model.C * weight.sum() if hasattr(model, "nu") else 0)
    above, below, bound = np.maximum(coef, 0), np.minimum(coef, 0), model.C * weight
    if hasattr(model, "nu"):
        assert np.abs(coef).sum() <= model.nu * bound.sum() * (1 + 1e-9)
        return max(violation(y - f, above, 0, bound), violation(y - f, below, -bound, 0))
    residual, zero = np.r_[y - f - model.epsilon, y - f + model.epsilon], np.zeros(len(y))
    return violation(residual, np.r_[above, below], np.r_[zero, -bound], np.r_[bound, zero], bias)


def kkt_violations(model, X, y, weights=None, gamma=None):
    """The violation of each of a fitted model's problems. Asserts that they are feasible."""
    y = np.asarray(y)
    weights = np.ones(len(y)) if weights is None else np.asarray(weights, float)
    K, found = gram(model, X, weights=weights, gamma=gamma), []
    for sign, weight, coef, bias in problems(model, y, weights):
        used = weight > 0
        assert not coef[~used].any(), "a row without weight is a support vector"
        parts = (None if sign is None else sign[used], weight[used], coef[used], bias, (K @ coef)[used], y[used])
        found.append(problem_violation(model, *parts))
    return np.array(found)


def assert_optimal(model, X, y, weights=None):
    """The model says that it converged, and it did."""
    assert all(certificate.converged for certificate in model.certificate_)
    assert kkt_violations(model, X, y, weights).max() <= model.tol * 1.001


def blobs(n, classes=2, features=4, spread=1.0, seed=0):
    """Overlapping classes of equal size, in shuffled order."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(n) % classes
    return spread * rng.normal(size=(n, features)) + rng.normal(size=(classes, features))[y], y


def output(model, X):
    return getattr(model, "decision_function", model.predict)(X)
