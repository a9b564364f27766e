"""The compiled linear algebra against NumPy's."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from widemargin.solvers.linear.algebra import cholesky, remove_variable, solve_in_place, zero_square
from widemargin.solvers.linear.design import Design
from widemargin.solvers.linear.layout import laid_out
from widemargin.solvers.linear.multiclass import CrammerSinger

quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)


def unsorted(X):
    """CSR with each row's columns falling."""
    mirrored = sp.csr_array(X[:, ::-1])
    return sp.csr_array((mirrored.data, X.shape[1] - 1 - mirrored.indices, mirrored.indptr), shape=X.shape)


@quick
@given(
    shape=st.tuples(st.sampled_from([1, 2, 7, 65, 200, 9000]), st.integers(1, 110)),
    density=st.sampled_from([0.03, 0.2, 1.0]),
    layout=st.sampled_from([np.asarray, sp.csr_array, unsorted]),
)
def test_products_with_the_data(shape, density, layout):
    rng = np.random.default_rng(shape)
    X = rng.normal(size=shape) * (rng.random(shape) < density)
    design, A = Design(laid_out(layout(X)), 2.0), np.column_stack([X, np.full(len(X), 2.0)])
    v, weights = rng.normal(size=A.shape[1]), rng.normal(size=len(A)).round()
    hessian, chosen = A.T * weights @ A, weights.nonzero()[0]

    design.times(v, scores := np.empty(len(A)))
    assert_allclose(scores, A @ v, atol=1e-9)
    assert_allclose(design.row_squares, (A**2).sum(axis=1))
    assert_allclose(design.weighted_sum(weights), weights @ A, atol=1e-9)
    assert_allclose(design.gram_times(weights, v), hessian @ v, atol=1e-9)
    assert_allclose(design.gram_diagonal(weights), hessian.diagonal(), atol=1e-9)
    for columns in (None, np.arange(0, shape[1], 3)):
        kept = np.append(np.arange(shape[1]) if columns is None else columns, shape[1])
        design.add_gram(chosen, weights[chosen], gram := zero_square(len(kept)), columns)
        assert_allclose(np.triu(gram[: len(kept), : len(kept)]), np.triu(hessian[np.ix_(kept, kept)]), atol=1e-9)
    rows = np.arange(0, min(len(A), 100), 2)
    assert_allclose(np.triu(design.row_gram(rows)[: len(rows), : len(rows)]), np.triu(A[rows] @ A[rows].T), atol=1e-9)


@quick
@given(classes=st.integers(3, 70), width=st.integers(1, 40), layout=st.sampled_from([np.asarray, unsorted]))
def test_scores_for_many_classes(classes, width, layout):
    rng = np.random.default_rng([classes, width])
    X, w = rng.normal(size=(9, width)).round(), rng.normal(size=(classes, width + 1))
    loss = CrammerSinger(Design(layout(X), 2.0), np.ones(9), np.arange(9) % 3, classes, 1.0)
    loss.aim(w.ravel())
    assert_allclose(loss.state.rates, X @ w[:, :-1].T + 2 * w[:, -1], atol=1e-12)


@quick
@given(size=st.integers(2, 100))
def test_cholesky_solves_and_forgets_a_variable(size):
    rng = np.random.default_rng(size)
    A, b, ridge = rng.normal(size=(size // 2, size)), rng.normal(size=size), rng.random(size) + 0.1
    matrix = A.T @ A + np.diag(ridge)
    upper = cholesky(np.triu(A.T @ A), ridge)
    solve_in_place(upper, x := b.copy())
    assert_allclose(matrix @ x, b, atol=1e-8)

    kept = np.arange(size) != size // 3
    remove_variable(upper, size, size // 3)
    solve_in_place(upper, x := b * kept)
    assert_allclose(x[kept], np.linalg.solve(matrix[np.ix_(kept, kept)], b[kept]), atol=1e-8)
    assert not x[~kept]


@pytest.mark.parametrize(("density", "is_copied"), [(0.1, True), (0.28, False), (0.9, False)])
def test_a_large_array_is_compressed_if_mostly_zeros(density, is_copied):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 200)) * (rng.random((6000, 200)) < density)
    X[5, 5], X[9] = np.nan, 0
    laid = laid_out(X)
    assert sp.issparse(laid) == is_copied
    np.testing.assert_array_equal(laid.toarray() if is_copied else laid, X)


def test_repeated_entries_are_summed_in_a_copy():
    X = sp.csr_array(([1.0, 2.0, 3.0], [1, 0, 1], [0, 3]), shape=(1, 2))
    assert Design(laid_out(X), 0.0).row_squares[0] == 2**2 + 4**2
    assert X.indices.tolist() == [1, 0, 1]


@pytest.mark.parametrize("columns", [[0, 3], [-1, 0], [7, 1]])
def test_columns_outside_the_matrix_are_refused(columns):
    X = sp.csr_array(np.array([[1.0, 1.0, 0.0]]))
    X.indices[:] = columns
    with pytest.raises(ValueError, match="damaged"):
        laid_out(X)
