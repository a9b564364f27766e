"""The probabilities of `-b 1`, as LIBSVM defines them, so that a model gives the same ones in both programs."""

from __future__ import annotations

import math

import numpy as np

from widemargin.cli.originals.arguments import warn
from widemargin.formats.libsvm_model import MARKS
from widemargin.machine.arrays import Array
from widemargin.machine.compiler import jit
from widemargin.training.calibration import SUREST, sigmoid


@np.errstate(over="ignore", invalid="ignore")  # an infinite score is merely certain, and a NaN is refused on writing
def class_probabilities(decisions: Array, sigmoids: Array, classes: int) -> Array:
    """Within about 0.005 of those of `training.calibration`, which solves exactly what LIBSVM iterates towards."""
    pairwise = np.clip(sigmoid(-(decisions * sigmoids[0] + sigmoids[1])), SUREST, 1 - SUREST)
    if classes == 2:
        return np.column_stack([pairwise, 1 - pairwise])
    found = np.full((len(decisions), classes), 1 / classes)
    couple(np.ascontiguousarray(pairwise), np.empty((classes, classes)), np.empty(classes), found)
    return found


@jit
def couple(pairwise: Array, Q: Array, gradient: Array, found: Array) -> None:
    """Wu, Lin and Weng's second method: coordinate steps on pᵀQp over Σp = 1, until the gradient is nearly level."""
    classes = len(Q)
    for row in range(len(found)):
        p, pair = found[row], 0
        for i in range(classes):
            Q[i, i] = 0
        for i in range(classes):
            for j in range(i + 1, classes):
                r, pair = pairwise[row, pair], pair + 1
                Q[i, j] = Q[j, i] = -r * (1 - r)
                Q[i, i], Q[j, j] = Q[i, i] + (1 - r) ** 2, Q[j, j] + r**2
        for i in range(classes):
            gradient[i] = Q[i].sum() / classes
        for _ in range(max(100, classes)):
            level, spread = weighted_mean(p, gradient), 0.0
            for i in range(classes):
                spread = max(spread, abs(gradient[i] - level))
            if spread < 0.005 / classes:
                break
            for i in range(classes):
                step = (weighted_mean(p, gradient) - gradient[i]) / Q[i, i]
                p[i] += step
                shrink = 1 / (1 + step)
                for j in range(classes):
                    p[j], gradient[j] = p[j] * shrink, (gradient[j] + step * Q[i, j]) * shrink


@jit(reorder=True)
def weighted_mean(p: Array, values: Array) -> float:
    total = 0.0
    for i in range(len(p)):
        total += p[i] * values[i]
    return total


def laplace_scale(residuals: Array) -> float:
    """The mean size of the residuals, without those beyond five standard deviations."""
    sizes = np.abs(residuals)
    return float(sizes[sizes <= 5 * math.sqrt(2) * sizes.mean()].mean())


def laplace_notice(sigma: str) -> str:
    return (
        "Prob. model for test data: target value = predicted value + z,\n"
        f"z: Laplace distribution e^(-|z|/sigma)/(2sigma),sigma={sigma}"
    )


def density_marks(decisions: Array) -> Array | None:
    """The middles of ten bins, five of equal counts on each side of zero."""
    ordered, half = np.sort(decisions), MARKS // 2
    outside = int(ordered.searchsorted(0))
    inside, steps = len(ordered) - outside, np.arange(half)
    if min(outside, inside) < half:
        warn(f"number of positive or negative decision values <{half}; too few to do a probability estimation.")
        return None
    edges = np.r_[ordered[steps * outside // half], 0, ordered[outside - 1 + (steps + 1) * inside // half]]
    marks: Array = (edges[:-1] + edges[1:]) / 2
    return marks


def inlier_probabilities(decisions: Array, marks: Array) -> Array:
    """Columns for a normal row and for an outlier."""
    normal = np.clip(marks.searchsorted(decisions, "right") / MARKS, 0.001, 0.999)
    return np.column_stack([normal, 1 - normal])
