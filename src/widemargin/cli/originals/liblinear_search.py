"""The search of `liblinear-train -C`, which doubles C, and for a regression also narrows the tube."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from widemargin.cli.originals.arguments import Arguments
from widemargin.cli.originals.classes import draw_folds
from widemargin.cli.originals.liblinear_problem import Problem
from widemargin.cli.originals.scores import Score
from widemargin.machine.arrays import Array
from widemargin.training.linear import LinearModel

SOLVERS = (0, 2, 11)
HIGHEST_C, HIGHEST_REGRESSION_C = 2.0**10, 2.0**20
TUBES = 20
SETTLED = 0.01  # the relative change in the weights below which doubling C has had no effect
PATIENCE = 5  # such doublings in a row


def search(problem: Problem, arguments: Arguments, folds: int) -> None:
    print(f"Doing parameter search with {folds}-fold cross validation.")
    assigned, start = draw_folds(len(problem.rows.labels), folds), arguments.real("-c", 0.0)
    if not problem.objective.is_regression:
        loss, C = along_c(problem, assigned, start, arguments.inform)
        print(f"Best C = {C:g}  CV accuracy = {-loss:g}%")
        return
    widest = float(np.abs(problem.rows.labels).max())
    limit = arguments.real("-p", 0.0) or math.inf
    found = []
    for p in sorted({tube * widest / TUBES for tube in range(TUBES)}, reverse=True):
        if p <= limit:
            tube = replace(problem, objective=replace(problem.objective, epsilon=p))
            found.append((*along_c(tube, assigned, start, arguments.inform), p))
    loss, C, p = min(found, key=lambda each: each[0])
    print(f"Best C = {C:g} Best p = {p:g}  CV MSE = {loss:g}")


def along_c(problem: Problem, assigned: Array, start: float, inform: Callable[[str], None]) -> tuple[float, float]:
    """The least error, or negated accuracy, and the first C to reach it."""
    objective = problem.objective
    highest = HIGHEST_REGRESSION_C if objective.is_regression else HIGHEST_C
    C, found, calm = min(start or least_useful_c(problem), highest), [], 0
    models: dict[int, LinearModel] = {}
    while calm < PATIENCE:
        if highest < C:
            inform("WARNING: maximum C reached.")
            break
        earlier = dict(models)
        predicted = replace(problem, objective=replace(objective, C=C)).validate(assigned, models)
        score = Score().add(predicted, problem.rows.labels)
        if objective.is_regression:
            found.append((score.mean_squared_error, C))
            inform(f"log2c={math.log2(C):7.2f}\tp={objective.epsilon:7.2f}\tMean squared error={found[-1][0]:g}")
        else:
            found.append((-score.accuracy, C))
            inform(f"log2c={math.log2(C):7.2f}\trate={score.accuracy:g}")
        calm = calm + 1 if earlier and all(has_settled(earlier[fold], models[fold]) for fold in models) else 0
        C *= 2
    return min(found)


def has_settled(before: LinearModel, after: LinearModel) -> bool:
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
