"""The chunks of a Dask array or data frame, as checked rows."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from widemargin.machine.arrays import Array, Matrix

CHANGED = (
    "A chunk of X came out differently when Dask computed it again, after a worker was lost. "
    "Give its random steps a seed, or write it to files and fit from those."
)


def chunks_of(X: Any) -> list[Any]:
    """The delayed runs of whole rows in a Dask array or data frame."""
    return list(X.to_delayed() if hasattr(X, "columns") else X.rechunk({1: -1}).to_delayed().ravel())


def pieces_of(column: Any) -> list[Any]:
    pieces = column.to_delayed()
    return list(pieces.ravel() if isinstance(pieces, np.ndarray) else pieces)


def blank_row(X: Any) -> Any:
    """A row of zeros, with the width and the column names of a Dask array or data frame."""
    zeros = np.zeros((1, X.shape[1]))
    if not hasattr(X, "columns"):
        return zeros
    import pandas as pd

    return pd.DataFrame(zeros, columns=X.columns)


@dataclass(frozen=True)
class Chunk:
    """Checked rows, with a checksum that shows whether computing them again gave the same."""

    matrix: Matrix
    checksum: int

    @classmethod
    def of(cls, rows: Any, check: Callable[[Any], Matrix]) -> Chunk:
        matrix = check(rows)
        return cls(matrix, zlib.crc32(np.ascontiguousarray(matrix.data if sp.issparse(matrix) else matrix).data))

    def outline(self) -> tuple[int, int, int, bool, int]:
        height, width = self.matrix.shape
        return (height, width, self.matrix.size, sp.issparse(self.matrix), self.checksum)

    def between(self, start: int, stop: int, checksum: int) -> Matrix:
        if checksum != self.checksum:
            raise RuntimeError(CHANGED)
        return self.matrix[start:stop]

    def __sizeof__(self) -> int:
        return bytes_in(self.matrix)


def bytes_in(*values: Any) -> int:
    """Dask decides by their size which values are worth moving to an idle worker."""
    from dask.sizeof import sizeof

    return int(sizeof(values))


def stacked(sparse: bool, *pieces: Matrix) -> Matrix:
    return sp.vstack([sp.csr_array(piece) for piece in pieces], "csr") if sparse else np.concatenate(pieces)


def joined(pieces: list[Any]) -> Array:
    return np.concatenate([piece for piece in pieces if len(piece)] or pieces)


def computed_together(
    client: Any, X: Any, columns: list[Any], check: Callable[[Any], Matrix]
) -> tuple[list[Any], list[Any]]:
    """Futures of the chunks of X, and of each whole column. A step that they share, such as a shuffle, runs once."""
    import dask

    X, *columns = dask.persist(X, *columns, scheduler=client)
    chunks = [dask.delayed(Chunk.of, pure=False)(chunk, check) for chunk in chunks_of(X)]
    return client.compute(chunks), client.compute([dask.delayed(joined)(pieces_of(each)) for each in columns])
