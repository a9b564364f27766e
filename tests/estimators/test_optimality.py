"""The kernel estimators reach the optimum, by an independent solver, by scikit-learn and by the KKT conditions."""

from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest
import sklearn.svm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reference import (
    assert_optimal,
    blobs,
    decisions,
    gram,
    kkt_violations,
    output,
    problem_violation,
    problems,
    violation,
)
from sklearn.datasets import make_classification, make_friedman1
from sklearn.exceptions import ConvergenceWarning

import widemargin
from widemargin import SVC, SVR, NuSVC, OneClassSVM

pytestmark = pytest.mark.filterwarnings("ignore::widemargin.TrivialModelWarning")

NAMES = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]


def data_for(name, n, classes=2, **options):
    X, y = blobs(n, classes, **options)
    return X, np.sin(X[:, 0]) + 0.3 * y if "SVR" in name else y


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_objectives_match_a_qp_solver(kernel, device):
    X, y = blobs(60)
    model = SVC(C=3, kernel=kernel, coef0=1, tol=1e-8, **device).fit(X, y)
    sign, beta = 2.0 * y - 1, cp.Variable(60)
    objective = sign @ beta - cp.quad_form(beta, cp.psd_wrap(gram(model, X))) / 2
    alpha = cp.multiply(sign, beta)
    optimum = cp.Problem(cp.Maximize(objective), [alpha >= 0, alpha <= 3, cp.sum(beta) == 0]).solve(cp.CLARABEL)
    (certificate,) = model.certificate_
    assert certificate.dual == pytest.approx(optimum, rel=1e-6)
    assert certificate.primal == pytest.approx(optimum, rel=1e-6)


@pytest.mark.parametrize("max_iter", [30, -1])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_certificate_states_the_true_objectives(max_iter, device):
    X, y = blobs(900)
    model = SVC(C=2, max_iter=max_iter, **device).fit(X, y)
    coef, (certificate,) = model.dual_coef_[0], model.certificate_
    norm = coef @ gram(model, X)[np.ix_(model.support_, model.support_)] @ coef
    slack = np.maximum(0, 1 - (2 * y - 1) * model.decision_function(X))
    assert certificate.dual == pytest.approx(np.abs(coef).sum() - norm / 2, rel=1e-6)
    assert certificate.primal == pytest.approx(norm / 2 + 2 * slack.sum(), rel=1e-6)
    assert certificate.violation == pytest.approx(kkt_violations(model, X, y)[0], abs=1e-10)
    assert certificate.status == ("converged" if max_iter < 0 else "max_iter")


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("name", NAMES)
def test_attributes_match_scikit_learn(name, classes, device):
    X, y = data_for(name, 150, classes)
    ours = getattr(widemargin, name)(tol=1e-8, **device).fit(X, y)
    theirs = getattr(sklearn.svm, name)(tol=1e-8).fit(X, y)
    assert_array_equal(ours.support_, theirs.support_)
    assert_array_equal(ours.n_support_, theirs.n_support_)
    assert_array_equal(ours.support_vectors_, theirs.support_vectors_)
    assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=1e-2, rtol=1e-3)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-4)
    assert_allclose(output(ours, X + 0.1), output(theirs, X + 0.1), atol=1e-4)
    assert np.shape(ours.n_iter_) == np.shape(theirs.n_iter_)


def test_bias_without_a_free_support_vector(device):
    X, y = blobs(40)
    ours, theirs = SVC(C=1e-3, **device).fit(X, y), sklearn.svm.SVC(C=1e-3).fit(X, y)
    assert_array_equal(np.abs(ours.dual_coef_), np.full((1, 40), 1e-3))
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-9)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    name=st.sampled_from(NAMES),
    kernel=st.sampled_from(["linear", "poly", "rbf", "laplacian"]),
    n=st.sampled_from([6, 33, 130, 450, 900]),
    classes=st.integers(2, 3),
    log_c=st.floats(-2, 3),
    tol=st.sampled_from([1e-2, 1e-3, 1e-6]),
    weighted=st.booleans(),
    seed=st.integers(0, 99),
)
def test_kkt_conditions_hold(name, kernel, n, classes, log_c, tol, weighted, seed, device):
    X, y = data_for(name, n, classes, seed=seed, spread=0.5)
    weights = np.random.default_rng(seed).uniform(0.8, 1.25, n) if weighted else None
    model = getattr(widemargin, name)(kernel=kernel, coef0=1, tol=tol, **device)
    model.set_params(**{"C": 10**log_c} if hasattr(model, "C") else {"nu": 0.7})
    assert_optimal(model.fit(X + 1, y, sample_weight=weights), X + 1, y, weights)


