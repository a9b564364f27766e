"""A kernel fit on the workers ends at the optimum that one process finds."""

import signal
import subprocess
import sys
import threading
import warnings

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from reference import assert_optimal
from sklearn.base import clone

from widemargin import SVC, SVR, NuSVC, NuSVR, OneClassSVM, TrivialModelWarning
from widemargin.cluster import kernel

SMALL_BLOCKS = {"cache_size": 5}  # working sets of 384 rows, so that small data takes many rounds


def blobs(rows=2000, classes=2, width=4):
    """Sorted by class, so that some chunks hold only one."""
    rng = np.random.default_rng(0)
    y = np.sort(rng.integers(classes, size=rows))
    return rng.normal(size=(rows, width)) + 2.5 * np.eye(width)[y], y


def assert_same_optimum(found, expected, X):
    for ours, theirs in zip(found.certificate_, expected.certificate_, strict=True):
        assert ours.converged
        assert abs(ours.dual - theirs.dual) <= max(ours.gap, theirs.gap) + 1e-5 * abs(theirs.dual)
    if hasattr(found, "decision_function_shape"):
        found.decision_function_shape = expected.decision_function_shape = "ovo"
    method = "decision_function" if hasattr(found, "decision_function") else "predict"
    np.testing.assert_allclose(getattr(found, method)(X), getattr(expected, method)(X), atol=10 * found.tol)
    assert abs(found.support_vectors_ - X[found.support_]).max() == 0


@pytest.mark.parametrize(
    "model",
    [
        SVC(class_weight="balanced"),
        SVC(kernel="linear", C=0.1),
        SVC(kernel="laplacian"),
        SVC(tol=1e-7),
        NuSVC(nu=0.2),
        SVR(epsilon=0.3),
        NuSVR(nu=0.2),
        OneClassSVM(nu=0.1),
    ],
    ids=str,
)
def test_same_model_as_in_one_process(client, chunked, exchanges, model):
    X, y = blobs()
    weights = np.random.default_rng(1).integers(3, size=len(y)).astype(float)
    expected = clone(model).fit(X, y, weights)  # first, so that the workers find its compiled code
    found = clone(model).set_params(**SMALL_BLOCKS).fit(chunked(X), chunked(y), chunked(weights))
    assert found._model.kernel.gamma == pytest.approx(expected._model.kernel.gamma, rel=1e-12)
    assert_same_optimum(found, expected, X)
    assert_optimal(found, X, y, weights)
    assert exchanges.named("products")


def test_three_classes_with_probabilities_from_a_frame(client):
    X, y = blobs(1500, classes=3)
    table = pd.DataFrame(X, columns=list("abcd")).assign(n=range(len(y)), kind=np.array(["x", "y", "z"])[y])
    frame = dd.from_pandas(table, npartitions=5)
    frame, table = (each[(each.n < 300) | (each.n >= 650)] for each in (frame, table))  # empties a partition
    model = SVC(probability=True, random_state=0, **SMALL_BLOCKS)
    found, expected = (clone(model).fit(each[list("abcd")], each["kind"]) for each in (frame, table))
    assert found.feature_names_in_.tolist() == list("abcd")
    assert found.classes_.tolist() == ["x", "y", "z"]
    rows = table[list("abcd")]
    np.testing.assert_allclose(found.predict_proba(rows), expected.predict_proba(rows), atol=0.02)
    np.testing.assert_allclose(found.intercept_, expected.intercept_, atol=0.01)


@pytest.mark.parametrize("name", ["rbf", "linear"])
def test_sparse_chunks(client, chunked, name):
    X = sp.random_array((1200, 3000), density=0.004, format="csr", rng=0)
    y = (X @ np.random.default_rng(0).normal(size=3000) > 0).astype(int)
    expected = SVC(kernel=name).fit(X, y)
    found = SVC(kernel=name, cache_size=20).fit(chunked(sp.csr_matrix(X)), y)
    assert sp.issparse(found.support_vectors_)
    assert_same_optimum(found, expected, X)


def test_sparse_rows_that_were_standardised(client, chunked):
    rng = np.random.default_rng(0)
    X = rng.random((700, 800)) * (rng.random((700, 800)) < 0.1) - rng.random(800)
    y = np.arange(700) % 2
    assert_same_optimum(SVC().fit(chunked(X), y), SVC().fit(X, y), X)


def test_one_row_off_the_lattice_of_the_sample(client, chunked):
    rng = np.random.default_rng(0)
    X = rng.integers(1, 9, size=(2200, 64)).astype(float)
    y = (X[:, 0] > 4).astype(int)
    X[1001, 5] = 1.3
    assert_same_optimum(SVC(cache_size=40).fit(chunked(X), y), SVC().fit(X, y), X)


def test_bits_depend_on_neither_the_chunks_nor_who_computes(client, chunked, monkeypatch):
    X, y = blobs()
    first = SVC(**SMALL_BLOCKS).fit(chunked(X), y)
    monkeypatch.setattr(kernel, "MOST_HELD", 0)
    second = SVC(**SMALL_BLOCKS).fit(da.from_array(X, chunks=(700, 3)), y)
    assert first.certificate_ == second.certificate_
    assert np.array_equal(first.dual_coef_, second.dual_coef_)


def test_many_moves_travel_in_several_messages(client, chunked, monkeypatch):
    monkeypatch.setattr(kernel, "MESSAGE_VALUES", 800)
    X, y = blobs(1200, classes=3)
    assert_same_optimum(SVC(cache_size=20).fit(chunked(X), y), SVC().fit(X, y), X)


