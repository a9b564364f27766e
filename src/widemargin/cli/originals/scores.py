"""Predicting a file, and the scores that the originals print."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import BinaryIO

import numpy as np

from widemargin.cli.originals.arguments import Arguments, require, warn
from widemargin.formats.files import shown
from widemargin.formats.libsvm_data import Rows, read_chunks
from widemargin.formats.printing import write_lines
from widemargin.machine.arrays import Array
from widemargin.solvers.certificate import Certificate


class Score:
    """Running sums over predictions and targets, taken about the first pair so that large targets keep their digits."""

    def __init__(self) -> None:
        self.total, self.correct, self.squared_error = 0, 0, 0.0
        self.origin, self.sums, self.products = np.zeros((2, 1)), np.zeros(2), np.zeros((2, 2))

    @np.errstate(over="ignore", invalid="ignore")
    def add(self, predicted: Array, targets: Array) -> Score:
        both = np.array([predicted, targets], np.float64)
        self.origin = self.origin if self.total else both[:, :1].copy()
        self.total += len(targets)
        self.correct += int(np.count_nonzero(predicted == targets))
        self.squared_error += float(np.square(predicted - targets).sum())
        both -= self.origin
        self.sums += both.sum(axis=1)
        self.products += np.einsum("in,jn->ij", both, both)
        return self

    @property
    def accuracy(self) -> float:
        return self.correct / self.total * 100

    @property
    def mean_squared_error(self) -> float:
        return self.squared_error / self.total

    @property
    def squared_correlation(self) -> float:
        with np.errstate(over="ignore", invalid="ignore"):
            (first, cross), (_, second) = (self.products - np.outer(self.sums, self.sums) / self.total).tolist()
        return float(cross / first * cross / second) if first and second else math.nan

    def of_validation(self, is_regression: bool) -> str:
        if not is_regression:
            return f"Cross Validation Accuracy = {self.accuracy:g}%"
        return (
            f"Cross Validation Mean squared error = {self.mean_squared_error:g}\n"
            f"Cross Validation Squared correlation coefficient = {self.squared_correlation:g}"
        )

    def of_test(self, is_regression: bool, suffix: str = "") -> str:
        if not is_regression:
            return f"Accuracy = {self.accuracy:g}% ({self.correct}/{self.total}){suffix}"
        return (
            f"Mean squared error = {self.mean_squared_error:g} (regression)\n"
            f"Squared correlation coefficient = {self.squared_correlation:g} (regression)"
        )


def predict_file(arguments: Arguments, first_index: int, predict: Callable[[Rows], Array], output: BinaryIO) -> Score:
    """`predict` gives a prediction for each row, or a table of predictions followed by probabilities."""
    score = Score()
    for rows in read_chunks(arguments.files[0], first_index):
        found = predict(rows)
        table = found.reshape(len(found), -1)
        write_lines(output, table, digits=[17] + [6] * (table.shape[1] - 1), trim=True)
        score.add(table[:, 0], rows.labels)
    require(score.total, f"{shown(arguments.files[0])} has no rows.")
    return score


def labels_line(labels: Array) -> bytes:
    return " ".join(["labels", *map(str, labels.tolist())]).encode() + b"\n"


def warn_if_short(certificates: Sequence[Certificate], wanted: float) -> None:
    if lost := sum(each.status == "no_margin" for each in certificates):
        warn(f"nu leaves no margin between {lost} of the {len(certificates)} pairs of classes. Raise -n.")
    reached = max((each.violation for each in certificates if each.status == "precision"), default=0.0)
    if reached > wanted:
        warn(f"float64 resolves this problem only to a tolerance of {reached:.2g}. Scale the features.")
