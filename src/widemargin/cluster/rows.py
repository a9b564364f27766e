"""A Dask array or data frame as the rows of a fit."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from widemargin.cluster.chunks import blank_row
from widemargin.cluster.gamma import scale_gamma
from widemargin.cluster.kernel import ClusterKernel
from widemargin.cluster.parts import Parts, current_client, sending_freely
from widemargin.cluster.sums import ClusterDesign
from widemargin.kernels.base import Kernels
from widemargin.kernels.encoding import choose
from widemargin.kernels.functions import KernelFunction
from widemargin.kernels.fused import FusedKernel
from widemargin.kernels.table import Table
from widemargin.machine import memory
from widemargin.machine.arrays import Array, Matrix
from widemargin.training.remote import RemoteRows
from widemargin.training.sources import Source, workspace_under
from widemargin.training.train import Settings, check_domain

SAMPLE_ROWS = 2048  # from which the encoding is chosen
WORKING_SET = 8192  # rows: a round must be long beside its two exchanges with the workers


@contextmanager
def on_workers(X: Any, columns: list[Any], check: Callable[[Any], Matrix]) -> Iterator[tuple[ClusterRows, list[Any]]]:
    """The rows of X, left on the workers, and the `columns` that go with them, such as y, brought here."""
    parts = Parts(current_client())
    try:
        columns = parts.load(X, columns, check)
        with sending_freely():
            yield ClusterRows(parts, blank_row(X)), columns
    finally:
        parts.close()


class ClusterRows(RemoteRows):
    def __init__(self, parts: Parts, blank: Any) -> None:
        self.parts, self.shape, self.blank = parts, parts.shape, blank

    def __getitem__(self, rows: Array | slice) -> Matrix:
        return self.parts.rows(np.arange(*rows.indices(self.shape[0])) if isinstance(rows, slice) else rows)

    def apply(self, function: Callable[[Matrix], Array]) -> Array:
        return np.concatenate(self.parts.each(call, function))

    def design(self, bias: float) -> ClusterDesign:
        return ClusterDesign(self.parts, bias)

    def kernel_source(self, settings: Settings, weights: Array) -> tuple[KernelFunction, Source]:
        parts, name = self.parts, str(settings.kernel)
        parts.regroup()
        longest = np.concatenate(parts.each(row_squares, name)).argmax()
        sample = self[np.union1d(np.arange(0, self.shape[0], -(-self.shape[0] // SAMPLE_ROWS)), longest)]
        if settings.gamma == "scale" and name != "linear":
            settings = replace(settings, gamma=scale_gamma(name, parts, Table.of(sample), weights))
        function, table = settings.resolve(sample, weights)
        assert isinstance(function, KernelFunction)
        # The linear kernel works through w, which lies on no lattice and needs float64.
        exact = FusedKernel(function, table, stored=choose(table, function, "float64", whole=name != "linear"))
        rough = None if name == "linear" else exact.in_float32()
        kernels = Kernels(ClusterKernel(parts, exact), rough and ClusterKernel(parts, rough))
        ceiling = None if settings.cache_size is None else memory.budget(settings.cache_size)
        return function, Source(kernels, ceiling, workspace_under(ceiling, WORKING_SET))


def call(part: Matrix, function: Callable[[Matrix], Array]) -> Array:
    return function(part)


def row_squares(part: Matrix, kernel: str) -> Array:
    table = Table.of(part, sparse=not isinstance(part, np.ndarray))
    check_domain(kernel, table.values)
    return table.squares
