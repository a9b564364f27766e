"""A grid on the data's own scale, and the edges of any grid."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.model_selection import ParameterGrid

from widemargin.estimators.validation import check_labels, check_rows, check_targets, check_weights
from widemargin.kernels.custom import count_rows, evaluate, take_rows
from widemargin.kernels.gamma import scale_gamma
from widemargin.kernels.table import Table, sample_step
from widemargin.machine.arrays import Array
from widemargin.selection.fits import fingerprint
from widemargin.selection.notices import GridEdgeWarning
from widemargin.selection.pipelines import final_svm, fit_earlier_steps, prefix_of
from widemargin.selection.study import Sample, Study

MOST_EXTENSIONS = 5  # of each edge
RANGES = {
    "C": (0, math.inf),
    "gamma": (0, math.inf),
    "nu": (0, 1),
    "epsilon": (0, math.inf),
    "degree": (1, math.inf),
    "coef0": (-math.inf, math.inf),
}


@dataclass
class Axis:
    """Values that rise by a constant `factor`, and may be extended as far as `most`."""

    values: list[float]
    factor: float
    least: float
    most: float

    @classmethod
    def around(cls, centre: float, below: int, above: int, factor: float = 4.0, most: float = math.inf) -> Axis:
        values, reach = [centre * factor**step for step in range(-below, above + 1)], factor**MOST_EXTENSIONS
        return cls(values, factor, values[0] / reach, min(most, values[-1] * reach))

    def extend_past(self, best: float) -> float | None:
        """Add and return the next value, if `best` is at an end."""
        value = best / self.factor if best == self.values[0] else best * self.factor
        if value in self.values or not self.least <= value <= self.most:
            return None
        self.values = sorted([*self.values, value])
        return value


def power_of_two(value: float) -> float:
    """The nearest one, so that the grid is easy to read, and hardly depends on any single row."""
    return 2.0 ** round(math.log2(value)) if 0 < value < math.inf else 1.0


def natural_axes(estimator: Any, study: Study) -> dict[str, Axis]:
    """γ around `"scale"`, and C around the value at which one multiplier can move a decision by one target's worth."""
    svm, prefix, X, params = clone(final_svm(estimator)), prefix_of(estimator), study.X, study.fit_params
    svm._validate_params()
    if prefix:  # routed metadata names no step, and is left out
        named = {name: value for name, value in params.items() if "__" in name}
        _, made = fit_earlier_steps(estimator, Sample(X, np.arange(count_rows(X)), study.y, named))
        X, params = made.source, made.params
    kernel, rows = getattr(svm, "kernel", "linear"), count_rows(X)
    weights = check_weights(params.get("sample_weight"), rows)
    X = X if callable(kernel) else check_rows(svm, X, fitting=True)
    axes, unit = {}, 1.0

    if is_regressor(svm):
        y = check_targets(svm, study.y, rows)
        unit = power_of_two(math.sqrt(np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)))
        if getattr(svm, "epsilon", 0) == 0.1:  # the default, which suits only targets of about unit size
            axes["epsilon"] = Axis([0.1 * unit], 1.0, math.inf, 0.0)
    if callable(kernel) or kernel in ("linear", "precomputed"):
        strength = spread_in_feature_space(svm, kernel, X)
    else:
        strength, gamma = 1.0, scale_gamma(kernel, Table.of(X), weights)
        axes["gamma"] = Axis.around(power_of_two(gamma), 2, 1 if kernel == "poly" else 2)
    if hasattr(svm, "C"):
        squared = getattr(svm, "loss", "").startswith("squared")
        axes["C"] = Axis.around(power_of_two((1.0 if squared else unit) / (strength or 1.0)), 1, 3)
    else:
        most = 1.0
        if is_classifier(svm):  # nu is feasible up to twice the share of the smaller class in a pair
            _, codes, factors = check_labels(svm, study.y, weights, svm.class_weight)
            totals = np.bincount(codes + 1, weights)[1:] * factors
            most = float(2 * totals.min() / (totals.min() + totals.max()))
        top = 2.0 ** math.floor(math.log2(0.8 * most))
        axes["nu"] = Axis.around(top, 3, 0, factor=2.0, most=top)
    return {prefix + name: axes[name] for name in sorted(axes)}


def spread_in_feature_space(svm: Any, kernel: Any, X: Any) -> float:
    """The mean squared distance of a sample of the rows from its centre."""
    rows = np.arange(0, count_rows(X), sample_step(count_rows(X)))
    if kernel == "precomputed":
        gram = Sample(X, rows, None, {}).X(svm)
    elif callable(kernel):
        gram = evaluate(kernel, take_rows(X, rows), take_rows(X, rows))
    else:
        sample = X[rows] if sp.issparse(X) else X[rows] - X[rows].mean(axis=0)
        gram = sample @ sample.T
    return float(gram.diagonal().mean() - gram.mean())


def search_outwards(axes: dict[str, Axis], best_after: Callable[[Any], dict[str, float]]) -> dict[str, list[float]]:
    """Try the grid, and then one more line of it while the best cell is on an edge. Returns the grid that was tried.

    `best_after` tries more candidates, and returns the best of all so far.
    """

    def grid() -> dict[str, list[float]]:
        return {name: axis.values for name, axis in axes.items()}

    lines = [grid()]
    while lines:
        best, lines = best_after(ParameterGrid(lines)), []
        for name, axis in axes.items():
            if (value := axis.extend_past(best[name])) is not None:
                lines.append(grid() | {name: [value]})
    return grid()


def warn_of_edges(candidates: Sequence[dict[str, Any]], scores: Array, best: int, prefix: str) -> None:
    """Looks along each of the SVM's numbers, among the candidates that equal the best in all else."""
    edges = []
    for name, value in candidates[best].items():
        limits = RANGES.get(name.removeprefix(prefix)) if name.startswith(prefix) else None
        if not limits or not isinstance(value, Real) or value in limits:
            continue
        others = fingerprint(candidates[best] | {name: None})
        tried = {c: each[name] for c, each in enumerate(candidates) if isinstance(each.get(name), Real)}
        line = [c for c in tried if tried[c] != value and fingerprint(candidates[c] | {name: None}) == others]
        if line and value in (min(tried.values()), max(tried.values())):
            neighbour = min(line, key=lambda c: abs(tried[c] - value))
            if scores[best] > scores[neighbour] + 1e-9 * abs(scores[best]):
                edges.append(f"{name}={float(value):g} is the {'largest' if tried[neighbour] < value else 'smallest'}")
    if edges:
        message = (
            f"The best candidate is on the edge of the grid, where the score is still rising: {' and '.join(edges)}"
        )
        warnings.warn(f"{message} value tried. Extend the grid that way.", GridEdgeWarning, stacklevel=5)
