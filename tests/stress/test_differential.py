"""Random awkward problems. Each ends in an optimum that the reference confirms, or in a clear error or warning.

STRESS_PROBLEMS sets how many there are, STRESS_FIRST the first seed, and STRESS_ROWS one size for them all.
"""

import os
import re
import warnings
from unittest import mock

import numpy as np
import pytest
import scipy.sparse as sp
from reference import dense, gamma_of, gram, kkt_violations, output
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning

import widemargin
from widemargin.training.sharing import SharedKernels

FIRST, PROBLEMS = int(os.environ.get("STRESS_FIRST", 0)), int(os.environ.get("STRESS_PROBLEMS", 300))
ONCE_WRONG, SEARCHES_ONCE_WRONG = [4624, 9808, 10659], [469, 942]
CLEAR_ERRORS = "infeasible|no margin is left|not separable|overflows|same class|greater than one|zero or negative"


def awkward_rows(rng, rows=None):
    n = rng.choice([2, 3, 7, 30, 100, 270, 420, 700, 1500], p=[0.05, 0.05, 0.2, 0.3, 0.2, 0.08, 0.07, 0.04, 0.01])
    n = int(os.environ.get("STRESS_ROWS", rows or n))
    d = rng.choice([1, 2, 5, 20, 100, 400], p=[0.22, 0.22, 0.23, 0.23, 0.08, 0.02])
    y = rng.permutation(n) % min(n, rng.choice([2, 2, 3, 5]))
    X = rng.normal(size=(n, d)) + rng.choice([0, 1, 5]) * rng.normal(size=(5, d))[y]
    for change in rng.choice(12, rng.integers(3)):
        X = [
            X[rng.integers(max(1, n // 3), size=n)],  # duplicates, with any labels
            np.c_[X, np.full(n, 10.0 ** rng.integers(7))],
            X * 10.0 ** rng.integers(-8, 9),
            X * 10.0 ** rng.integers(-3, 4, X.shape[1]),
            X + 10.0 ** rng.integers(4),
            np.round(X),
            X * (rng.random(X.shape) < 0.2),
            X * np.where(np.arange(n) == 0, 1e4, 1)[:, None],
            X * 0,
            X,
            X * (rng.random(X.shape) < 0.02),
            X * (rng.random(X.shape) < 0.1) + rng.normal(size=X.shape[1]),
        ][change]
        y = np.where(np.arange(n) == 0, 9, y) if change == 9 else y
    return X, y


def problem(seed, rows=None):
    rng = np.random.default_rng(seed)
    X, y = awkward_rows(rng, rows)
    name = rng.choice(["SVC", "SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"])
    kernel = str(rng.choice(["rbf", "rbf", "linear", "poly", "sigmoid", "laplacian", "chi2", "precomputed"]))
    choices = {
        "gamma": ["scale", "scale", "auto", 0.0, 1e-7, 0.1, 1e4],
        "coef0": [0.0, 1.0, -1.0],
        "degree": [0, 1, 2, 3, 5],
        "C": [1e-6, 0.01, 1.0, 1.0, 100.0, 1e6, np.inf],
        "nu": [1e-4, 0.05, 0.3, 0.5, 1.0],
        "epsilon": [0.0, 0.1, 10.0],
        "tol": [1e-3, 1e-3, 1e-7],
        "shrinking": [True, True, False],
        "cache_size": [None, None, None, 0.02],
        "class_weight": [None, None, "balanced"],
        "probability": [False] * 5 + [True],
    }
    model = getattr(widemargin, name)(kernel=kernel, max_iter=3 * 10**6)
    model.set_params(**{k: v[rng.integers(len(v))] for k, v in choices.items() if k in model.get_params()})
    model.set_params(**{"random_state": 0} if "SVC" in name else {})
    y = (y + rng.normal(size=len(y))) * rng.choice([1e-3, 1, 1e3]) if "SVR" in name else y
    weights = [None, None, rng.integers(4, size=len(y)) * 1.0, 10 ** rng.uniform(-3, 3, len(y))][rng.integers(4)]
    X = (np.abs(X) if kernel == "chi2" else X).astype(rng.choice(["f8", "f8", "f4"]))
    if kernel == "precomputed":
        return model, dense(X) @ dense(X).T, y, weights
    return model, [np.asarray, np.asfortranarray, sp.csr_array][rng.integers(3)](X), y, weights


def outcome(seed):
    model, X, y, weights = problem(seed)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        warnings.simplefilter("error", RuntimeWarning)
        try:
            model.fit(X, y, sample_weight=weights)
        except ValueError as error:
            assert re.search(CLEAR_ERRORS, str(error)), error
            return "error"
        assert np.isfinite(output(model, X)).all()
        assert not hasattr(model, "predict_proba") or np.isfinite(model.predict_proba(X)).all()
    converged = np.array([certificate.converged for certificate in model.certificate_])
    assert converged.all() != any(issubclass(each.category, ConvergenceWarning) for each in caught)
    return verdict(model, X, y, weights)


def verdict(model, X, y, weights):
    assert all(each.status != "max_iter" for each in model.certificate_), "it would not have ended"
    if not all(each.converged for each in model.certificate_):
        return "warning"
    weights = np.ones(len(y)) if weights is None else weights
    gamma = None if model.kernel == "precomputed" else gamma_of(model, X, weights)
    if gamma and model.kernel != "linear":  # one of these is a quadrature, and a variance of zero is rounded
        spreads = (1 / gamma, 1 / (gamma := model._model.kernel.gamma))
        assert spreads[0] == pytest.approx(spreads[1], rel=1e-4) or spreads[1] == 1
    if (excess := kkt_violations(model, X, y, weights, gamma).max() - model.tol) > 0:  # the reference rounds too
        terms = np.abs(gram(model, X, gamma=gamma)[:, model.support_]) @ np.abs(dense(model.dual_coef_)).sum(axis=0)
        assert excess <= 2e-15 * terms.max()
    return "optimum"


@pytest.mark.parametrize("seed", sorted({*range(FIRST, FIRST + PROBLEMS), *ONCE_WRONG}))
def test_a_random_problem(seed, record_property):
    record_property("outcome", outcome(seed))


def search_outcomes(seed):
    """Of a search that stores its Gram matrix, and starts each C from the one below."""
    model, X, y, weights = problem(seed, rows=400)
    model.set_params(max_iter=-1, cache_size=None, kernel=model.kernel.replace("precomputed", "linear"))
    train, fitted = np.flatnonzero(np.arange(len(y)) % 10 != 9), []
    grid = {"C": [0.01, 1, 100, 1e4]} if "C" in model.get_params() else {"nu": [0.05, 0.3, 0.7]}
    search = widemargin.GridSearchCV(
        model, grid, scoring=lambda svm, *_: fitted.append(svm) or 0.0, cv=[(train, train[:2])], refit=False
    )
    with warnings.catch_warnings(action="error"), mock.patch.object(SharedKernels, "worth_storing", lambda *_: True):
        for expected in (UserWarning, FitFailedWarning):
            warnings.simplefilter("ignore", expected)
        try:
            search.fit(X, y, sample_weight=weights)
        except ValueError as error:
            assert re.search(CLEAR_ERRORS, str(error)), error
    found = [verdict(svm, X[train], y[train], None if weights is None else weights[train]) for svm in fitted]
    return found + ["error"] * (len(*grid.values()) - len(found))


@pytest.mark.parametrize("seed", sorted({*range(FIRST, FIRST + PROBLEMS // 10), *SEARCHES_ONCE_WRONG}))
def test_a_random_search(seed, record_property):
    record_property("outcomes", search_outcomes(seed))
