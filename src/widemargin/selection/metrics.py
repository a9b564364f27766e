"""The commonest scorers' formulas, without the checks of their arguments, which take scikit-learn longer than a fit.

They cover only the plain case. In any other `plain_score` raises an error, and scikit-learn is to be asked instead.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics._scorer import _SCORERS, _PassthroughScorer, _Scorer

from widemargin.machine.arrays import Array
from widemargin.machine.properties import cached_property


@dataclass
class Answers:
    """What a fitted SVM says about some rows, beside their targets."""

    svm: Any
    X: Any
    y: Array

    @cached_property
    def errors(self) -> Array:
        errors: Array = self.y.astype(np.float64, casting="safe") - self.svm.predict(self.X)
        return errors

    @cached_property
    def codes(self) -> Array:
        codes: Array = self.svm.classes_.searchsorted(self.y)
        if not np.array_equal(self.svm.classes_[codes], self.y):
            raise ValueError("A label is new to the model.")
        return codes

    @cached_property
    def counts(self) -> Array:
        """For each class: the rows predicted rightly, the rows that belong to it, and the rows given to it."""
        classes = self.svm.classes_
        predicted = classes.searchsorted(self.svm.predict(self.X))
        groups = (predicted[predicted == self.codes], self.codes, predicted)
        return np.array([np.bincount(codes, minlength=len(classes)) for codes in groups])

    def f1(self) -> Array:
        right, members, predicted = self.counts
        return np.asarray(2 * right / (members + predicted))

    def of_class_1(self, values: Array) -> Any:
        first, second = values
        return (first, second)[self.svm.classes_.tolist().index(1)]

    def area_under_roc(self) -> Any:
        """The share of the pairs of a negative and a positive row that are in order. A tie counts half."""
        values, is_positive = self.svm.decision_function(self.X).reshape(len(self.y)), self.codes == 1
        negative, positive = np.sort(values[~is_positive]), values[is_positive]
        below = negative.searchsorted(positive, "left") + negative.searchsorted(positive, "right")
        return below.sum() / (2 * len(negative) * len(positive))

    def log_likelihood(self) -> Any:
        probabilities = self.svm.predict_proba(self.X)[np.arange(len(self.y)), self.codes]
        return np.log(probabilities).mean() if len(np.unique(self.codes)) == len(self.svm.classes_) else np.nan


FORMULAS: dict[str, Callable[[Answers], Any]] = {
    "accuracy": lambda a: a.counts[0].sum() / len(a.y),
    "balanced_accuracy": lambda a: np.mean(a.counts[0] / a.counts[1]),
    "recall": lambda a: a.of_class_1(a.counts[0] / a.counts[1]),
    "precision": lambda a: a.of_class_1(a.counts[0] / a.counts[2]),
    "f1": lambda a: a.of_class_1(a.f1()),
    "f1_macro": lambda a: a.f1().mean(),
    "f1_weighted": lambda a: np.average(a.f1(), weights=a.counts[1]),
    "roc_auc": Answers.area_under_roc,
    "neg_log_loss": Answers.log_likelihood,
    "r2": lambda a: 1 - np.sum(a.errors**2) / np.sum((a.y - a.y.mean(dtype=np.float64)) ** 2),
    "neg_mean_squared_error": lambda a: -np.mean(a.errors**2),
    "neg_root_mean_squared_error": lambda a: -np.sqrt(np.mean(a.errors**2)),
    "neg_mean_absolute_error": lambda a: -np.mean(np.abs(a.errors)),
}


def plain_score(scorer: Any, answers: Answers) -> float:
    if type(scorer) is _PassthroughScorer and hasattr(answers.svm, "score"):
        name = "accuracy" if hasattr(answers.svm, "classes_") else "r2"
    else:
        name = next((name for name in FORMULAS if type(scorer) is _Scorer and vars(scorer) == vars(_SCORERS[name])), "")
    if not name or answers.y.ndim != 1 or not answers.y.size:
        raise LookupError("There is no formula for this scorer and these targets.")
    with np.errstate(all="ignore"):
        if not np.isfinite(score := FORMULAS[name](answers)):
            raise ValueError("The score is not defined.")
    return float(score)
