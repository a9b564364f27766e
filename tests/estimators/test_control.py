"""Stopping, resuming, progress, threads and memory."""

import time
import tracemalloc
from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from reference import assert_optimal, blobs, kkt_violations
from sklearn.datasets import make_friedman1
from sklearn.exceptions import ConvergenceWarning

import widemargin
from widemargin import SVC
from widemargin.solvers.dual import pivoting

NAMES = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]


@pytest.mark.parametrize("name", NAMES)
def test_max_iter_is_kept_to(name, device):
    X, y = blobs(600, 3, spread=1.5)
    with pytest.warns(ConvergenceWarning, match="max_iter=7"):
        model = getattr(widemargin, name)(max_iter=7, **device).fit(X, y)
    assert np.all(model.n_iter_ == 7)
    assert {certificate.status for certificate in model.certificate_} == {"max_iter"}


def test_max_time_leaves_a_feasible_model_and_an_honest_certificate(device):
    X, y = blobs(600)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = SVC(max_time=1e-9, **device).fit(X, y)
    assert model.certificate_[0].status == "max_time"
    assert model.certificate_[0].violation == pytest.approx(kkt_violations(model, X, y)[0])
    assert len(model.predict(X)) == 600


def test_max_time_ends_a_long_round_of_pivoting(monkeypatch):
    X, y = make_friedman1(2000, noise=1, random_state=0)
    pivot = Mock(wraps=pivoting.pivot)
    monkeypatch.setattr(pivoting, "pivot", pivot)
    monkeypatch.setattr(time, "monotonic", lambda: 60.0 * pivot.call_count)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = widemargin.SVR(C=300, max_time=100).fit(X, y)
    assert pivot.call_count == 2
    assert model.certificate_[0].violation == pytest.approx(kkt_violations(model, X, y)[0])


@pytest.mark.parametrize("name", NAMES)
def test_warm_start_continues(name, device):
    X, y = blobs(900, 3, spread=1.5)
    model = getattr(widemargin, name)(warm_start=True, **device).set_params(**{"nu": 0.7} if name == "NuSVC" else {})
    cold = np.sum(model.fit(X, y).n_iter_)
    assert np.sum(model.fit(X, y).n_iter_) < cold / 10
    change = {"C": 0.5} if hasattr(model, "C") else {"nu": 0.75}
    assert_optimal(model.set_params(tol=1e-5, **change).fit(X, y), X, y)
    assert_optimal(model.fit(X[::-1], y[::-1]), X[::-1], y[::-1])


def test_verbose_ends_with_a_summary(capsys):
    X, y = blobs(500)
    model = SVC(verbose=True).fit(X, y)
    bounded, (out, err) = np.sum(np.abs(model.dual_coef_) == 1), capsys.readouterr()
    assert f"{model.n_iter_[0]} steps, objective {model.certificate_[0].dual:.8g}" in err
    assert f"{len(model.support_) - bounded} free and {bounded} bounded" in err
    SVC().fit(X, y)
    assert (out, *capsys.readouterr()) == ("", "", "")


def decision_values(n_jobs, rows=3000, classes=3, features=30, kernel="rbf"):
    X, y = blobs(rows, classes, features, spread=4)
    return SVC(kernel=kernel, C=0.3, n_jobs=n_jobs).fit(X, y).decision_function(X)


@pytest.mark.parametrize("problem", [(7000, 2, 120), (9000, 12, 10), (7000, 2, 10, "linear")])
def test_threads_change_no_bit(problem):
    alone = decision_values(1, *problem)
    for n_jobs in (2, 5):
        assert_array_equal(decision_values(n_jobs, *problem), alone)


def test_cache_size_is_a_ceiling():
    X, y = blobs(8000, features=120, spread=6)
    model = SVC(cache_size=20).fit(X, y)
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * 2**20 + 3 * X.nbytes
