"""`leave_one_out` against refitting for every row."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import svm
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline

from widemargin import SVC, NuSVC, leave_one_out
from widemargin.training import leave_one_out as module
from widemargin.training import removal

pytestmark = pytest.mark.filterwarnings("ignore::widemargin.TrivialModelWarning")


def blobs(sizes, seed=0, spread=1.2, features=3):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return spread * rng.normal(size=(len(sizes), features))[y] + rng.normal(size=(len(y), features)), y


def brute_force(model, X, y, weights=None):
    """Each row's prediction, and whether it is far enough from a tie to be the same for any solver."""
    weights, found, clear = np.ones(len(y)) if weights is None else weights, [], []
    for row in range(len(y)):
        others = np.flatnonzero((np.arange(len(y)) != row) & (weights > 0))
        fitted = clone(model).fit(X[others], y[others], sample_weight=weights[others])
        found.append(fitted.predict(X[[row]])[0])
        clear.append(np.abs(fitted.set_params(decision_function_shape="ovo").decision_function(X[[row]])).min() > 1e-7)
    return np.array(found), np.array(clear)


def assert_exact(X, y, weights=None, reference=svm.SVC, **parameters):
    expected, clear = brute_force(reference(tol=1e-9, **parameters), X, y, weights)
    found = leave_one_out(SVC(tol=1e-6, **parameters), X, y, weights)
    assert clear.mean() > 0.9
    np.testing.assert_array_equal(found[clear], expected[clear])


@pytest.mark.parametrize("sizes", [(40, 35), (25, 20, 20, 15)])
@pytest.mark.parametrize(
    "parameters",
    [
        {"C": 1, "gamma": 0.3},
        {"C": 100, "gamma": 0.3},
        {"C": 10, "gamma": 5},
        {"C": 0.3, "kernel": "linear"},
        {"C": 2, "kernel": "poly", "gamma": 0.2, "coef0": 1},
        {"C": 1, "gamma": 0.3, "class_weight": {0: 5, 1: 0.3}},
        {"C": 3, "gamma": 1, "break_ties": True},
    ],
    ids=str,
)
def test_equals_libsvm_refitted_for_each_row(sizes, parameters):
    assert_exact(*blobs(sizes, spread=0.7), **parameters)


@pytest.mark.parametrize("sizes", [(20, 20), (21, 20), (22, 20), (12, 12, 13)])
@pytest.mark.parametrize("C", [2.0**-12, 0.001, 0.03])
def test_tiny_c(sizes, C):
    assert_exact(*blobs(sizes), C=C, gamma=0.3)


def test_without_a_free_support_vector_every_row_of_a_balanced_set_is_lost():
    X, y = blobs((20, 20), spread=3)
    model = SVC(C=1e-3, gamma=0.3).fit(X, y)
    assert (np.abs(model.dual_coef_) == 1e-3).all() and model.score(X, y) > 0.9
    assert (leave_one_out(model, X, y) != y).all()


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(2, 3), st.floats(-3, 2), st.sampled_from(["rbf", "linear"]))
def test_random_weighted_problems(seed, classes, log_c, kernel):
    X, y = blobs([9] * classes, seed)
    weights = np.random.default_rng(seed).lognormal(size=len(y)) * (np.arange(len(y)) > 0)
    assert_exact(X, y, weights, C=10**log_c, kernel=kernel, gamma=0.5)


def test_duplicate_rows_with_either_label():
    X, y = blobs((25, 25), spread=0.6)
    assert_exact(np.r_[X, X[:20], X[:5]], np.r_[y, y[:20], 1 - y[:5]], C=10, gamma=0.5)


def test_hard_margin():
    assert_exact(*blobs((25, 25), spread=0.7), reference=SVC, C=np.inf, gamma=1)


def test_an_indefinite_kernel_is_refitted_for_every_row():
    assert_exact(*blobs((20, 20)), reference=SVC, kernel="sigmoid", gamma=0.5, C=3)


def test_the_only_row_of_a_class_goes_to_another():
    X, y = blobs((15, 1, 15))
    assert_exact(X, y, gamma=0.5)
    assert leave_one_out(SVC(), X[y < 2], y[y < 2]).tolist() == [0] * 16


def test_gamma_and_class_weights_come_from_all_rows():
    X, y = blobs((45, 15), spread=0.6)
    fixed = svm.SVC(gamma=1 / (3 * X.var()), class_weight={0: 60 / 90, 1: 60 / 30}, tol=1e-9)
    np.testing.assert_array_equal(leave_one_out(SVC(class_weight="balanced"), X, y), brute_force(fixed, X, y)[0])


def test_every_form_of_input_gives_the_same():
    X, y = blobs((30, 30, 30), spread=0.7)
    y = np.array(["ash", "elm", "oak"])[y]
    expected = leave_one_out(SVC(C=5, gamma=1 / 3), X, y)
    for model, rows in [
        (SVC(C=5, gamma=1 / 3), sp.csr_matrix(X)),
        (SVC(C=5, gamma=1 / 3, cache_size=0.01, n_jobs=1), X.tolist()),
        (SVC(C=5, kernel="precomputed"), rbf_kernel(X)),
        (SVC(C=5, kernel=rbf_kernel), X),
    ]:
        np.testing.assert_array_equal(leave_one_out(model, rows, y), expected)
        assert not hasattr(model, "classes_")


def test_paths_and_the_ordinary_solver_agree_and_few_rows_need_either(monkeypatch):
    X, y = blobs((400, 400), spread=1.0)
    model, refitted, refit = SVC(C=10, gamma=0.5), [], module.LeaveOneOut.refit
    monkeypatch.setattr(module.LeaveOneOut, "refit", lambda self, rows: refitted.extend(rows) or refit(self, rows))
    monkeypatch.setattr(removal, "SPARE_ROWS", 10)  # so that paths run into rows outside the core
    by_paths = leave_one_out(model, X, y)
    assert len(refitted) < 5
    monkeypatch.setattr(removal, "ATTEMPTS", 0)
    np.testing.assert_array_equal(leave_one_out(model, X, y), by_paths)
    assert 20 < len(refitted) < len(model.fit(X, y).support_)


def test_the_bound_holds_and_ignores_rows_without_weight():
    X, y = blobs((40, 40, 40))
    model = SVC(C=10, gamma=0.3).fit(X, y)
    assert 0 < np.mean(leave_one_out(model, X, y) != y) <= model.loo_bound_ == len(model.support_) / 120
    padded = clone(model).fit(np.r_[X, X], np.r_[y, y], np.repeat([1, 0], 120))
    assert padded.loo_bound_ == model.loo_bound_


def test_stopping_early_warns_once():
    with pytest.warns(ConvergenceWarning) as caught:
        leave_one_out(SVC(max_iter=3), *blobs((20, 20)))
    assert len(caught) == 1


def test_refusals():
    X, y = blobs((5, 5))
    for model in (NuSVC(), svm.SVC(), make_pipeline(SVC())):
        with pytest.raises(TypeError, match="cross_val_predict"):
            leave_one_out(model, X, y)
    with pytest.raises(ValueError, match="probability"):
        leave_one_out(SVC(probability=True), X, y)
