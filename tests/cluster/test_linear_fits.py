"""A linear fit from sums over the workers ends at the optimum that one process finds."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone

from widemargin import LinearSVC, LinearSVR, TrivialModelWarning


def problem(classes):
    rng = np.random.default_rng(0)
    y = np.sort(rng.integers(classes, size=600))
    return rng.normal(size=(600, 5)) + 1.5 * np.eye(5)[y], y, rng.integers(3, size=600).astype(float)


def assert_same_optimum(found, expected):
    for ours, theirs in zip(found.certificate_, expected.certificate_, strict=True):
        assert ours.converged
        assert ours.primal == pytest.approx(theirs.primal, rel=found.tol)
    # The objective is at least as curved as ½‖w‖², so the gaps bound the distance between the weights.
    reach = sum(np.sqrt(2 * sum(each.gap for each in model.certificate_)) for model in (found, expected))
    assert np.linalg.norm(found.coef_ - expected.coef_) <= reach + 1e-9


@pytest.mark.parametrize(
    ("model", "classes"),
    [
        (LinearSVC(class_weight="balanced"), 3),
        (LinearSVC(loss="hinge"), 2),
        (LinearSVC(penalty="l1"), 2),
        (LinearSVC(multi_class="crammer_singer", tol=1e-2), 3),
        (LinearSVR(epsilon=0.1, tol=1e-3), 4),
    ],
    ids=str,
)
def test_same_model_as_in_one_process(client, chunked, exchanges, model, classes):
    X, y, weights = problem(classes)
    expected = clone(model).fit(X, y, weights)  # first, so that the workers find its compiled code
    assert_same_optimum(clone(model).fit(chunked(X), chunked(y), weights), expected)
    assert all(sum(map(len, pieces)) < len(X) / 2 for pieces in exchanges.named("take"))


@pytest.mark.parametrize("penalty", ["l2", "l1"])
def test_wide_sparse_chunks(client, chunked, penalty):
    X = sp.random_array((500, 3000), density=0.004, format="csr", rng=0)
    y = X @ np.random.default_rng(0).normal(size=3000) > 0
    model = LinearSVC(penalty=penalty)
    assert_same_optimum(clone(model).fit(chunked(sp.csr_matrix(X)), y), model.fit(X, y))


def test_a_killed_worker_costs_only_time(client, chunked, exchanges, kill_a_worker):
    X, y, _ = problem(2)
    expected = LinearSVC(loss="hinge").fit(chunked(X), y)
    exchanges.clear()
    exchanges.before = lambda _: len(exchanges) == 12 and kill_a_worker()
    found = LinearSVC(loss="hinge").fit(chunked(X), y)
    assert kill_a_worker.done
    assert np.array_equal(found.coef_, expected.coef_)


def test_an_interrupted_chain_of_steps_leaves_the_client_usable(client, chunked, exchanges, becomes_idle):
    def interrupt(_):
        if len(exchanges) == 12:
            raise KeyboardInterrupt

    X, y, _ = problem(2)
    exchanges.before = interrupt
    with pytest.raises(KeyboardInterrupt) as traceback_that_a_notebook_keeps:
        LinearSVC(loss="hinge").fit(chunked(X), y)
    assert becomes_idle()
    assert traceback_that_a_notebook_keeps.tb
    assert client.submit(abs, -1).result(timeout=20) == 1


def test_a_model_that_learned_nothing_says_so(client, chunked, becomes_idle):
    X, y, _ = problem(2)
    with pytest.warns(TrivialModelWarning):
        LinearSVC(penalty="l1", C=1e-5).fit(chunked(X), y)
    assert becomes_idle()
