"""The search of `liblinear-train -C`, which doubles C, and for a regression also narrows the tube."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from widemargin.cli.originals.arguments import Arguments
from widemargin.cli.originals.liblinear_problem import Fold, Problem
from widemargin.training.linear import LinearModel

SOLVERS = (0, 2, 11)
HIGHEST_C, HIGHEST_REGRESSION_C = 2.0**10, 2.0**20
TUBES = 20
SETTLED = 0.01  # the relative change in the weights below which doubling C has had no effect
PATIENCE = 5  # such doublings in a row


def search(problem: Problem, arguments: Arguments, count: int) -> None:
    print(f"Doing parameter search with {count}-fold cross validation.")
    folds, start = problem.folds(count), arguments.real("-c", 0.0)
    if not problem.objective.is_regression:
        loss, C = along_c(problem, folds, start, arguments.inform)
        print(f"Best C = {C:g}  CV accuracy = {-loss:g}%")
        return
    widest = float(np.abs(problem.rows.labels).max())
    limit = arguments.real("-p", 0.0) or math.inf
    found = []
    for p in sorted({tube * widest / TUBES for tube in range(TUBES)}, reverse=True):
        if p <= limit:
            tube = replace(problem, objective=replace(problem.objective, epsilon=p))
            found.append((*along_c(tube, folds, start, arguments.inform), p))
    loss, C, p = min(found, key=lambda each: each[0])
    print(f"Best C = {C:g} Best p = {p:g}  CV MSE = {loss:g}")


def along_c(problem: Problem, folds: list[Fold], start: float, inform: Callable[[str], None]) -> tuple[float, float]:
    """The least error, or negated accuracy, and the first C to reach it."""
    objective = problem.objective
    highest = HIGHEST_REGRESSION_C if objective.is_regression else HIGHEST_C
    C, found, calm = min(start or least_useful_c(problem), highest), [], 0
    while calm < PATIENCE:
        if highest < C:
            inform("WARNING: maximum C reached.")
            break
        earlier, (score, folds) = folds, replace(problem, objective=replace(objective, C=C)).validate(folds)
        if objective.is_regression:
            found.append((score.mean_squared_error, C))
            inform(f"log2c={math.log2(C):7.2f}\tp={objective.epsilon:7.2f}\tMean squared error={found[-1][0]:g}")
        else:
            found.append((-score.accuracy, C))
            inform(f"log2c={math.log2(C):7.2f}\trate={score.accuracy:g}")
        calm = calm + 1 if all(has_settled(a.model, b.model) for a, b in zip(earlier, folds, strict=True)) else 0
        C *= 2
    return min(found)


def has_settled(before: LinearModel | None, after: LinearModel | None) -> bool:
    if before is None or after is None:
        return False
    return bool(np.linalg.norm(after.coef - before.coef) <= SETTLED * np.linalg.norm(after.coef))


def least_useful_c(problem: Problem) -> float:
    """A power of two below which the model is little but its regulariser: the bounds that LIBLINEAR starts from."""
    objective, sizes = problem.objective, np.abs(problem.rows.labels)
    longest = float((problem.X * problem.X).sum(axis=1).max()) + objective.bias**2
    if objective.is_regression:
        loss = float(np.square(np.maximum(sizes - objective.epsilon, 0)).sum())
        least, scale = 0.01 * loss, 8 * float(sizes.sum()) ** 2 * longest
    else:
        least, scale = 1.0, len(sizes) * longest * (1 if objective.loss == "logistic" else 2)
    return 2.0 ** math.floor(math.log2(least / scale)) if scale and 0 < least / scale < math.inf else math.inf
