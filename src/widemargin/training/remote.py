"""What training asks of rows that lie in other processes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from widemargin.machine.arrays import Array, Matrix

if TYPE_CHECKING:
    from widemargin.kernels.functions import KernelFunction
    from widemargin.training.linear import RemoteDesign
    from widemargin.training.sources import Source
    from widemargin.training.train import Settings


class RemoteRows(ABC):
    """Rows that have been checked, and must not be gathered."""

    shape: tuple[int, int]
    blank: Any
    """A row of zeros that has their width and column names."""

    @abstractmethod
    def __getitem__(self, rows: Array | slice) -> Matrix:
        """Fetch some of them."""

    @abstractmethod
    def apply(self, function: Callable[[Matrix], Array]) -> Array:
        """A value for each row, worked out where the rows lie."""

    @abstractmethod
    def design(self, bias: float) -> RemoteDesign:
        """The rows for a linear model, each ending in the constant feature `bias`."""

    @abstractmethod
    def kernel_source(self, settings: Settings, weights: Array) -> tuple[KernelFunction, Source]:
        """The kernel with its `gamma` worked out, and where its values come from."""
