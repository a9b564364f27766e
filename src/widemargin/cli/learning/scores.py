"""Scores that are added up a chunk of rows at a time."""

from __future__ import annotations

import math
from collections import Counter

import numpy as np

from widemargin.cli.console import aligned
from widemargin.machine.arrays import Array
from widemargin.persistence.table_model import Task

BASELINES = {"classification": "commonest class", "regression": "mean"}
TITLES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "r2": "R²",
    "rmse": "Root mean squared error",
    "mae": "Mean absolute error",
    "outlier_share": "Share flagged as outliers",
}


class Tally:
    def __init__(self, task: Task) -> None:
        self.task, self.rows = task, 0
        self.labels: Counter[str] = Counter()
        self.hits: Counter[str] = Counter()
        self.mean = self.variation = self.squares = self.sizes = 0.0

    def add(self, truth: Array, predicted: Array) -> None:
        if not len(truth):
            return
        earlier, self.rows = self.rows, self.rows + len(truth)
        if self.task == "regression":
            shift = truth.mean() - self.mean
            self.mean += shift * len(truth) / self.rows
            self.variation += len(truth) * (truth.var() + shift**2 * earlier / self.rows)
            self.squares += np.square(truth - predicted).sum()
            self.sizes += np.abs(truth - predicted).sum()
        elif self.task == "classification":
            self.labels.update(truth.tolist())
            self.hits.update(truth[truth == predicted].tolist())
        else:
            self.labels.update(predicted.tolist())

    def scores(self) -> dict[str, float]:
        if not self.rows:
            return {}
        if self.task == "regression":
            r2 = 1 - self.squares / self.variation if self.variation else math.nan
            return {"r2": r2, "rmse": math.sqrt(self.squares / self.rows), "mae": self.sizes / self.rows}
        if self.task == "outliers":
            return {"outlier_share": self.labels["outlier"] / self.rows}
        recalls = [self.hits[label] / count for label, count in self.labels.items()]
        return {"accuracy": self.hits.total() / self.rows, "balanced_accuracy": math.fsum(recalls) / len(recalls)}


def score_table(heading: str, columns: dict[str, dict[str, float]]) -> str:
    def cell(name: str, value: float) -> str:
        return f"{value:.5g}" if name in ("rmse", "mae") else f"{value:z.4f}"

    names = next(iter(columns.values()))
    body = [[TITLES[name], *(cell(name, scores[name]) for scores in columns.values())] for name in names]
    return aligned([[heading, *columns], *body])
