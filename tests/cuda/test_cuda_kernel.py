"""The GPU's tiles and products, held to their own error bounds against plain NumPy."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from widemargin.kernels.base import Spans, running_total
from widemargin.kernels.functions import KernelFunction
from widemargin.kernels.table import Table

pytestmark = pytest.mark.usefixtures("gpu")

GAMMA, COEF0, DEGREE = 0.05, 0.7, 3
REFERENCES = {
    "linear": lambda X: X @ X.T,
    "poly": lambda X: (GAMMA * X @ X.T + COEF0) ** DEGREE,
    "sigmoid": lambda X: np.tanh(GAMMA * X @ X.T + COEF0),
    "rbf": lambda X: np.exp(-GAMMA * cdist(X, X, "sqeuclidean")),
    "laplacian": lambda X: np.exp(-GAMMA * cdist(X, X, "cityblock")),
    "chi2": lambda X: np.exp(-GAMMA * ((X[:, None] - X) ** 2 / (X[:, None] + X)).sum(axis=2)),
}


def kernel_of(name, X, dtype):
    from widemargin.cuda.kernel import CudaKernel, upload

    return CudaKernel(KernelFunction(name, GAMMA, COEF0, DEGREE), upload(Table.of(X)), dtype)


def spans(rng, rows, sizes):
    return Spans.between(rng.integers(rows, size=sum(sizes)), running_total(np.array(sizes)))


def tiles_and_products(kernel, rows):
    """For jobs that are empty, within one thread block's tile, exactly one, and several."""
    rng = np.random.default_rng(1)
    blocks = spans(rng, rows, [1, 5, 64, 128, 129, 300])
    targets, sources = spans(rng, rows, [7, 0, 128, 300, 1, 65]), spans(rng, rows, [0, 9, 128, 3, 400, 129])
    weights, out = rng.normal(size=len(sources.rows)), np.ones(len(targets.rows))
    kernel.add_products(targets, sources, weights, out)
    tiles = kernel.tiles(blocks)
    squares = [tiles.matrix(job, size)[:, :size].get() for job, size in enumerate(blocks.sizes)]
    return blocks, squares, targets, sources, weights, out


def check_against(K, kernel):
    blocks, squares, targets, sources, weights, out = tiles_and_products(kernel, len(K))
    for job, square in enumerate(squares):
        rows, t, s = (np.arange(each.start[job], each.stop[job]) for each in (blocks, targets, sources))
        rows, error = blocks.rows[rows], 2 * kernel.error  # the reference is rounded too
        assert (np.abs(square - K[np.ix_(rows, rows)]) <= error[rows, None]).all()
        assert (square == square.T).all()
        oblong = kernel.cross_tiles(targets, sources).matrix(job, len(t))[:, : len(s)].get()
        assert (np.abs(oblong - K[np.ix_(targets.rows[t], sources.rows[s])]) <= error[targets.rows[t], None]).all()
        expected = 1 + K[np.ix_(targets.rows[t], sources.rows[s])] @ weights[s]
        assert (np.abs(out[t] - expected) <= error[targets.rows[t]] * np.abs(weights[s]).sum()).all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", REFERENCES)
def test_values_are_within_the_kernels_error(name, dtype):
    for features in (1, 4, 5, 8, 20, 67):
        X = np.random.default_rng(features).uniform(0.01, 2, (200, features))
        kernel = kernel_of(name, X, dtype)
        check_against(REFERENCES[name](X), kernel)
        assert kernel.error.max() < 1e3 * np.finfo(dtype).eps * kernel.scale.max() ** 2


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_an_offset_and_an_outlier_cost_the_other_rows_no_digits(dtype):
    X = np.random.default_rng(0).normal(size=(200, 6)) + 1e7
    X[17] += 500
    kernel = kernel_of("rbf", X, dtype)
    check_against(REFERENCES["rbf"](X), kernel)
    assert np.median(kernel.error) < 1e3 * np.finfo(dtype).eps


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ["rbf", "poly"])
def test_storing_the_matrix_changes_no_bit(name, dtype):
    rng = np.random.default_rng(0)
    kernel = kernel_of(name, rng.normal(size=(333, 50)), dtype)
    computed, stored = (tiles_and_products(each, 333) for each in (kernel, kernel.stored(rng.integers(4, size=333))))
    for found, expected in zip([*stored[1], stored[-1]], [*computed[1], computed[-1]], strict=True):
        np.testing.assert_array_equal(found, expected)