def test_the_driver_never_has_most_rows_and_finishes_alone(client, chunked, exchanges, monkeypatch):
    X, y = blobs(20_000)
    alone, here = [], kernel.ClusterKernel.here
    monkeypatch.setattr(kernel.ClusterKernel, "here", lambda *arguments: alone.append(1) or here(*arguments))
    SVC().fit(chunked(X), y)
    assert max(sum(map(len, pieces)) for pieces in exchanges.named("take")) <= len(X) / 3
    assert alone


def test_a_killed_worker_costs_only_time(client, chunked, exchanges, kill_a_worker):
    X, y = blobs()
    expected = SVC(**SMALL_BLOCKS).fit(chunked(X), y)
    exchanges.clear()
    exchanges.before = lambda name: name == "products" and len(exchanges.named(name)) == 2 and kill_a_worker()
    found = SVC(**SMALL_BLOCKS).fit(chunked(X), y)
    assert kill_a_worker.done
    assert found.certificate_ == expected.certificate_
    assert np.array_equal(found.dual_coef_, expected.dual_coef_)


def test_rows_that_change_when_computed_again_are_an_error(client, exchanges, kill_a_worker):
    X, y = blobs()
    unseeded = da.from_array(X, chunks=(500, -1)).map_blocks(lambda x: x + np.random.default_rng().random(x.shape))
    exchanges.before = lambda name: name == "products" and not kill_a_worker.done and kill_a_worker()
    with pytest.raises(RuntimeError, match="came out differently"):
        SVC(**SMALL_BLOCKS).fit(unseeded, y)


def test_ctrl_c_frees_the_workers(client, chunked, exchanges, becomes_idle):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it
    X, y = blobs()
    interrupt = threading.Timer(0.005, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT])
    exchanges.before = lambda name: name == "products" and len(exchanges.named(name)) == 1 and interrupt.start()
    model = SVC(**SMALL_BLOCKS)
    with pytest.raises(KeyboardInterrupt) as traceback_that_a_notebook_keeps:
        model.fit(chunked(X), y)
    assert becomes_idle()
    assert traceback_that_a_notebook_keeps.tb
    assert not hasattr(model, "classes_")


def test_rows_and_labels_stay_together_through_an_unseeded_shuffle(client):
    X, y = blobs(400)
    frame = dd.from_pandas(pd.DataFrame(X, columns=list("abcd")).assign(y=y), npartitions=1)
    shuffled = frame.map_partitions(lambda rows: rows.sample(frac=1))
    found = SVC().fit(shuffled[list("abcd")], shuffled["y"])
    assert found.certificate_[0].dual == pytest.approx(SVC().fit(X, y).certificate_[0].dual, rel=1e-3)


@pytest.mark.parametrize("rows", [2, 30])
def test_few_rows_in_float32_with_chunks_of_unknown_length(client, rows):
    X, y = blobs(rows)[0].astype(np.float32), np.arange(rows) % 2
    unknown = dd.from_pandas(pd.DataFrame(X), npartitions=2).to_dask_array()
    found = SVC(warm_start=True).fit(unknown, y).set_params(C=2).fit(unknown, y)
    assert_same_optimum(found, SVC(C=2).fit(X, y), X)
    assert np.array_equal(found.predict(unknown).compute(), found.predict(X))


def test_persisted_rows_outlive_the_fit(client, chunked):
    X, y = blobs(300)
    kept = chunked(X).persist()
    SVC().fit(kept, y)
    assert np.array_equal(kept.compute(), X)


def test_a_model_that_learned_nothing_says_so(client, chunked):
    X, y = blobs(400)
    with pytest.warns(TrivialModelWarning):
        SVC(C=1e-4).fit(chunked(X[:250]), y[:250])


@pytest.mark.parametrize(
    ("model", "spoil", "message"),
    [
        (SVC(), lambda X, y: (np.where(X > 4, np.nan, X), y), "contains NaN"),
        (SVC(), lambda X, y: (X, y[1:]), "inconsistent numbers of samples"),
        (SVC(), lambda X, y: (X[:, 0], y), "2D"),
        (SVC(kernel="chi2"), lambda X, y: (X, y), "Negative values"),
        (SVC(kernel="precomputed"), lambda X, y: (X, y), "cannot be fitted on a cluster"),
        (SVC(kernel=np.inner), lambda X, y: (X, y), "cannot be fitted on a cluster"),
    ],
)
def test_bad_input_is_refused(client, chunked, becomes_idle, model, spoil, message):
    X, y = spoil(*blobs(300))
    with pytest.raises(ValueError, match=message):
        model.fit(chunked(X), y)
    assert becomes_idle()


def test_without_a_client_nothing_is_gathered(chunked):
    X, y = blobs(100)
    with pytest.raises(ValueError, match="no Dask client"), warnings.catch_warnings(action="error"):
        SVC().fit(chunked(X), y)


def test_dask_is_not_imported_for_other_input():
    script = (
        "import sys, widemargin as w, widemargin.cli.commands.tune, widemargin.cli.commands.predict\n"
        "X, y = [[0], [1], [2], [3]], [0, 0, 1, 1]\n"
        "w.GridSearchCV(w.SVC(), {'C': [1]}, cv=2).fit(X, y).predict(X)\n"
        "assert not {'dask', 'distributed'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
