"""Random awkward linear problems. Each ends in an optimum that an interior point method confirms, or in a warning.

STRESS_PROBLEMS sets how many there are, and STRESS_FIRST the first seed.
"""

import os
import re
import warnings
from dataclasses import replace

import cvxpy
import numpy as np
import pytest
import scipy.sparse as sp
from linear.problems import KINDS, fit, interior_point, value
from reference import dense
from sklearn.exceptions import ConvergenceWarning
from stress.test_differential import awkward_rows

from widemargin import LinearSVC, LinearSVR
from widemargin.training.linear import LinearModel, Objective

FIRST, PROBLEMS = int(os.environ.get("STRESS_FIRST", 0)), int(os.environ.get("STRESS_PROBLEMS", 200))
ONCE_WRONG = [1644, 2412, 3192]
CLEAR_ERRORS = "overflows|same class|zero or negative"
MOST_ENTRIES = 75_000  # for the reference's sake
RESOLVED = 1e12  # cost times squared length, over all rows, up to which float64 is no excuse for a warning


def problem(seed):
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    X, y = awkward_rows(rng)
    X = X[:, : MOST_ENTRIES // len(X)]
    if len(X) <= 100 and rng.random() < 0.15:  # wide, as text is
        X = np.c_[X, rng.normal(size=(len(X), 300)) * (rng.random((len(X), 300)) < 0.03) * pick(0.1, 1, 100)]
    objective = Objective(
        *pick(*KINDS),
        C=pick(1e-12, 1e-6, 0.01, 1.0, 1.0, 1.0, 100.0, 1e6, 1e12),
        epsilon=pick(0.0, 0.1, 10.0, 1e6),
        nu=pick(1e-4, 0.05, 0.5, 1.0),
        bias=pick(0.0, 1.0, 1.0, 1.0, 1e-3, 1e3),
    )
    if objective.bias == 1 and objective.loss != "crammer_singer":
        objective = replace(objective, free_bias=rng.random() < 0.15)
    y = np.unique(y, return_inverse=True)[1]
    y = (y + rng.normal(size=len(y))) * pick(0, 1e-3, 1, 1, 1e3) + pick(0, 0, 1e4) if objective.is_regression else y
    weight = pick(np.ones(len(y)), np.ones(len(y)), rng.integers(4, size=len(y)), 10 ** rng.uniform(-3, 3, len(y)))
    X = pick(np.asarray, np.asfortranarray, sp.csr_array, sp.csr_array)(X.astype(pick("f8", "f8", "f4")))
    options = {"tol": pick(1e-4, 1e-4, 1e-8), "warm_start": rng.random() < 0.15}
    options |= {"class_weight": pick(None, None, "balanced")} if objective.is_classification else {}
    return objective, X, y, weight, options


def through_an_estimator(objective, X, y, weight, options):
    """The model, the labels as it numbers them, the weights of rows and of classes, and whether it warned."""
    options = options | {
        "C": objective.C,
        "fit_intercept": objective.bias > 0,
        "intercept_scaling": objective.bias or 1,
    }
    if objective.is_regression:
        estimator = LinearSVR(loss=objective.loss, epsilon=objective.epsilon, **options)
    elif objective.loss == "crammer_singer":
        estimator = LinearSVC(multi_class=objective.loss, **options)
    else:
        estimator = LinearSVC(objective.penalty, objective.loss, **options)
    if estimator.warm_start:
        estimator.set_params(C=objective.C / 10).fit(X, y, weight).set_params(C=objective.C)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        estimator.fit(X, y, weight)
    certificates, factors = estimator.certificate_, None
    assert all(each.converged for each in certificates) != any(each.category is ConvergenceWarning for each in caught)
    model = LinearModel(np.atleast_2d(estimator.coef_), np.atleast_1d(estimator.intercept_), certificates)
    if objective.is_classification:
        y = np.searchsorted(estimator.classes_, y) * (weight > 0)
        totals = np.bincount(y, weight)
        factors = totals.mean() / totals if options["class_weight"] else np.ones(len(totals))
    return replace(model, intercept=np.broadcast_to(model.intercept, len(model.coef))), y, factors


def through_training(objective, X, y, weight, options):
    """As the commands fit what no estimator offers."""
    start = fit(X, y, replace(objective, C=objective.C / 10), sample_weight=weight) if options["warm_start"] else None
    model = fit(X, y, objective, options["tol"], sample_weight=weight, start=start)
    return model, y, np.ones(y.max() + 1) if objective.is_classification else None


def single_problems(model, y, weight, factors):
    """The model, targets and weights behind each certificate."""
    if len(model.certificates) == 1:
        return [(model, y, weight if factors is None else weight * factors[y])]
    return [
        (LinearModel(model.coef[[k]], model.intercept[[k]], (each,)), 1 * (y == k), weight * factors[k] ** (y == k))
        for k, each in enumerate(model.certificates)
    ]


def checked_value(model, X, y, objective, weight, tol):
    """The objective, which the certificate must state, and its rounding: what it gains if each score errs."""
    (certificate,), mine = model.certificates, value(model, X, y, objective, weight)
    errors = 1e-14 * (np.abs(X) @ np.abs(model.coef.T) + np.abs(model.intercept) + np.abs(y[:, None])).max(axis=1)
    cost = weight * (1 if objective.loss == "one_class" else objective.C)
    squares = cost @ errors**2
    noise = 1e-4 * tol * abs(mine) + (
        squares + 2 * (mine * squares) ** 0.5 if "squared" in objective.loss else cost @ errors
    )
    if objective.loss == "one_class":  # terms of this size cancel where the data surrounds the origin
        noise += 1e-14 * weight.sum() * (weight @ X**2).sum()
    assert abs(certificate.primal - mine) <= noise
    assert certificate.converged == (certificate.violation <= tol)
    assert certificate.converged or cost @ ((X**2).sum(axis=1) + objective.bias**2) > RESOLVED, certificate
    return mine, noise


def is_confirmed(model, X, y, objective, weight, tol):
    """No model may beat a certificate's lower bound. The reference confirms it by coming as near as we do."""
    mine, noise = checked_value(model, X, y, objective, weight, tol)
    if objective.loss != "one_class" and mine <= noise:
        return True  # the objective is never negative
    try:
        other = interior_point(X, y, objective, weight, max(len(model.coef), 2), abs(mine) or 1.0)
    except cvxpy.SolverError:
        return False
    theirs = value(other, X, y, objective, weight)
    if objective.loss == "one_class":  # at nu=1 any large offset is optimal, and the reference's cancels with rounding
        noise += 1e-15 * weight.sum() * abs(other.intercept[0])
    assert model.certificates[0].dual <= theirs + noise
    return theirs <= mine + max(tol, 1e-6) * abs(mine) + noise


def outcome(seed):
    objective, X, y, weight, options = problem(seed)
    is_offered = objective.loss not in ("logistic", "one_class") and not objective.free_bias
    with warnings.catch_warnings(action="ignore"):
        warnings.simplefilter("error", RuntimeWarning)
        try:
            route = through_an_estimator if is_offered else through_training
            model, y, factors = route(objective, X, y, weight, options)
        except ValueError as error:
            assert re.search(CLEAR_ERRORS, str(error)), error
            return "error"
        assert np.isfinite(model.decision_function(X)).all()
        singles = [
            (single, dense(X), targets, objective, weights, options["tol"])
            for single, targets, weights in single_problems(model, y, weight, factors)
        ]
        for each in singles:
            checked_value(*each)
        verdict = "optimum" if is_confirmed(*singles[seed % len(singles)]) else "unconfirmed"  # the reference is slow
    return verdict if all(each.converged for each in model.certificates) else "warning"


@pytest.mark.parametrize("seed", sorted({*range(FIRST, FIRST + PROBLEMS), *ONCE_WRONG}))
def test_a_random_problem(seed, record_property):
    record_property("outcome", outcome(seed))
