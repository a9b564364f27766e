"""Every way of computing kernel values is held to the plain reference."""

import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_optimal, blobs, decisions, distances, kernel_matrix
from sklearn.preprocessing import scale

from widemargin import SVC, SVR
from widemargin.kernels.base import Spans
from widemargin.kernels.functions import FORMULAS, KernelFunction
from widemargin.kernels.fused import FusedKernel
from widemargin.kernels.gamma import scale_gamma
from widemargin.kernels.linear import LinearKernel
from widemargin.kernels.stored import CachedKernel, MatrixKernel, gram_matrix
from widemargin.kernels.table import Table
from widemargin.machine.vectors import HAS_PAIR_PRODUCTS


def rows_for(layout):
    rng = np.random.default_rng(0)
    if layout == "dense":
        return rng.random((331, 7))
    if layout == "standardised sparse":
        return scale(rng.random((1500, 201)) * (rng.random((1500, 201)) < 0.2))
    if layout == "wide":
        return rng.random((260, 2100))
    if layout == "postings":
        return rng.random((1100, 400)) * (rng.random((1100, 400)) < np.where(np.arange(400) % 40, 0.01, 0.4))
    values = rng.integers(1, 256, (1200, 201)) / 255 if "whole" in layout else rng.random((1200, 201))
    return values * (rng.random(values.shape) < 0.28) if "sparse" in layout else values


def check(kernel, K, sizes=(1, 2, 17, 65, 130, 259)):
    """Tiles and products of awkward sizes, as one batch, must be within the kernel's own error bound."""
    rng = np.random.default_rng(1)
    offsets = np.r_[0, np.cumsum(sizes)]
    sets = [Spans.between(np.concatenate([np.sort(rng.permutation(len(K))[:n]) for n in sizes]), offsets) for _ in "ab"]
    targets, sources = sets[0], sets[1].jobs(slice(None, None, -1))
    sources = Spans(sources.rows, sources.start.copy(), sources.stop.copy())
    weights, out = rng.normal(size=offsets[-1]), np.ones(offsets[-1])
    tiles = kernel.cross_tiles(targets, sources)
    kernel.add_products(targets, sources, weights, out)
    for job in range(len(sizes)):
        left, right = (slice(spans.start[job], spans.stop[job]) for spans in (targets, sources))
        expected, error = K[np.ix_(targets.rows[left], sources.rows[right])], 2 * kernel.error[targets.rows[left]]
        tile = tiles.matrix(job, len(expected))
        assert np.isfinite(tile).all()
        assert np.all(np.abs(tile[:, : expected.shape[1]] - expected) <= error[:, None])
        assert np.all(np.abs(out[left] - 1 - expected @ weights[right]) <= error * np.abs(weights[right]).sum() + 1e-15)
    assert np.median(kernel.error) < 1e3 * np.finfo(kernel.dtype).eps * np.abs(K).max()


CASES = [(name, "dense") for name in FORMULAS] + [
    ("rbf", "wide"),
    ("rbf", "sparse"),
    ("rbf", "standardised sparse"),
    ("rbf", "postings"),
    ("rbf", "whole"),
    ("poly", "whole sparse"),
    ("laplacian", "postings"),
    ("chi2", "sparse"),
]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("name", "layout"), CASES)
def test_fused_kernel(name, layout, dtype):
    X = rows_for(layout)
    function = KernelFunction(name, 2 / X.shape[1], coef0=-0.3)
    kernel = FusedKernel(function, Table.of(X), dtype)
    chosen = kernel.layout
    assert (chosen.sparse, chosen.tail) == ("sparse" in layout or layout == "postings", layout == "postings")
    assert (chosen.dtype == "int32") == ("whole" in layout and HAS_PAIR_PRODUCTS)
    check(kernel, kernel_matrix(name, X, X, *function[1:]))