@pytest.mark.parametrize("shrinking", [True, False])
@pytest.mark.parametrize("name", NAMES)
def test_problems_of_many_blocks(name, shrinking, device):
    X, y = data_for(name, 2500, spread=1.5)
    assert_optimal(getattr(widemargin, name)(cache_size=8, shrinking=shrinking, **device).fit(X, y), X, y)


def test_free_rows_that_outnumber_a_block_take_few_more_steps():
    X, y = make_classification(3000, 10, flip_y=0.2, random_state=0)
    whole = SVC(C=100, gamma=0.2).fit(X, y)
    assert_optimal(SVC(C=100, gamma=0.2, cache_size=4, max_iter=5 * whole.n_iter_[0]).fit(X, y), X, y)


def test_more_free_rows_than_pivoting_can_afford(device):
    X, y = make_friedman1(2000, noise=1, random_state=0)
    assert_optimal(SVR(C=300, **device).fit(X, y), X, y)


def test_a_tiny_cache_still_holds_the_free_rows_of_a_hard_margin():
    X, y = blobs(420, features=5, spread=3)
    assert_optimal(SVC(C=np.inf, cache_size=0.02, max_iter=200_000).fit(X, y), X, y)


@pytest.mark.parametrize(("rows", "cache_size"), [(250, 0.5), (2000, 33)])
def test_costly_rows_that_outgrow_their_room(rows, cache_size):
    X, y = blobs(rows, features=100, spread=8)
    assert_optimal(SVC(cache_size=cache_size).fit(X, y), X, y)


def test_a_tolerance_far_below_float32(device):
    X, y = blobs(1500, spread=1.5)
    assert_optimal(SVC(C=10, tol=1e-9, **device).fit(X, y), X, y)


@pytest.mark.parametrize("name", ["SVC", "SVR", "OneClassSVM"])
def test_an_indefinite_kernel_ends_at_a_kkt_point(name, device):
    X, y = data_for(name, 500)
    model = getattr(widemargin, name)(kernel="sigmoid", gamma=0.5, coef0=-1, **device).fit(X, y)
    assert_optimal(model, X, y)
    assert model.certificate_[0].gap is None
    assert model.certificate_[0].primal is None


HARD = {
    "unscaled": lambda X, y: (SVC(kernel="linear"), (X + 3) * [1, 1e4, 1e2, 1e3], y),
    "unscaled regression": lambda X, y: (SVR(kernel="linear"), (X + 3) * [1, 1e3, 1e2, 10], X[:, 0] + y),
    "uncentred polynomial": lambda X, y: (SVC(kernel="poly", gamma=0.25), X + 20, y),
    "huge C": lambda X, y: (SVC(C=1e6, gamma=0.05), X, y),
    "contradictory duplicates": lambda X, y: (SVC(C=1e4), np.r_[X[:500], X[:500]], np.r_[y[:500], 1 - y[:500]]),
    "constant columns": lambda X, y: (SVC(C=100, gamma=0.2), np.c_[X, np.full((len(X), 2), 1e6)], y),
    "nu in tiny units": lambda X, y: (NuSVC(kernel="linear"), (X + 2 * y[:, None]) * 1e-5, y),
    "nu in huge units": lambda X, y: (NuSVC(kernel="linear"), (X + 2 * y[:, None]) * 1e6, y),
}


@pytest.mark.parametrize("case", HARD)
def test_hard_problems_finish(case, device):
    model, X, y = HARD[case](*blobs(1200, spread=1.5))
    assert_optimal(model.set_params(max_iter=10**6, **device).fit(X, y), X, y)


def test_a_certificate_near_the_rounding_level_is_true(device):
    X, y = blobs(3000, spread=1.5)
    X = (X + 3) * [1, 1e4, 1e2, 1e3]
    model = SVC(kernel="linear", **device).fit(X, y)
    ((sign, _, coef, bias),) = problems(model, y, np.ones(len(y)))
    w = [float(sum(Fraction(c) * Fraction(x) for c, x in zip(coef, column, strict=True))) for column in X.T]
    assert model.certificate_[0].converged
    assert violation(sign - X @ w, coef, np.minimum(sign, 0), np.maximum(sign, 0), bias) <= 1e-3


