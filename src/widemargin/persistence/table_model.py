"""An estimator with the preprocessing of the table that it was trained on."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from widemargin.estimators.state import VERSION, check_version
from widemargin.machine.arrays import Array, Matrix
from widemargin.persistence.features import Columns, Features, Indexed
from widemargin.persistence.rows import NotANumberError, Rows, listed, meaning

Task: TypeAlias = Literal["classification", "regression", "outliers"]

FEATURES: dict[str, type[Features]] = {"columns": Columns, "indexed": Indexed}


@dataclass(frozen=True, eq=False)
class Target:
    """What is predicted. An estimator's classes are the `labels` as they were typed; its numbers are standardised."""

    task: Task
    name: str | None = None
    labels: tuple[str, ...] = ()
    exact_spelling: bool = False
    missing: tuple[str, ...] = ()
    centre: float = 0.0
    spread: float = 1.0

    @property
    def positive(self) -> str:
        """Of two classes, the larger number, or else the later in the alphabet: 1 or `yes`, and not -1 or `no`."""
        try:
            return max(self.labels, key=float)
        except ValueError:
            return max(self.labels, key=meaning)

    def label(self, typed: str) -> str:
        """The class that a user means."""
        if typed in self.labels:
            return typed
        if alike := [label for label in self.labels if meaning(label) == meaning(typed)]:
            return alike[0]
        raise ValueError(f"There is no class {typed!r}. The classes are {listed(self.labels)}.")

    def read(self, rows: Rows) -> tuple[Array, Array]:
        """Each row's label or number, and whether it has one."""
        if self.name is None or self.task == "outliers":
            return np.zeros(len(rows)), np.ones(len(rows), bool)
        rows = replace(rows, missing=(*rows.missing, *self.missing))
        if self.task == "regression":
            try:
                numbers = rows.numbers(self.name)
            except NotANumberError as error:
                raise ValueError(f"{error}.") from None
            return numbers, ~np.isnan(numbers)
        key = str if self.exact_spelling else meaning
        spelling, (texts, chosen) = {key(label): label for label in self.labels}, rows.distinct(self.name)
        labels = np.array([spelling.get(key(text), text) for text in texts], str)[chosen]
        return labels, labels != ""

    def encode(self, truth: Array) -> Array:
        return (truth - self.centre) / self.spread if self.task == "regression" else truth

    def decode(self, predicted: Array) -> Array:
        if self.task == "outliers":
            return np.where(predicted < 0, "outlier", "normal")
        return predicted * self.spread + self.centre if self.task == "regression" else predicted


@dataclass(eq=False)
class TableModel:
    """What `widemargin train` saves, and `widemargin.load` returns for it.

    Its methods take a pandas or polars data frame, an Arrow table or a dict of columns, and match columns by name.

    Attributes
    ----------
    estimator : The fitted estimator, which takes the features that `transform` returns.
    classes_ : A classifier's labels, as text.
    """

    features: Features
    target: Target
    estimator: Any

    @property
    def classes_(self) -> Array:
        classes: Array = self.estimator.classes_
        return classes

    def transform(self, data: Any) -> Matrix:
        return self.features.encode(self.features.parse(Rows.of(data)))

    def predict(self, data: Any) -> Array:
        """Labels as they were typed, numbers in the target's units, or "normal" and "outlier"."""
        return self.target.decode(self.estimator.predict(self.transform(data)))

    def predict_proba(self, data: Any) -> Array:
        probabilities: Array = self.estimator.predict_proba(self.transform(data))
        return probabilities

    def decision_function(self, data: Any) -> Array:
        decisions: Array = self.estimator.decision_function(self.transform(data))
        return decisions

    def __getstate__(self) -> dict[str, Any]:
        kind = next(name for name, kind in FEATURES.items() if isinstance(self.features, kind))
        preprocessing = {"kind": kind, "features": dict(vars(self.features)), "target": dict(vars(self.target))}
        return {"version": VERSION, **preprocessing, "estimator": self.estimator}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_version(state["version"])
        self.features, self.target = FEATURES[state["kind"]](**state["features"]), Target(**state["target"])
        self.estimator = state["estimator"]
