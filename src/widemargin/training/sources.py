"""Decides where a fit's kernel values come from: computed as needed, cached, or all at once."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np

from widemargin import cuda
from widemargin.kernels.base import Kernel, Kernels, Spans, padded
from widemargin.kernels.custom import CallableKernel, GramFunction, check_symmetric, count_rows, evaluate
from widemargin.kernels.functions import KernelFunction
from widemargin.kernels.fused import FusedKernel
from widemargin.kernels.linear import LinearKernel
from widemargin.kernels.stored import CachedKernel, MatrixKernel, gram_matrix
from widemargin.kernels.table import Table
from widemargin.machine import memory
from widemargin.machine.arrays import Array
from widemargin.solvers.dual.blocks import COSTLY, COSTLY_WHOLE, Workspace
from widemargin.solvers.dual.loop import WHOLE

KernelChoice: TypeAlias = KernelFunction | GramFunction | Literal["precomputed"]

VERY_COSTLY = 24  # cycles for a value, from which it is worth fresh memory to share it between tasks
SMALL_TASK = 384  # rows: float64 throughout costs less than a float32 pass and its check
LARGEST_GRAM = 2**27  # values
LONGEST_CACHED_ROW = 2**16  # past this, shrinking saves more than a cache of whole rows
FEWEST_CACHED_ROWS = 256
LARGEST_TILE = 2**26  # values
SAMPLE_FOR_DEFINITENESS = 256


@dataclass(frozen=True)
class Source:
    """A data set's kernel, and the `ceiling` in bytes on the values stored, if `cache_size` sets one."""

    kernels: Kernels
    ceiling: int | None = None
    workspace: Workspace = field(default_factory=lambda: Workspace(LARGEST_TILE))
    device: str = "cpu"

    @classmethod
    def of(
        cls, kernel: KernelChoice, X: Any, classes: Array, largest: int, cache_size: float | None, device: str = "cpu"
    ) -> Source:
        """For tasks of up to `largest` rows, from one or two of the `classes`. A built-in kernel takes a `Table`."""
        ceiling = None if cache_size is None else memory.budget(cache_size)
        if device == "cuda":
            kernels = on_gpu(kernel, X, classes, largest, ceiling)
        elif isinstance(kernel, KernelFunction):
            kernels = built_in(kernel, X, classes, largest, ceiling)
        elif callable(kernel):
            kernels = Kernels(user_defined(kernel, X, classes, largest, ceiling))
        else:
            kernels = Kernels(given(np.ascontiguousarray(X, np.float64)))
        return cls(kernels, ceiling, workspace_under(ceiling), device)

    def is_definite(self, rows: Array) -> bool:
        """A user's kernel is taken to be positive semidefinite if a sample of these rows shows nothing else."""
        kernel = self.kernels.exact
        if kernel.definite is not None or not len(rows):
            return kernel.definite is not False
        rows = rows[:: -(-len(rows) // SAMPLE_FOR_DEFINITENESS)]
        tile = kernel.tiles(Spans.between(rows, np.array([0, len(rows)]))).matrix(0, len(rows))[:, : len(rows)]
        try:
            np.linalg.cholesky(tile + np.eye(len(rows)) * (1e-6 * abs(np.trace(tile)) + 1e-300))
        except np.linalg.LinAlgError:
            return False
        return True


def workspace_under(ceiling: int | None, least_block: int = 0) -> Workspace:
    return Workspace(LARGEST_TILE if ceiling is None else min(ceiling // 4 // 8, LARGEST_TILE), least_block)


def store_bytes(ceiling: int | None) -> int:
    """Under a ceiling, stored values get half; tiles and the pivoting factor share the rest."""
    return memory.budget(None) if ceiling is None else ceiling // 2


def built_in(function: KernelFunction, table: Table, classes: Array, largest: int, ceiling: int | None) -> Kernels:
    if function.name == "linear" and table.width <= 2 * largest:
        return Kernels(LinearKernel(function, table))
    exact = FusedKernel(function, table)
    if largest <= SMALL_TASK:
        values = len(table) * padded(len(table), exact.dtype)
        shared = exact.cycles >= VERY_COSTLY and values <= (LARGEST_GRAM if ceiling is None else ceiling // 2 // 8)
        return Kernels(MatrixKernel(gram_matrix(exact), like=exact) if shared else exact)
    if rough := exact.in_float32():
        return Kernels(exact, cached(rough, classes, largest, ceiling))
    return Kernels(cached(exact, classes, largest, ceiling))


def on_gpu(kernel: KernelChoice, table: Table, classes: Array, largest: int, ceiling: int | None) -> Kernels:
    cuda.require(kernel)
    from widemargin.cuda.kernel import kernels_of

    assert isinstance(kernel, KernelFunction)
    return kernels_of(kernel, table, classes, largest > SMALL_TASK, None if ceiling is None else ceiling // 2)


def cached(kernel: Kernel, classes: Array, largest: int, ceiling: int | None) -> Kernel:
    least = FEWEST_CACHED_ROWS * (largest + 128) * kernel.dtype.itemsize
    # A task that is one block computes few of its values twice anyway.
    is_shared = kernel.cycles >= VERY_COSTLY and (largest > WHOLE or largest < len(classes))
    if not (is_shared or (kernel.cycles >= COSTLY and largest > COSTLY_WHOLE)):
        return kernel
    if largest > LONGEST_CACHED_ROW or (ceiling is not None and ceiling // 2 < least):
        return kernel
    return CachedKernel(kernel, classes, max(store_bytes(ceiling), least))


def user_defined(function: GramFunction, X: Any, classes: Array, largest: int, ceiling: int | None) -> Kernel:
    room = store_bytes(ceiling)
    if 8 * count_rows(X) ** 2 <= room:
        return given(evaluate(function, X, X))
    block_values = min(LARGEST_TILE, max(room // 32, count_rows(X)))
    return cached(CallableKernel(function, X, block_values), classes, largest, ceiling)


def given(matrix: Array) -> Kernel:
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(
            f"Precomputed matrix must be a square matrix. Input is a {len(matrix)}x{matrix.shape[1]} matrix."
        )
    check_symmetric(matrix)
    return MatrixKernel(matrix)