@pytest.mark.parametrize(
    "target",
    [
        {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""},
        pytest.param(
            {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+sse4.2"},
            marks=pytest.mark.skipif(not HAS_PAIR_PRODUCTS, reason="this processor cannot run AVX2"),
        ),
    ],
    ids=["generic", "avx2"],
)
def test_other_processors(target):
    chosen = "(test_fused_kernel and (rbf or sigmoid or poly-dense)) or test_a_fit"
    command = [sys.executable, "-m", "pytest", __file__, "-q", "-p", "no:cacheprovider", "-k", chosen]
    result = subprocess.run(command, env=os.environ | target, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_a_fit_meets_its_tolerance():
    X, y = blobs(700)
    assert_optimal(SVC().fit(X, y), X, y)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_new_rows_are_shifted_as_standardised_sparse_ones_were(kernel):
    X = rows_for("standardised sparse")
    model, new = SVR(kernel=kernel, epsilon=0).fit(X, X[:, 1]), np.r_[X[:20], X[:20] + 0.3]
    assert_allclose(model.predict(new), decisions(model, X, X[:, 1], new)[:, 0], atol=1e-11)
    assert model._model.expansion.kernel.layout.sparse


@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_far_rows_keep_their_digits(offset):
    X = np.round(rows_for("dense") * 1024) / 1024
    X[:20] += 3000
    for dtype in ("float32", "float64"):
        kernel = FusedKernel(KernelFunction("rbf", 1.0), Table.of(X + offset), dtype)
        tile = kernel.tiles(Spans.between(np.arange(len(X)), np.array([0, len(X)]))).matrix(0, len(X))
        assert_allclose(tile[:, : len(X)], kernel_matrix("rbf", X, X), atol=2e-3 if dtype == "float32" else 1e-14)


def test_sparse_rows_with_a_timestamp():
    X = rows_for("postings")
    X[:, 3] = np.round(np.random.default_rng(0).normal(size=len(X)) * 64) / 64 + 0.001953125
    shifted = X + 1.7e9 * (np.arange(X.shape[1]) == 3)
    check(FusedKernel(KernelFunction("rbf", 0.1), Table.of(sp.csr_array(shifted))), kernel_matrix("rbf", X, X, 0.1))


def test_postings_tell_apart_columns_that_share_a_bucket_or_a_block():
    X = sp.csr_array(np.tile(rows_for("postings"), (2, 1)))
    spread = sp.csr_array((X.data, X.indices.astype(np.int64) << 22, X.indptr), shape=(2200, 2**31 - 1))
    kernel = FusedKernel(KernelFunction("poly", 0.1), Table.of(spread))
    check(kernel, kernel_matrix("poly", X, X, 0.1), sizes=(2100, 3, 2049))


def test_one_stray_value_leaves_the_lattice():
    X = rows_for("whole")
    X[777, 5] += 1e-9
    check(FusedKernel(KernelFunction("rbf", 0.01), Table.of(X)), kernel_matrix("rbf", X, X, 0.01))


@pytest.mark.parametrize("layout", ["dense", "postings"])
def test_linear_kernel_through_w(layout):
    X = rows_for(layout)
    check(LinearKernel(KernelFunction("linear"), Table.of(X)), X @ X.T)


def test_stored_kernels():
    X = rows_for("dense")
    K, kernel = kernel_matrix("rbf", X, X), FusedKernel(KernelFunction("rbf", 1.0), Table.of(X))
    check(MatrixKernel(gram_matrix(kernel), like=kernel), K)
    classes = (np.arange(len(X)) > 100).astype(np.int64)
    for capacity in (12_000, 10**7):
        check(CachedKernel(kernel, classes, capacity), K)


def test_the_size_of_a_cache_changes_no_bit():
    X = rows_for("dense")
    kernel, rows = FusedKernel(KernelFunction("rbf", 1.0), Table.of(X), "float32"), np.arange(len(X))
    everything, results = Spans.between(rows, np.array([0, len(X)])), []
    for capacity in (7_000, 50_000, 10**7):
        results.append(np.zeros(len(X)))
        CachedKernel(kernel, rows * 0, capacity).add_products(everything, everything, np.sin(rows), results[-1])
    assert_array_equal(results[0], results[1])
    assert_array_equal(results[0], results[2])


@pytest.mark.parametrize("layout", ["dense", "postings"])
@pytest.mark.parametrize("name", ["rbf", "laplacian", "chi2"])
def test_scale_gamma_counts_weights_as_rows(name, layout):
    X = rows_for(layout)[:300]
    counts = np.arange(len(X)) % 3
    repeated = X.repeat(counts, axis=0)
    spread = X.shape[1] * repeated.var() if name == "rbf" else distances(name, repeated, repeated).mean()
    assert scale_gamma(name, Table.of(X), counts * 1.0) == pytest.approx(1 / spread, rel=1e-5)


@pytest.mark.parametrize("name", ["rbf", "laplacian", "chi2"])
def test_scale_gamma_is_one_where_the_weighted_rows_are_all_alike(name):
    X, weights = np.array([[9.0], [1], [5], [5], [5], [5]]), np.array([0.0, 0, 2, 3, 0, 1])
    assert scale_gamma(name, Table.of(X), weights) == 1
