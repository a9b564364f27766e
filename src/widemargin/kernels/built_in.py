"""What a built-in kernel knows of its own range and rounding, on whichever device it is computed."""

from __future__ import annotations

from abc import abstractmethod

import numpy as np

from widemargin.kernels.base import Kernel
from widemargin.kernels.functions import KernelFunction
from widemargin.machine.arrays import Array
from widemargin.machine.properties import cached_property

OVERFLOW = (
    "The dual coefficients or intercepts are not finite, because the kernel overflows on these rows. "
    "Scale the features, or lower gamma or degree."
)
FLOAT32_RANGE = 1e12  # leaves room for multipliers and squares
USELESS_ERROR = 1e-3


class BuiltInKernel(Kernel):
    """`norms` are the rows' overlaps with themselves, as they are stored."""

    def __init__(self, function: KernelFunction, dtype: str, norms: Array) -> None:
        self.function, self.dtype, self.norms = function, np.dtype(dtype), norms
        self.definite, self.largest_norm = function.formula.definite(function), float(norms.max())
        with np.errstate(over="ignore", invalid="ignore"):
            self.largest_value = float(function.formula.bounds(function, np.float64(self.largest_norm))[0])
        if dtype == "float64" and not (self.largest_norm < 1e300 and self.largest_value < 1e300):
            raise ValueError(OVERFLOW)

    @abstractmethod
    def error_for(self, norms: Array) -> Array:
        """`error`, for other rows that have these norms."""

    @cached_property
    def scale(self) -> Array:
        return self.function.scale(self.norms)

    @cached_property
    def error(self) -> Array:
        return self.error_for(self.norms)

    def is_of_use(self) -> bool:
        """For a kernel in float32: whether that has the range, and for most rows the digits."""
        sizes = (self.largest_value, self.function.gamma or 1.0, self.largest_norm**0.5 or 1.0)
        if not all(1 / FLOAT32_RANGE < size < FLOAT32_RANGE for size in sizes):
            return False
        norms = self.norms[:: max(1, len(self.norms) // 64)]
        useful = np.count_nonzero(self.error_for(norms) <= USELESS_ERROR * self.function.scale(norms) ** 2)
        return bool(2 * useful > len(norms))

    def bounded(self, sums: Array, norms: Array) -> tuple[Array, Array]:
        """Sums for new rows with these norms, and their errors. Past float32's range, zeros and an infinite error."""
        with np.errstate(over="ignore", invalid="ignore"):
            largest, error = norms.max(), self.error_for(norms)
            largest_value = self.function.formula.bounds(self.function, largest)[0]
        if not (largest < FLOAT32_RANGE**2 and largest_value < FLOAT32_RANGE):
            sums[:], error[:] = 0, np.inf
        return sums, error
