"""A fitted kernel model: plain arrays in LIBSVM's layout, and the predictions that follow from them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Any

import numpy as np

from widemargin import cuda
from widemargin.kernels.base import running_total
from widemargin.kernels.custom import count_rows, evaluate, take_rows
from widemargin.kernels.expansion import Expansion
from widemargin.kernels.functions import KernelFunction
from widemargin.kernels.fused import FusedKernel, rough_kernel
from widemargin.kernels.table import Table
from widemargin.machine.arrays import Array, Matrix
from widemargin.machine.properties import cached_property
from widemargin.solvers.certificate import Certificate
from widemargin.training import calibration, voting
from widemargin.training.sources import KernelChoice

VALUES_AT_A_TIME = 2**22
WORTH_FLOAT32 = 2**23  # kernel values times their features


@dataclass(frozen=True, eq=False)
class Model:
    """The decision value of the pair of classes (i, j) is positive for i. Without classes there is one value.

    Attributes
    ----------
    vectors : The support vectors; for a callable kernel, all the training rows; for a precomputed one, None.
    support : Their rows in the training data, class by class.
    counts : How many belong to each class; one number if there are no classes.
    coef : (classes − 1, support vectors). The pair (i, j) has those of i in row j − 1, and those of j in row i.
    intercept : One for each pair.
    sigmoids : Platt's A and B for each pair, as two rows, if the model gives probabilities.
    """

    kernel: KernelChoice
    vectors: Any
    support: Array
    counts: Array
    coef: Array
    intercept: Array
    certificates: tuple[Certificate, ...] = ()
    sigmoids: Array | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Leaves out what was packed for this processor."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def on(self, device: str) -> Model:
        """The same model, with its kernel values computed on that device."""
        return self.on_gpu if device == "cuda" else self

    @cached_property
    def on_gpu(self) -> Model:
        cuda.require(self.kernel)
        return CudaModel(**self.__getstate__())

    @property
    def is_linear(self) -> bool:
        return isinstance(self.kernel, KernelFunction) and self.kernel.name == "linear"

    @cached_property
    def offsets(self) -> Array:
        return running_total(self.counts)

    @cached_property
    def table(self) -> Table:
        return Table.of(self.vectors)

    def expand(self, rough: bool) -> Any:
        """An `Expansion`, or None if a rough one would be of no use."""
        assert isinstance(self.kernel, KernelFunction)
        kernel = (rough_kernel if rough else FusedKernel)(self.kernel, self.table)
        return kernel and Expansion(kernel, self.offsets, self.coef)

    @cached_property
    def expansion(self) -> Any:
        return self.expand(rough=False)

    @cached_property
    def rough_expansion(self) -> Any:
        """In float32, where that is of use."""
        return (1e-12 < self.mass.min() <= self.mass.max() < 1e12 and self.expand(rough=True)) or self.expansion

    @cached_property
    def normals(self) -> tuple[Array | None, Array]:
        """Each pair's w under the linear kernel, as a column. Very wide rows come with the features that it covers."""
        vectors, features = self.vectors, None
        if not isinstance(vectors, np.ndarray) and vectors.shape[1] > max(vectors.nnz, 2**16):
            features = np.union1d(vectors.indices, [0])
            vectors = restricted(vectors, features)
        sums = np.stack([vectors[a:b].T @ self.coef[:, a:b].T for a, b in pairwise(self.offsets)], axis=1)
        return features, voting.by_pair(sums)

    @property
    def weights(self) -> Matrix:
        """Each pair's w, as a row; sparse if the support vectors are."""
        features, normals = self.normals
        if isinstance(self.vectors, np.ndarray):
            return normals.T
        sparse = type(self.vectors)
        rows, shape = sparse(normals.T), (normals.shape[1], self.vectors.shape[1])
        return rows if features is None else sparse((rows.data, features[rows.indices], rows.indptr), shape=shape)

    def in_pieces(self, function: Callable[[Any], Array], X: Any) -> Array:
        """Apply `function` to as many rows at a time as keeps the working memory constant."""
        rows, width = count_rows(X), (len(self.counts) + 1) ** 2
        if isinstance(X, np.ndarray) and X.ndim == 2:
            width += X.shape[1] // (16 if self.kernel == "precomputed" else 1)
        if callable(self.kernel):
            width += count_rows(self.vectors) // 8
        step = max(48, VALUES_AT_A_TIME // width)
        if rows <= step:
            return function(X)
        return np.concatenate([function(take_rows(X, slice(top, top + step))) for top in range(0, rows, step)])

    def decide(self, X: Any) -> Array:
        if not len(self.support):
            values = np.zeros((count_rows(X), len(self.intercept)))
        elif self.is_linear:
            features, normals = self.normals
            values = (X if features is None else restricted(X, features)) @ normals
        elif isinstance(self.kernel, KernelFunction):
            values = voting.by_pair(self.expansion.sums(X)[0])
        else:
            gram = evaluate(self.kernel, X, self.vectors) if callable(self.kernel) else X
            if len(self.intercept) == 1:  # reading every column is quicker than picking some out
                values = gram @ np.bincount(self.support, self.coef[0], gram.shape[1])[:, None]
            else:
                sums = [gram.take(self.support[a:b], axis=1) @ self.coef[:, a:b].T for a, b in pairwise(self.offsets)]
                values = voting.by_pair(np.stack(sums, axis=1))
        if not np.isfinite(values).all():
            raise ValueError("The kernel overflows on these rows. Scale them as the training rows were scaled.")
        decisions: Array = values + self.intercept
        return decisions

    @cached_property
    def mass(self) -> Array:
        """Σ|coef| for each pair."""
        totals = np.zeros((len(self.coef), len(self.support) + 1))
        np.abs(self.coef).cumsum(axis=1, out=totals[:, 1:])
        mass: Array = voting.by_pair((totals[:, self.offsets[1:]] - totals[:, self.offsets[:-1]]).T[None])[0]
        return mass

    def vote(self, X: Any) -> Array:
        """Votes in float32 first, and in float64 for the rows whose winner that leaves in doubt."""
        classes, rows = len(self.counts), count_rows(X)
        work = rows * len(self.support) * (16 + X.shape[1]) if isinstance(self.kernel, KernelFunction) else 0
        if self.is_linear or work < WORTH_FLOAT32:
            return voting.winners(self.decide(X), classes, np.zeros(rows), self.mass)
        sums, error = self.rough_expansion.sums(X, with_error=True)
        with np.errstate(invalid="ignore", over="ignore"):
            found = voting.winners(voting.by_pair(sums) + self.intercept, classes, error, self.mass)
        if len(doubtful := np.flatnonzero(found < 0)):
            found[doubtful] = voting.winners(self.decide(X[doubtful]), classes, np.zeros(len(doubtful)), self.mass)
        return found

    def decisions(self, X: Any) -> Array:
        """(rows, pairs), in float64."""
        return self.in_pieces(self.decide, X)

    def classes(self, X: Any) -> Array:
        """The number of the class that `decisions` vote for. Without classes, 1 for a negative value, else 0."""
        return self.in_pieces(self.vote, X)

    def scores(self, X: Any) -> Array:
        """(rows, classes): each class's votes, with ties broken by the decision values."""
        return self.in_pieces(lambda rows: voting.one_against_rest(self.decide(rows), len(self.counts)), X)

    def probabilities(self, X: Any) -> Array:
        sigmoids = self.sigmoids
        assert sigmoids is not None
        return self.in_pieces(lambda rows: calibration.probabilities(self.decide(rows), sigmoids, len(self.counts)), X)


def restricted(X: Matrix, features: Array) -> Matrix:
    """`X[:, features]` for sorted features, without the array as long as a row that SciPy would make."""
    if isinstance(X, np.ndarray):
        return X[:, features]
    place = np.minimum(features.searchsorted(X.indices), len(features) - 1)
    return type(X)((X.data * (features[place] == X.indices), place, X.indptr), shape=(X.shape[0], len(features)))


class CudaModel(Model):
    def expand(self, rough: bool) -> Any:
        from widemargin.cuda import expansion, kernel

        assert isinstance(self.kernel, KernelFunction)
        made = (kernel.rough_kernel if rough else kernel.CudaKernel)(self.kernel, expansion.rows_of(self.vectors))
        return made and expansion.CudaExpansion(made, self.offsets, self.coef)
