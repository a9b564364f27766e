"""Sums of weighted kernel values between new rows and a model's support vectors."""

from __future__ import annotations

import numpy as np

from widemargin.kernels.base import Spans
from widemargin.kernels.encoding import choose
from widemargin.kernels.fused import FusedKernel
from widemargin.kernels.layouts import Packed
from widemargin.machine.arrays import Array, Matrix
from widemargin.machine.properties import cached_property


class Expansion:
    """The kernel's rows, in classes that begin at `offsets`, are packed once. `weights` has a column for each row."""

    def __init__(self, kernel: FusedKernel, offsets: Array, weights: Array) -> None:
        self.kernel, self.offsets, self.weights = kernel, offsets, weights
        self.output = kernel.weighted(weights, offsets[:-1], np.empty(0), offsets, offsets)

    @cached_property
    def packed(self) -> Packed:
        return self.kernel.pack(Spans.between(np.arange(self.offsets[-1]), self.offsets))

    @cached_property
    def off_lattice(self) -> Expansion:
        function, table, dtype = self.kernel.function, self.kernel.table, self.kernel.dtype.name
        kernel = FusedKernel(function, table, dtype, choose(table, function, dtype, whole=False))
        return Expansion(kernel, self.offsets, self.weights)

    def sums(self, X: Matrix, with_error: bool = False) -> tuple[Array, Array]:
        """An array of (rows, classes, weight rows), and if asked each row's error for a unit of Σ|weights|."""
        kernel = self.kernel
        encoded = kernel.encoding.encode(kernel.encoding.table(X))
        if encoded is None:
            return self.off_lattice.sums(X, with_error)
        height, classes, columns = X.shape[0], len(self.offsets) - 1, len(self.weights)
        sums = np.zeros((height, classes, columns))
        each = np.ones(classes, np.int64)
        output = self.output._replace(
            sums=sums.reshape(-1), start=np.arange(classes) * columns, stride=each * sums[0].size
        )
        kernel.sweep(encoded.rows, Spans(np.arange(height), each * 0, each * height), self.packed, output)
        return kernel.bounded(sums, encoded.norms) if with_error else (sums, np.empty(0))
