"""Probabilities: Platt's sigmoid for each pair of classes, and Wu, Lin and Weng's coupling of the pairs."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from widemargin.kernels.base import Spans
from widemargin.machine.arrays import Array
from widemargin.solvers.control import Progress
from widemargin.training.fitting import Fitter
from widemargin.training.formulations import Formulation
from widemargin.training.tasks import Fits, Tasks, class_pairs

FOLDS, FEW_FOLDS = 5, 3
MANY_ROWS = 300  # from which fewer folds are used: each costs more, and two thirds of the rows learn much the same
FOLD_TOLERANCE = 0.05  # in units of the margin: far below the sampling noise of a sigmoid's two parameters
SUREST = 1e-7
NEWTON_STEPS = 100


def stratified_folds(codes: Array, seed: int) -> Array:
    """A fold for each row. The only row of its class gets −1: it is never held out."""
    shuffled = np.random.default_rng(seed).permutation(len(codes))
    order = shuffled[np.argsort(codes[shuffled], kind="stable")]
    counts = np.bincount(codes + 1)
    folds, count = np.empty(len(codes), np.int64), FOLDS if (codes >= 0).sum() < MANY_ROWS else FEW_FOLDS
    folds[order] = (np.arange(len(codes)) - np.repeat(counts.cumsum() - counts, counts)) % count
    return np.where(counts[codes + 1] > 1, folds, -1)


def held_out_decisions(fitter: Fitter, form: Formulation, tasks: Tasks, folds: Array, fits: Fits) -> Array:
    """Each entry's decision value by a fit that never saw its fold, or by `fits` if its fold is −1."""
    control = replace(fitter.control, tol=max(fitter.control.tol, FOLD_TOLERANCE), progress=Progress())
    folds = folds[tasks.rows]
    numbers = range(max(folds.max() + 1, 1))
    training = Tasks.joined([tasks.where(folds != fold) for fold in numbers])
    testing = Tasks.joined([tasks.where(folds == fold) for fold in numbers])
    fold_fits = replace(fitter, control=control).fit(form.lenient(), training)

    kernels, used, values = fitter.source.kernels, fold_fits.coef != 0, testing.spread(fold_fits.bias)
    sources = Spans.selected(used, training.rows, training.offsets)
    targets = Spans.between(testing.rows, testing.offsets)
    (kernels.rough or kernels.exact).add_products(targets, sources, fold_fits.coef[used], values)
    decisions: Array = fits.f + tasks.spread(fits.bias)
    decisions[np.concatenate([np.flatnonzero(folds == fold) for fold in numbers])] = values
    return decisions


def sigmoid(z: Array) -> Array:
    values: Array = 0.5 + 0.5 * np.tanh(z / 2)
    return values


def fit_sigmoids(tasks: Tasks, decisions: Array) -> Array:
    """The rows A and B of P(positive) = 1 / (1 + exp(A·f + B)), by Newton's method on all tasks at once.

    The slope is held at about half its standard error or more, so that noise never makes it flat or backwards.
    """
    weight = tasks.weight / tasks.spread(np.minimum(tasks.total(tasks.weight) / tasks.sizes, 1.0))
    count, positives = tasks.total(weight), tasks.total(weight * (tasks.y > 0))
    negatives = count - positives
    wanted = np.where(tasks.y > 0, tasks.spread((positives + 1) / (positives + 2)), tasks.spread(1 / (negatives + 2)))
    mean = tasks.total(weight * decisions) / count
    f = decisions - tasks.spread(mean)
    deviation = np.sqrt(tasks.total(weight * f * f) / count)
    deviation = np.where(deviation > 1e-12 * np.abs(mean) + 1e-100, deviation, 1.0)
    f /= tasks.spread(deviation)

    least = 1 / np.sqrt(count)
    slope, level = least.copy(), np.log((positives + 1) / (negatives + 1))
    for _ in range(NEWTON_STEPS):
        p = sigmoid(tasks.spread(slope) * f + tasks.spread(level))
        miss, curve = weight * (wanted - p), weight * p * (1 - p)
        g_slope, g_level = tasks.total(miss * f), tasks.total(miss)
        h_slope, h_cross, h_level = tasks.total(curve * f * f) + 1e-9, tasks.total(curve * f), tasks.total(curve) + 1e-9
        d_slope = (h_level * g_slope - h_cross * g_level) / (h_slope * h_level - h_cross**2)
        d_slope = np.maximum(d_slope, least - slope)
        d_level = (g_level - h_cross * d_slope) / h_level
        # A full step can overshoot only where the curvature changes along it, which a bounded step rules out.
        length = (np.abs(d_slope) + np.abs(d_level)) / (1 + slope / 2)
        slope, level = (x + dx / np.maximum(length, 1.0) for x, dx in ((slope, d_slope), (level, d_level)))
        if length.max() < 1e-6:
            break
    return np.array([-slope / deviation, slope * mean / deviation - level])


def probabilities(decisions: Array, sigmoids: Array, classes: int) -> Array:
    """The class probabilities p that minimise Σ (rⱼᵢ pᵢ − rᵢⱼ pⱼ)², where rᵢⱼ is the pair's probability of i."""
    pairwise = np.clip(sigmoid(-(decisions * sigmoids[0] + sigmoids[1])), SUREST, 1 - SUREST)
    if classes == 2:
        return np.column_stack([pairwise, 1 - pairwise])
    (i, j), diagonal = class_pairs(classes), np.arange(classes)
    r = np.zeros((len(decisions), classes, classes))
    r[:, i, j], r[:, j, i] = pairwise, 1 - pairwise
    # Adding 1 to every entry changes nothing where Σp = 1, and makes the matrix invertible.
    Q = 1 - r * r.transpose(0, 2, 1)
    Q[:, diagonal, diagonal] += np.square(r).sum(axis=1)
    p = np.maximum(np.linalg.solve(Q, np.ones((len(decisions), classes, 1)))[:, :, 0], SUREST**2)
    normalised: Array = p / p.sum(axis=1, keepdims=True)
    return normalised
