"""From rows to an estimator's features. These objects are plain data, and treat each row on its own.

There are two steps. `parse` reads cells into a raw matrix, and `encode` fills, scales and spreads it out. Only `encode`
depends on statistics of the rows, so cross-validation parses once and calls `fitted` on each training fold.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

import numpy as np
import scipy.sparse as sp

from widemargin.formats.columns import narrowed
from widemargin.machine.arrays import Array, Matrix
from widemargin.persistence.rows import Rows, meaning

Scaling: TypeAlias = Literal["standard", "uncentred", "none"]

UNKNOWN = -1
DENSE_WIDTH = 4  # features for each column, above which most of them are zeros


@dataclass(frozen=True, eq=False)
class Columns:
    """The features are the `numbers`, a 0 or 1 for an empty cell in each of the `flagged`, and one for each category.

    An empty number becomes its column's `fill`. An unknown category sets no feature.
    """

    numbers: list[str]
    categories: dict[str, list[str]] = field(default_factory=dict)
    flagged: list[int] = field(default_factory=list)
    scaling: Scaling = "none"
    exact_spelling: bool = False
    missing: tuple[str, ...] = ()
    allows_empty: bool = True
    fill: Array | float = 0.0
    centre: Array | float = 0.0
    spread: Array | float = 1.0

    @property
    def width(self) -> int:
        return len(self.numbers) + len(self.flagged) + sum(map(len, self.categories.values()))

    def parse(self, rows: Rows) -> Array:
        """The numbers, with NaN for empty cells, and then each category's place in its list."""
        if rows.matrix is not None:
            raise ValueError(f"{rows.name} is LIBSVM text, but the model was trained on a table with named columns.")
        rows = replace(rows, missing=(*rows.missing, *self.missing))
        raw = np.empty((len(rows), len(self.numbers) + len(self.categories)), order="F")
        for place, name in enumerate(self.numbers):
            raw[:, place] = rows.numbers(name)
            if not self.allows_empty and (empty := np.isnan(raw[:, place])).any():
                raise ValueError(f"{rows.cell(empty.argmax(), name)} is empty, and this model cannot fill it.")
        for place, (name, known) in enumerate(self.categories.items(), len(self.numbers)):
            codes, (texts, chosen) = {text: code for code, text in enumerate(known)}, rows.distinct(name)
            found = [codes.get(text if self.exact_spelling else meaning(text), UNKNOWN) for text in texts]
            raw[:, place] = np.take(found, chosen)
        return np.ascontiguousarray(raw)

    def gaps(self, raw: Array) -> tuple[Counter[str], Counter[str]]:
        """For each column, how many of its cells are empty numbers, and how many are unknown categories."""
        numbers, codes = np.hsplit(raw, [len(self.numbers)])
        empty = dict(zip(self.numbers, np.isnan(numbers).sum(axis=0).tolist(), strict=True))
        unknown = dict(zip(self.categories, (codes == UNKNOWN).sum(axis=0).tolist(), strict=True))
        return +Counter(empty), +Counter(unknown)

    def fitted(self, raw: Array) -> Columns:
        return self.with_moments(*mean_and_spread(raw[:, : len(self.numbers)]))

    def with_moments(self, mean: Array, spread: Array) -> Columns:
        centre = mean if self.scaling == "standard" else 0.0
        return replace(self, fill=mean, centre=centre, spread=1.0 if self.scaling == "none" else spread)

    def encode(self, raw: Array) -> Matrix:
        numbers, codes = np.hsplit(raw, [len(self.numbers)])
        empty = np.isnan(numbers)
        if empty.any():
            numbers = np.where(empty, self.fill, numbers)
        values = (numbers - self.centre) / self.spread
        if not self.flagged and not self.categories:
            return values
        front = values.shape[1] + len(self.flagged)
        values = np.hstack([values, empty[:, self.flagged], codes != UNKNOWN])
        starts = np.cumsum([front, *map(len, self.categories.values())])[:-1]
        places = np.empty(values.shape, np.int32 if values.size < 2**31 else np.int64)
        places[:, :front], places[:, front:] = np.arange(front), starts + np.maximum(codes, 0)
        ends = np.arange(len(raw) + 1, dtype=places.dtype) * values.shape[1]
        X = sp.csr_array((values.ravel(), places.ravel(), ends), shape=(len(raw), self.width))
        X.eliminate_zeros()
        return X if self.width > DENSE_WIDTH * raw.shape[1] else X.toarray()


def mean_and_spread(values: Array) -> tuple[Array, Array]:
    """Of each column, without its NaNs. A column that does not vary has a spread of 1."""
    known = ~np.isnan(values)
    count = np.maximum(known.sum(axis=0), 1)
    size = np.abs(values).max(axis=0, where=known, initial=np.finfo(float).tiny)  # squares must not overflow
    values = np.where(known, values / size, 0.0)
    mean = values.sum(axis=0) / count
    spread = np.sqrt(((values - mean) ** 2).sum(axis=0, where=known) / count)
    return mean * size, np.where(spread > 0, spread * size, 1.0)


@dataclass(frozen=True, eq=False)
class Indexed:
    """The features of LIBSVM text: those with these rising `indices`, each times its `factor`. Zeros stay zeros."""

    indices: Array
    scaling: Scaling = "none"
    factor: Array | None = None

    @property
    def width(self) -> int:
        return len(self.indices)

    def parse(self, rows: Rows) -> Matrix:
        if (X := rows.matrix) is None:
            raise ValueError(f"{rows.name} is a table, but the model was trained on LIBSVM text.")
        return narrowed(X, self.indices)[:, :-1]

    def gaps(self, raw: Matrix) -> tuple[Counter[str], Counter[str]]:
        return Counter(), Counter()

    def fitted(self, raw: Matrix) -> Indexed:
        """Each feature is divided by its largest size. Those that these rows lack are left out, as unknown ones are."""
        size = np.zeros(self.width)
        np.maximum.at(size, raw.indices, np.abs(raw.data))
        return replace(self, factor=(size > 0) / np.where((size > 0) & (self.scaling != "none"), size, 1.0))

    def encode(self, raw: Matrix) -> Matrix:
        if self.factor is None:
            return raw
        return sp.csr_array((raw.data * self.factor[raw.indices], raw.indices, raw.indptr), shape=raw.shape)


Features: TypeAlias = Columns | Indexed
