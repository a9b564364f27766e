"""LIBSVM's data files: a line of `label index:value …` for each row."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from widemargin.formats.files import FileName, open_input, shown
from widemargin.formats.lines import Lines, Reader, refuse
from widemargin.machine.arrays import Array, Matrix

LARGEST_LABEL = 2**31 - 1


class Rows(NamedTuple):
    """A CSR matrix whose column 0 is the feature `first_index`, with each row's label and its line in the file."""

    X: Matrix
    labels: Array
    lines: Array
    first_index: int
    name: str

    @classmethod
    def of(cls, lines: Lines, first_index: int, name: str) -> Rows:
        return cls(lines.matrix(first_index, name), lines.heads[:, 0].copy(), lines.numbers, first_index, name)

    def refuse(self, wrong: Array, cause: str) -> None:
        refuse(self.name, self.lines, wrong, cause)

    def class_labels(self) -> Array:
        """The labels as integers, which is all that a model file can hold."""
        wrong = (self.labels != np.rint(self.labels)) | (np.abs(self.labels) > LARGEST_LABEL)
        label = self.labels[wrong.argmax()]
        self.refuse(wrong, f"the class label {label} is not a 32-bit integer; for a regression, change -s")
        return self.labels.astype(np.int64)


def read_data(path: FileName, first_index: int | None = None) -> Rows:
    """A whole file, gzipped or not, or standard input for `-`.

    Features count from 1 unless the file has a feature 0. A `first_index` of 0 suits every file; 1 refuses a feature 0.
    """
    with open_input(path) as file:
        lines = Reader(file, shown(path)).whole()
    if not len(lines.sizes):
        raise ValueError(f"{shown(path)} has no rows.")
    return Rows.of(lines, lines.first_index if first_index is None else first_index, shown(path))


def read_chunks(path: FileName, first_index: int) -> Iterator[Rows]:
    """The same rows, some megabytes at a time. Each chunk is as wide as its own rows need: see `with_width`."""
    with open_input(path) as file:
        for lines in Reader(file, shown(path)).chunks():
            yield Rows.of(lines, first_index, shown(path))


def with_width(X: Matrix, width: int) -> Matrix:
    """A CSR matrix with empty columns added, or its last columns dropped."""
    if X.shape[1] > width:
        return X[:, :width]
    return type(X)((X.data, X.indices, X.indptr), shape=(X.shape[0], width))
