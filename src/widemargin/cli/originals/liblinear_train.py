"""`liblinear-train`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from widemargin.cli.originals import liblinear_search
from widemargin.cli.originals.arguments import Arguments, UsageError, command
from widemargin.cli.originals.liblinear_problem import LOOSEST_GAP, Problem
from widemargin.cli.originals.scores import warn_if_short
from widemargin.formats.columns import widened
from widemargin.formats.files import atomic_write
from widemargin.formats.liblinear_model import LiblinearModel, write_model
from widemargin.machine.arrays import Array
from widemargin.solvers.control import Control, progress_bar
from widemargin.training.linear import LinearModel

USAGE = """\
Usage: widemargin liblinear-train [options] training_set_file [model_file]
options:
-s type : what to minimise (default 1). Types that LIBLINEAR solves in different ways give one model here.
    0, 7   logistic loss                  11, 12  squared epsilon-insensitive loss (regression)
    1, 2   squared hinge loss             13      epsilon-insensitive loss (regression)
    3      hinge loss                     21      one-class SVM
    4      Crammer and Singer's loss
    5, 6   squared hinge and logistic loss, with an L1 penalty
-c cost : C (default 1)
-p epsilon : half the width of a regression's tube (default 0.1)
-n nu : for -s 21 (default 0.5)
-e tolerance : stop at a relative duality gap of its square, at most 0.0001 (default 0.01; for -s 11, 0.0001)
-B bias : if not negative, give each row a last feature of this value (default -1)
-R : leave the bias out of the penalty, for -s 0, 2, 5, 6 and 11 with -B 1
-w<label> weight : multiply C by this for one class
-v n : print an n-fold cross-validation score, and write no model
-C : search for C, for -s 0 and 2, or for C and epsilon, for -s 11, and write no model
-q : print nothing but a final score
examples:
  widemargin liblinear-train -s 0 -B 1 train
  widemargin liblinear-train -C train"""

ARITY = {f"-{letter}": 1 for letter in "scpneBwv"} | {"-R": 0, "-C": 0, "-q": 0}
DUAL_SOLVERS = (1, 3, 4, 7, 12, 13, 21)
ON_THE_MARGIN = 1e-3  # of the scores' size


@command(USAGE)
def main(argv: list[str]) -> None:
    arguments = Arguments(argv, ARITY, 1, 2)
    is_search = "-C" in arguments
    solver, folds = arguments.integer("-s", 2 if is_search else 1), arguments.folds(5 if is_search else 0)
    if is_search:
        if solver not in liblinear_search.SOLVERS:
            raise UsageError("Warm-start parameter search only available for -s 0, -s 2 and -s 11")
        if "-s" not in arguments:
            print("Solver not specified. Using -s 2", file=sys.stderr)
        liblinear_search.search(Problem.read(arguments, solver), arguments, folds)
    elif folds:
        problem = Problem.read(arguments, solver)
        score, _ = problem.validate(problem.folds(folds))
        print(score.of_validation(problem.objective.is_regression))
    else:
        with atomic_write(arguments.model_file, arguments.files[0]) as file:
            write_model(file, fit(Problem.read(arguments, solver), arguments))


def fit(problem: Problem, arguments: Arguments) -> LiblinearModel:
    problems = problem.objective.problems(len(problem.classes.labels) if problem.classes else 1)
    with progress_bar("liblinear-train", problems, arguments.shows_progress) as progress:
        saved = problem.fit(Control(problem.gap, progress=progress))
    if "-q" not in arguments:
        print("\n".join(summaries(problem, saved.model)))
    warn_if_short(saved.model.certificates, LOOSEST_GAP)
    if problem.columns is None:
        return saved
    coef = widened(saved.model.coef, problem.columns, problem.rows.width)
    return replace(saved, model=replace(saved.model, coef=coef))


def summaries(problem: Problem, model: LinearModel) -> Iterator[str]:
    """LIBLINEAR's closing lines for each problem. Its dual solvers print the dual objective, negated."""
    for k, certificate in enumerate(model.certificates):
        yield f"optimization finished, #iter = {certificate.n_iter}"
        yield f"Objective value = {-certificate.dual if problem.solver in DUAL_SOLVERS else certificate.primal:f}"
        if problem.objective.penalty == "l1":
            used = np.count_nonzero(model.coef[k]) + bool(model.intercept[k])
            yield f"#nonzeros/#features = {used}/{problem.rows.width + (problem.bias >= 0)}"
        elif problem.solver in DUAL_SOLVERS and problem.objective.loss != "logistic":
            yield f"nSV = {count_support(problem, model, k)}"
        if problem.objective.loss == "one_class":
            yield f"rho = {-model.intercept[0]:f}"


def count_support(problem: Problem, model: LinearModel, k: int) -> int:
    """How many multipliers the margins call for. Crammer and Singer have one for each class in a row's contest."""
    objective, codes = problem.objective, problem.classes.codes if problem.classes else None
    if codes is not None and objective.loss == "crammer_singer" and len(model.coef) > 1:
        scores = model.decision_function(problem.X) + (codes[:, None] != np.arange(len(model.coef)))
        rivals = scores >= scores.max(axis=1, keepdims=True) - ON_THE_MARGIN
        rivals[np.arange(len(codes)), codes] = False
        return int(rivals.sum() + rivals.any(axis=1).sum())
    f: Array = problem.X @ model.coef[k] + model.intercept[k]
    if codes is not None:
        slack = 1 - np.where(codes == (k if len(model.coef) > 1 else codes.max()), f, -f)
    else:
        slack = np.abs(problem.rows.labels - f) - objective.epsilon if objective.is_regression else -f
    allowance = 0 if objective.loss.startswith("squared") else ON_THE_MARGIN * np.abs(f).mean()
    return int(np.count_nonzero(slack > -allowance)) * (2 if objective.loss == "crammer_singer" else 1)
