"""`widemargin train`: from a table to a saved model and an honest score."""

from __future__ import annotations

import warnings
from typing import Any

import click
import numpy as np
from sklearn.base import clone
from tqdm import tqdm

from widemargin.cli.console import on_terminal, print_json, say
from widemargin.cli.learning.job import FOLDS, STEP, Job, Splits, model_path
from widemargin.cli.learning.scores import BASELINES, Tally, score_table
from widemargin.cli.options import Request
from widemargin.cli.tables.source import Source
from widemargin.estimators.reporting import TrivialModelWarning
from widemargin.formats.files import atomic_write
from widemargin.kernels.gamma import scale_gamma
from widemargin.kernels.table import Table
from widemargin.machine.arrays import Array
from widemargin.persistence.model_files import save
from widemargin.selection.grids import power_of_two
from widemargin.selection.notices import each_warning_once
from widemargin.selection.search import GridSearchCV

ROWS_TO_SPARE = 4000  # from here, a quarter of the rows can choose C and gamma, and be left out of the score
LARGEST_SAMPLE = 5000
COSTS, WIDTHS = (1.0, 8.0), (0.25, 1.0, 4.0, 16.0)  # gamma is in units of "scale"
MOST_WORK = 1e11  # of one fit, for all five folds to be worth the wait


def run(source: Source, request: Request, kind: type[Job] = Job) -> None:
    path = model_path(source, request.output)
    with atomic_write(path, source.path) as file, each_warning_once():
        job = kind.of(source, request)
        estimator = job.estimator()
        spent = choose_parameters(job, estimator)
        model = job.fit(estimator, shows_progress=True)
        splits = folds_for(job, model.estimator)
        scores, baseline = cross_validate(job, estimator, splits, spent)
        save(model, file)
    say(f"Saved {path}.")
    if request.json:
        results = {"folds": len(splits), "scores": scores, "baseline": baseline}
        print_json({"model": path} | job.facts(estimator) | results)
        return
    click.echo(f"{' '.join(repr(estimator).split())}, fitted to {len(job.truth):,} rows")
    if scores:
        columns = {"model": scores} | ({f"baseline ({BASELINES[job.target.task]})": baseline} if baseline else {})
        click.echo(score_table(f"Held out, {job.describe(splits)}", columns))


def choose_parameters(job: Job, estimator: Any) -> Array:
    """Set C and gamma from a small search on a sample, if neither was given. Returns which rows that has used up."""
    rows, given = len(job.truth), job.request.parameters
    spent = np.zeros(rows, bool)
    is_open = hasattr(estimator, "C") and getattr(estimator, "kernel", "") == "rbf" and not {"C", "gamma"} & set(given)
    if not is_open or rows < ROWS_TO_SPARE:
        return spent
    spent[np.random.default_rng(job.request.seed).choice(rows, min(rows // 4, LARGEST_SAMPLE), replace=False)] = True
    sample = job.subset(spent.nonzero()[0]).in_memory()
    if not (splits := sample.splits(3)):
        return np.zeros(rows, bool)
    X = sample.features.fitted(sample.raw).encode(sample.raw)
    unit = power_of_two(scale_gamma("rbf", Table.of(X), np.ones(X.shape[0])))
    grid = {f"{STEP}__C": COSTS, f"{STEP}__gamma": [unit * width for width in WIDTHS]}
    trial = clone(estimator).set_params(verbose=False, **({"probability": False} if "probability" in given else {}))
    scoring = "balanced_accuracy" if given.get("class_weight") else None
    search = GridSearchCV(sample.pipeline(trial), grid, scoring=scoring, cv=splits, refit=False)
    with warnings.catch_warnings(action="ignore"):  # about these trials, and not about the model
        best = search.fit(sample.raw, sample.y).best_params_
    estimator.set_params(C=best[f"{STEP}__C"], gamma=best[f"{STEP}__gamma"])
    say(f"Chose C and gamma on {spent.sum():,} rows, which the score leaves out. `widemargin tune` searches further.")
    return spent


def folds_for(job: Job, fitted: Any) -> Splits:
    asked, rows = job.request.folds, len(job.truth)
    splits = job.splits(FOLDS if asked is None else asked)
    # Counted and not timed, so that the score is the same on every machine. A kernel value costs 30 features' worth.
    work = rows * len(getattr(fitted, "support_", ())) * (30 + job.raw.size / rows)
    if not splits:
        why = "" if asked in (0, 1) else ": there are too few rows or groups to hold some out"
        say(f"Skipped cross-validation{why}.")
    elif asked is None and work > MOST_WORK:
        say(f"Cut cross-validation to one fold of {len(splits)}, as the table is large. --folds {FOLDS} runs them all.")
        return splits[-1:]
    return splits


def cross_validate(job: Job, estimator: Any, splits: Splits, spent: Array) -> tuple[dict[str, float], dict[str, float]]:
    """The scores of the held-out predictions, and of always predicting the training rows' mean or commonest class."""
    task = job.target.task
    tally, baseline = Tally(task), Tally(task)
    for train, test in tqdm(splits, "Cross-validating", unit="fold", leave=False, disable=not on_terminal()):
        if not len(test := test[~spent[test]]):
            continue
        part, truth = job.subset(train), job.truth[test]
        with warnings.catch_warnings(action="ignore", category=TrivialModelWarning):  # the score will show it
            model = part.fit(estimator)
        predicted = model.estimator.predict(job.subset(test).encoded(model.features))
        tally.add(truth, job.target.decode(np.asarray(predicted)))
        if task == "classification":
            labels, counts = np.unique(part.truth, return_counts=True)
            baseline.add(truth, np.full(len(test), labels[counts.argmax()]))
        elif task == "regression":
            baseline.add(truth, np.full(len(test), part.truth.mean()))
    return tally.scores(), baseline.scores()
