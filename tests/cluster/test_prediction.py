"""Predictions for Dask collections are lazy, and equal to those for arrays."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError

from widemargin import SVC, SVR, LinearSVC, LinearSVR, OneClassSVM

X, y = load_iris(return_X_y=True)
METHODS = ("predict", "decision_function", "predict_proba", "predict_log_proba", "score_samples")


@pytest.mark.parametrize("model", [SVC(probability=True), SVR(), OneClassSVM(), LinearSVC(), LinearSVR()], ids=str)
def test_each_method_gives_the_same(client, chunked, model):
    model.fit(X, y)
    for method in (getattr(model, name) for name in METHODS if hasattr(model, name)):
        lazy, expected = method(chunked(X)), method(X)
        assert isinstance(lazy, da.Array)
        assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(lazy.compute(), expected, rtol=1e-12, atol=1e-12)


def test_a_frame_with_names_and_text_labels(client):
    table = load_iris(as_frame=True).data.assign(kind=np.array(["a", "bb", "ccc"])[y])
    frame, names = dd.from_pandas(table, npartitions=3), list(table.columns[:4])
    model = SVC().fit(table[names], table["kind"])
    assert model.predict(frame[names]).compute().tolist() == model.predict(table[names]).tolist()
    assert model.score(frame[names], frame["kind"]) == model.score(table[names], table["kind"])
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[names[::-1]])


@pytest.mark.parametrize("model", [SVR(), LinearSVC()], ids=str)
def test_score(chunked, model):
    assert model.fit(X, y).score(chunked(X), chunked(y)) == pytest.approx(model.score(X, y))


def test_nothing_is_computed_early_and_a_later_fit_changes_nothing(chunked):
    seen, model = [], SVC().fit(X, y)
    expected = model.predict(X)
    lazy = model.predict(chunked(X).map_blocks(lambda rows: seen.append(1) or rows, meta=X[:0]))
    model.fit(X, 2 - y)
    assert not seen
    assert np.array_equal(lazy.compute(scheduler="sync"), expected)


def test_precomputed_and_callable_kernels(chunked):
    given, called = SVC(kernel="precomputed").fit(X @ X.T, y), SVC(kernel=np.inner).fit(X, y)
    assert np.array_equal(given.predict(chunked(X @ X.T)).compute(), given.predict(X @ X.T))
    assert np.array_equal(called.predict(chunked(X)).compute(), called.predict(X))


def test_mistakes_show_at_once(chunked):
    with pytest.raises(NotFittedError):
        SVC().predict(chunked(X))
    with pytest.raises(ValueError, match="3 features"):
        SVC().fit(X, y).predict(chunked(X[:, :3]))
