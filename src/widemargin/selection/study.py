"""What a cross-validation is run on, what it asks of each fitted model, and what it gets back."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
from sklearn.utils import _safe_indexing
from sklearn.utils.metaestimators import _safe_split
from sklearn.utils.validation import _check_method_params

from widemargin.kernels.custom import count_rows
from widemargin.machine.arrays import Array


class Judge(Protocol):
    @property
    def is_blind(self) -> bool:
        """Whether it sees only what the model answers, and neither the rows nor the model's attributes."""

    def __call__(self, estimator: Any, X: Any, y: Any, params: dict[str, Any]) -> Any: ...


class Predicting(NamedTuple):
    """Keeps a method's answers, with the classes that their columns stand for."""

    method: str

    @property
    def is_blind(self) -> bool:
        return True

    def __call__(self, estimator: Any, X: Any, y: Any, params: dict[str, Any]) -> Any:
        return getattr(estimator, "classes_", None), getattr(estimator, self.method)(X)


class Split(NamedTuple):
    """Without `test` the model is only fitted. With a `shuffle`, row i has the target of row `shuffle[i]`."""

    train: Array
    test: Array | None
    shuffle: Array | None = None


class Sample(NamedTuple):
    """Some `rows` of `source`, or for None all of it, with their targets and their metadata."""

    source: Any
    rows: Array | None
    y: Any
    params: dict[str, Any]
    train: Array | None = None

    def X(self, estimator: Any) -> Any:
        """A copy of the rows. Of a precomputed kernel, it has the columns of the training rows."""
        return self.source if self.rows is None else _safe_split(estimator, self.source, None, self.rows, self.train)[0]


class Part(NamedTuple):
    """The rows that a split trains on, and the samples on which its models are judged."""

    train: Sample
    judged: list[Sample]


@dataclass(frozen=True)
class Study:
    X: Any
    y: Any
    judge: Judge
    fit_params: dict[str, Any] = field(default_factory=dict)
    judge_params: dict[str, Any] = field(default_factory=dict)
    judge_training_rows: bool = False
    raise_errors: bool = True

    def part(self, split: Split) -> Part:
        def sample(rows: Array, params: dict[str, Any]) -> Sample:
            y = None if self.y is None else take(self.y, rows if split.shuffle is None else split.shuffle[rows])
            return Sample(self.X, rows, y, params and _check_method_params(self.X, params, rows), split.train)

        judged = [] if split.test is None else [split.test, split.train][: 1 + self.judge_training_rows]
        return Part(sample(split.train, self.fit_params), [sample(rows, self.judge_params) for rows in judged])


def take(values: Any, rows: Array) -> Any:
    return values[rows] if type(values) is np.ndarray else _safe_indexing(values, rows)


def splits_of(cv: Any, X: Any, y: Any, params: dict[str, Any], shuffle: Array | None = None) -> list[Split]:
    """A splitter's splits as row numbers from zero, though it may give lists, masks or negative numbers."""
    numbers = np.arange(count_rows(X))
    splits = [Split(numbers[train], numbers[test], shuffle) for train, test in cv.split(X, y, **params)]
    if not splits:
        raise ValueError("No fits were performed. Was the CV iterator empty?")
    return splits


class Outcome(NamedTuple):
    """One candidate on one split. `verdicts` are the judge's, on the held-out rows and then on the training rows."""

    verdicts: list[Any]
    fit_time: float = 0.0
    score_time: float = 0.0
    support_fraction: float = np.nan
    error: str | None = None