@pytest.mark.parametrize("estimator", [SVC, SVR])
def test_a_large_linear_problem_goes_through_w(estimator):
    X, y = blobs(40_000, spread=1.5)
    X, weights = (X + 1) * [1, 100, 10, 0.1], np.arange(len(y)) % 9 * 0.25
    model = estimator(kernel="linear").fit(X, y, sample_weight=weights)
    ((sign, _, coef, bias),) = problems(model, y, weights)
    used, f = weights > 0, X @ (X.T @ coef)
    parts = (None if sign is None else sign[used], weights[used], coef[used], bias, f[used], y[used])
    assert problem_violation(model, *parts) <= 1e-3
    assert np.max(model.n_iter_) < len(model.support_) / 2  # SMO alone takes a step for every two


@pytest.mark.parametrize("tol", [0.5, 0.03, 1e-7])
def test_objectives_bracket_the_optimum_at_any_tol(tol, device):
    X, y = blobs(1500, spread=1.5)
    model = SVC(tol=tol, **device).fit(X, y)
    optimum = SVC(tol=1e-10, **device).fit(X, y).certificate_[0].dual
    assert model.certificate_[0].dual - 1e-10 <= optimum <= model.certificate_[0].primal + 1e-10
    assert_optimal(model, X, y)


def test_a_tolerance_beyond_float64_is_reported(device):
    X, y = blobs(300, spread=1.5)
    with pytest.warns(ConvergenceWarning, match="float64 cannot resolve"):
        model = SVC(kernel="linear", max_iter=10**6, **device).fit(X * 1e9, y)
    assert model.certificate_[0].status == "precision"
    assert model.fit_status_ == 1


def test_hard_margin_is_the_widest(device):
    X, y = blobs(80, spread=0.2)
    w, b = cp.Variable(4), cp.Variable()
    optimum = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2), [cp.multiply(2 * y - 1, X @ w + b) >= 1]).solve(
        cp.CLARABEL
    )
    model = SVC(C=float("inf"), kernel="linear", **device).fit(X, y)
    assert_allclose(np.r_[model.coef_[0], model.intercept_], np.r_[w.value, b.value], atol=1e-5)
    assert model.certificate_[0].dual == pytest.approx(optimum, rel=1e-6)
    assert_optimal(model, X, y)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_hard_margin_refuses_classes_that_touch(kernel, device):
    X, y = blobs(600, spread=0.2)
    with pytest.raises(ValueError, match="not separable"):
        SVC(C=float("inf"), kernel=kernel, **device).fit(np.r_[X, X[:1]], np.r_[y, 1 - y[0]])


def test_nu_out_of_reach(device):
    X, y = blobs(90, spread=5)
    with pytest.raises(ValueError, match=r"infeasible.* 0\.222222\."):
        NuSVC(nu=0.5, **device).fit(X, np.arange(90) < 10)
    NuSVC(nu=0.222222, **device).fit(X, np.arange(90) < 10)
    with pytest.raises(ValueError, match="no margin is left"):
        NuSVC(nu=0.05, kernel="linear", **device).fit(X, y)


@pytest.mark.parametrize("nu", [0.001, 0.1, 1.0])
@pytest.mark.parametrize("n", [200, 1500])
def test_one_class_flags_at_most_nu(n, nu, device):
    X, _ = blobs(n)
    model = OneClassSVM(nu=nu, gamma=0.5, **device).fit(X)
    assert np.mean(model.predict(X) < 0) <= nu
    assert_array_equal(model.predict(X) < 0, model.decision_function(X) < 0)
    assert model.decision_function(X)[model.support_].max() < 2e-3


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
def test_decision_values_are_right_to_float64(kernel, device):
    X, y = blobs(600, 3)
    model = SVC(kernel=kernel, decision_function_shape="ovo", **device).fit(X, y)
    rows = blobs(300, seed=1)[0]
    assert_allclose(model.decision_function(rows), decisions(model, X, y, rows), rtol=0, atol=1e-11)


@pytest.mark.parametrize("classes", [2, 3])
def test_predictions_follow_float64_at_the_boundary(classes, device):
    X, y = blobs(900, classes, spread=1.5)
    model = SVC(C=50, decision_function_shape="ovo", **device).fit(X, y)

    def is_first(rows):
        return (decisions(model, X, y, rows)[:, : classes - 1] > 0).all(axis=1)

    inside, outside = X[is_first(X)][:150], X[~is_first(X)][:150]
    for _ in range(33):  # bisect until the rows are far closer to a boundary than float32 can tell
        middle = (inside + outside) / 2
        first = is_first(middle)[:, None]
        inside, outside = np.where(first, middle, inside), np.where(first, outside, middle)
    rows = np.r_[inside, outside, X * 30, X]
    together = model.predict(rows)
    assert_array_equal(together[:150], 0)
    assert_array_equal(together[:300], [model.predict(row[None])[0] for row in rows[:300]])
