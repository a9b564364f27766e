"""LIBSVM's data files: a line of `label index:value …` for each row."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from widemargin.formats.columns import csr, distinct, narrowed
from widemargin.formats.files import FileName, open_input, shown
from widemargin.formats.lines import LARGEST_INDEX, FormatError, Lines, Reader, refuse
from widemargin.machine.arrays import Array, Matrix
from widemargin.machine.properties import cached_property

LARGEST_LABEL = 2**31 - 1
SMALL_ARRAY = 2**22  # entries: filling so many takes less time than loading SciPy's sparse matrices


@dataclass(frozen=True)
class Rows:
    """Rows of the file called `name`. Their column 0 is the feature `first_index`."""

    parsed: Lines
    first_index: int
    name: str

    def __post_init__(self) -> None:
        if self.parsed.first_index < self.first_index:
            line = self.lines[self.parsed.starts.searchsorted(self.parsed.indices.argmin(), "right") - 1]
            raise FormatError(self.name, line, f"there is a feature 0, but indices start at {self.first_index} here")

    @property
    def labels(self) -> Array:
        return self.parsed.heads[:, 0]

    @property
    def lines(self) -> Array:
        """Each row's line in the file."""
        return self.parsed.numbers

    @cached_property
    def width(self) -> int:
        return int(self.parsed.indices.max(initial=self.first_index)) + 1 - self.first_index

    @cached_property
    def X(self) -> Matrix:
        """As a CSR matrix."""
        starts, (*_, indices, values) = self.parsed.starts, self.parsed
        starts = starts.astype(np.int32) if starts[-1] <= LARGEST_INDEX else starts
        return csr((values, indices - self.first_index, starts), shape=(len(self.lines), self.width))

    def suit_array(self, width: int, small: int = SMALL_ARRAY) -> bool:
        """Whether an array of this width would hold the rows, and be `small` or half full."""
        return self.width <= width and len(self.lines) * width <= max(small, 2 * len(self.parsed.values))

    def dense(self, width: int) -> Array:
        if len(self.parsed.values) == len(self.lines) * width:
            return self.parsed.values.reshape(-1, width)
        array = np.zeros((len(self.lines), width))
        row_starts = np.arange(len(array)) * width - self.first_index
        array.reshape(-1)[np.repeat(row_starts, self.parsed.sizes) + self.parsed.indices] = self.parsed.values
        return array

    def compact(self, small: int = SMALL_ARRAY) -> tuple[Matrix, Array | None]:
        """The rows to train on, with the columns that were kept if there were more of them than entries."""
        if self.suit_array(self.width, small):
            return self.dense(self.width), None
        if self.width <= self.X.nnz or not self.X.nnz:
            return self.X, None
        columns = distinct(self.X.indices)
        return narrowed(self.X, columns)[:, :-1], columns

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
    return Rows(lines, lines.first_index if first_index is None else first_index, shown(path))


def read_chunks(path: FileName, first_index: int) -> Iterator[Rows]:
    """The same rows, some megabytes at a time. Each chunk is as wide as its own rows need: see `with_width`."""
    with open_input(path) as file:
        for lines in Reader(file, shown(path)).chunks():
            yield Rows(lines, first_index, shown(path))
