"""The same data gives the same model however it comes, and bad data gets a clear error."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_optimal, blobs, decisions, kernel_matrix, output
from sklearn.preprocessing import MaxAbsScaler

import widemargin
from widemargin import SVC, SVR, NuSVC, TrivialModelWarning

NAMES = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]


def counts(n=420, features=300, density=0.1):
    rng = np.random.default_rng(0)
    X = rng.integers(1, 9, (n, features)) * (rng.random((n, features)) < density) * 1.0
    return X, (X[:, ::2].sum(axis=1) > X[:, 1::2].sum(axis=1)).astype(int)


def untidy(X):
    """Each entry twice, as halves, in falling order, with 64-bit indices."""
    X = sp.csr_array(X)
    order = np.concatenate([np.arange(b - 1, a - 1, -1) for a, b in zip(X.indptr, X.indptr[1:], strict=False)]).repeat(
        2
    )
    parts = (X.data[order] / 2, X.indices[order].astype(np.int64), 2 * X.indptr.astype(np.int64))
    return sp.csr_array(parts, shape=X.shape)


def memory_map(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


CONTAINERS = {
    "list": lambda X: X.tolist(),
    "int": lambda X: X.astype(np.int16),
    "float32": lambda X: X.astype(np.float32),
    "fortran": np.asfortranarray,
    "pandas": lambda X: pd.DataFrame(X).add_prefix("x"),
    "polars": pl.DataFrame,
    "csr_matrix": sp.csr_matrix,
    "coo": sp.coo_array,
    "lil": sp.lil_array,
    "untidy": untidy,
}


@pytest.mark.parametrize("density", [0.01, 0.1, 0.6])
@pytest.mark.parametrize("container", [*CONTAINERS, "memmap"])
def test_containers_give_the_same_bits(container, density, tmp_path):
    X, y = counts(density=density)
    given = memory_map(X, tmp_path) if container == "memmap" else CONTAINERS[container](X)
    expected, model = SVC().fit(X, y), SVC().fit(given, y)
    assert_array_equal(model.support_, expected.support_)
    assert_array_equal(model.decision_function(given), expected.decision_function(X))
    assert hasattr(model, "feature_names_in_") == hasattr(MaxAbsScaler().fit(given), "feature_names_in_")


def test_the_callers_arrays_are_left_alone():
    X, y = counts()
    X, weights = untidy(X), np.linspace(-1, 2, len(y))
    arrays = (X.data, X.indices, X.indptr, y, weights)
    before = [array.copy() for array in arrays]
    SVC(probability=True).fit(X, y, weights).predict(X)
    for array, copy in zip(arrays, before, strict=True):
        assert_array_equal(array, copy)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_wide_data_stays_sparse(kernel):
    X, y = counts(density=0.01)
    narrow = sp.csr_array(X)
    wide = sp.csr_array((narrow.data, narrow.indices.astype(np.int64) * 7_000_000, narrow.indptr), (len(X), 2**31 - 1))
    model = SVC(kernel=kernel, gamma=0.01, tol=1e-7)
    assert_allclose(model.fit(wide, y).decision_function(wide), model.fit(X, y).decision_function(X), atol=1e-5)


def test_new_rows_may_leave_the_lattice():
    X, y = counts(900, 400, 0.5)
    model, rows = SVC(C=10).fit(X, y), X[:200] + np.linspace(0, 0.3, 200)[:, None]
    assert_allclose(model.decision_function(rows), -decisions(model, X, y, rows)[:, 0], atol=1e-11)
    assert_array_equal(model.predict(rows), model.decision_function(rows) > 0)


@pytest.mark.parametrize("labels", [["b", "a", "c"], [True, False], [2.0, -7.0], np.array(["x", "y"], object)])
def test_any_label_type(labels):
    X, y = blobs(60, len(labels), spread=0.1)
    y = np.asarray(labels)[y]
    assert_array_equal(SVC().fit(X, y).predict(X), y, strict=True)


@pytest.mark.parametrize("kernel", ["laplacian", "chi2"])
def test_kernels_for_histograms(kernel):
    X, y = counts(features=40, density=0.5)
    assert_optimal(SVC(kernel=kernel).fit(X, y), X, y)


@pytest.mark.parametrize("name", NAMES)
def test_precomputed_and_callable_match_built_in(name):
    X, y = blobs(100, 3)
    estimator, rows = getattr(widemargin, name), X[:9] + 0.5
    expected = output(estimator(gamma=1).fit(X, y), rows)
    precomputed = estimator(kernel="precomputed").fit(kernel_matrix("rbf", X, X), y)
    assert_allclose(output(precomputed, kernel_matrix("rbf", rows, X)), expected, atol=1e-9)
    assert_allclose(
        output(estimator(kernel=lambda A, B: kernel_matrix("rbf", A, B)).fit(X, y), rows), expected, atol=1e-9
    )


@pytest.mark.parametrize("cache_size", [None, 0.5, 2.5])
def test_a_kernel_over_strings_keeps_to_the_budget(cache_size):
    X, y = blobs(600, spread=1.5)
    words, shapes = [f"row{i}" for i in range(600)], []

    def kernel(A, B):
        shapes.append((len(A), len(B)))
        return kernel_matrix("rbf", *(X[[int(word[3:]) for word in side]] for side in (A, B)))

    model = SVC(kernel=kernel, cache_size=cache_size).fit(words, y)
    assert shapes == [(600, 600)] if cache_size is None else max(8 * a * b for a, b in shapes) < cache_size * 2**20
    assert_optimal(model, words, y)


def test_an_indefinite_matrix_has_no_gap():
    X, y = blobs(80)
    model = SVC(kernel="precomputed")
    assert model.fit(kernel_matrix("sigmoid", X, X), y).certificate_[0].gap is None
    assert model.fit(kernel_matrix("linear", X, X), y).certificate_[0].gap < 1e-6


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
@pytest.mark.parametrize("name", NAMES)
def test_weights_are_repeated_rows(name, kernel):
    X, y = blobs(90, 4)
    weights = np.random.default_rng(0).integers(0, 4, 90) * (y != 1)
    options = {"class_weight": "balanced"} if "SVC" in name else {}
    model = getattr(widemargin, name)(kernel=kernel, tol=1e-7, **options)
    repeated = output(model.fit(X.repeat(weights, axis=0), y.repeat(weights)), X)
    assert_allclose(output(model.fit(X, y, sample_weight=weights), X), repeated, atol=1e-5)
    assert_array_equal(model.support_vectors_, X[model.support_])
    assert weights[model.support_].all()


@pytest.mark.parametrize("estimator", [SVC, NuSVC])
def test_a_class_weight_is_a_weight_on_its_rows(estimator):
    X, y = blobs(120)
    by_class = estimator(gamma=0.3, class_weight={1: 2}).fit(X, y)
    assert_array_equal(by_class.dual_coef_, estimator(gamma=0.3).fit(X, y, sample_weight=1 + y).dual_coef_)


X_GOOD, Y_GOOD = blobs(20)
BAD = {
    "NaN": (SVC(), np.where(X_GOOD > 2, np.nan, X_GOOD), Y_GOOD),
    "infinity": (SVC(), np.where(X_GOOD > 2, np.inf, X_GOOD), Y_GOOD),
    "y contains NaN": (SVR(), X_GOOD, Y_GOOD * np.nan),
    "1 class": (SVC(), X_GOOD, Y_GOOD * 0),
    "0 sample": (SVC(), X_GOOD[:0], Y_GOOD[:0]),
    "inconsistent numbers": (SVC(), X_GOOD, Y_GOOD[1:]),
    "continuous": (SVC(), X_GOOD, X_GOOD[:, 0]),
    "'C' parameter": (SVC(C=0), X_GOOD, Y_GOOD),
    "'gamma' parameter": (SVC(gamma=-1), X_GOOD, Y_GOOD),
    "'n_jobs' parameter": (SVC(n_jobs=0), X_GOOD, Y_GOOD),
    "kernel overflows": (SVC(kernel="poly", degree=60, gamma=1), X_GOOD * 1e4, Y_GOOD),
    "Negative values": (SVC(kernel="chi2"), X_GOOD, Y_GOOD),
    "square": (SVC(kernel="precomputed"), X_GOOD, Y_GOOD),
    r"not symmetric.*K \+ K\.T": (SVC(kernel="precomputed"), X_GOOD @ X_GOOD[::-1].T, Y_GOOD),
    "returned shape": (SVC(kernel=lambda A, B: A), X_GOOD, Y_GOOD),
    "returned NaN": (SVC(kernel=lambda A, B: A @ B.T * np.nan), X_GOOD, Y_GOOD),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_names_its_cause(message):
    model, X, y = BAD[message]
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)


def test_bad_rows_to_predict():
    model = SVC(kernel="poly").fit(X_GOOD, Y_GOOD)
    for message, rows in [("3 features", X_GOOD[:, :3]), ("NaN", X_GOOD * np.nan), ("overflows", X_GOOD * 1e200)]:
        with pytest.raises(ValueError, match=message):
            model.predict(rows)


def test_a_failed_fit_leaves_the_earlier_model():
    model = NuSVC().fit(X_GOOD, Y_GOOD)
    expected = model.predict(X_GOOD)
    with pytest.raises(ValueError, match="infeasible"):
        model.fit(X_GOOD[:, :2], ["a"] + ["b"] * 19)
    assert_array_equal(model.predict(X_GOOD), expected)


@pytest.mark.parametrize("classes", [2, 4])
def test_a_model_that_learned_nothing_warns(classes):
    X, y = blobs(200, classes)
    y[:140] = 0
    with pytest.warns(TrivialModelWarning, match="predicts class 0 .*too small.*balanced"):
        SVC(gamma=1e-9).fit(X, y)
