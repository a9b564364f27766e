"""Prediction on a GPU: the counterpart of `kernels.expansion`."""

from __future__ import annotations

import cupy
import numpy as np

from widemargin.cuda.kernel import CudaKernel, upload
from widemargin.cuda.runtime import DeviceArray
from widemargin.kernels.base import Spans
from widemargin.kernels.table import Table
from widemargin.machine.arrays import Array, Matrix


class CudaExpansion:
    """The kernel's rows are in classes that begin at `offsets`. `weights` has a column for each row."""

    def __init__(self, kernel: CudaKernel, offsets: Array, weights: Array) -> None:
        self.kernel, self.offsets, self.weights = kernel, offsets, cupy.asarray(weights, order="C")
        self.sources = Spans.between(cupy.arange(offsets[-1]), offsets)

    def sums(self, X: Matrix, with_error: bool = False) -> tuple[Array, Array]:
        """An array of (rows, classes, weight rows), and if asked each row's error for a unit of Σ|weights|."""
        kernel, height, classes, columns = self.kernel, X.shape[0], len(self.offsets) - 1, len(self.weights)
        rows, norms = kernel.encode(rows_of(X))
        sums, each = cupy.zeros((height, classes, columns)), np.ones(classes, np.int64)
        targets = Spans(cupy.arange(height), each * 0, each * height)
        kernel.sweep(rows, targets, self.sources, self.weights, sums, np.arange(classes) * columns, classes * columns)
        return kernel.bounded(sums.get(), norms) if with_error else (sums.get(), np.empty(0))


def rows_of(X: Matrix) -> DeviceArray:
    """Sent as they came, since compressing dense rows takes longer than sending their zeros."""
    return upload(Table.of(X, sparse=not isinstance(X, np.ndarray)))
