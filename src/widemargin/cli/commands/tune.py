"""`widemargin tune`: a grid search on a table, its best model and its heat maps."""

from __future__ import annotations

import math
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Any

import click
import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.metrics import get_scorer_names
from sklearn.model_selection import cross_val_score

from widemargin.cli.console import aligned, on_terminal, print_json, say
from widemargin.cli.learning.job import FOLDS, STEP, Job, Splits, model_path
from widemargin.cli.learning.scorers import scorer_for
from widemargin.cli.learning.scores import BASELINES
from widemargin.cli.options import Request
from widemargin.cli.pictures import picture_file
from widemargin.cli.tables.source import Source
from widemargin.formats.files import atomic_write
from widemargin.persistence.model_files import save
from widemargin.plots import plot_search
from widemargin.plots.style import pyplot
from widemargin.selection.grids import natural_axes
from widemargin.selection.notices import each_warning_once
from widemargin.selection.search import GridSearchCV
from widemargin.selection.study import Predicting, Study

Grid = dict[str, list[Any]]

PREFIX = f"{STEP}__"
USUAL_SCORING = {"classification": "accuracy", "regression": "r2"}


def run(
    source: Source,
    request: Request,
    grid: Grid,
    kind: type[Job] = Job,
    *,
    scoring: str | None,
    positive: str | None,
    max_support_fraction: float | None,
    plot: str | None,
) -> None:
    if request.task == "outliers" or request.model == "one-class":
        raise ValueError("Outlier detection has no labels to score a grid by. Use train, with --nu and --gamma.")
    if scoring is not None and scoring not in get_scorer_names():
        raise ValueError(f"--scoring {scoring} is not one of {', '.join(get_scorer_names())}.")
    path = model_path(source, request.output)
    usual_plot = f"{Path(path).with_suffix('')}-grid.png"
    if Path(plot or usual_plot).resolve() == Path(path).resolve():
        raise ValueError("--plot and -o name the same file.")
    with picture_file(plot, usual_plot, source.path) as draw:
        with atomic_write(path, source.path) as file, each_warning_once():
            job = kind.of(source, request)
            estimator, scoring = job.estimator(tuple(grid)), scoring or USUAL_SCORING[job.target.task]
            if not (splits := job.splits(FOLDS if request.folds is None else request.folds)):
                raise ValueError("A search needs at least two folds, and rows or groups enough to fill them.")
            scorer = scorer_for(job.target, scoring, positive)
            baseline = baseline_score(job, estimator, splits, scorer, scoring)
            search = searched(job.in_memory(), estimator, grid, splits, scorer, max_support_fraction)
            if not np.isfinite(search.best_score_):
                raise ValueError(f"No candidate could be scored by {scoring} on every fold. Try another --scoring.")
            best = unprefixed(search.best_params_)
            save(job.fit(estimator.set_params(**best), shows_progress=True), file)
        say(f"Saved {path}. Its score is the best of many, and so a little flattering.")
        show(job, estimator, search, scoring, baseline, path)
        draw(lambda: heat_maps(search, scoring))


def baseline_score(job: Job, estimator: Any, splits: Splits, scorer: Any, scoring: str) -> float:
    """Also finds a score that does not suit the task, before a search is spent on it."""
    if scorer._response_method == "predict_proba" and not hasattr(estimator, "predict_proba"):
        raise ValueError(f"--scoring {scoring} is for a classifier with --probability.")
    dummy = DummyClassifier() if job.target.task == "classification" else DummyRegressor()
    try:
        return float(cross_val_score(dummy, job.truth, job.y, scoring=scorer, cv=splits, error_score="raise").mean())
    except (ValueError, AttributeError) as error:
        raise ValueError(f"--scoring {scoring} does not suit this {job.target.task}: {error}") from None


def searched(job: Job, estimator: Any, grid: Grid, splits: Splits, scorer: Any, most: float | None) -> Any:
    pipeline, axes = job.pipeline(estimator), {PREFIX + name: values for name, values in grid.items()}
    for name, values in grid.items():
        for value in values:
            type(estimator)(**{name: value})._validate_params()
    if axes:  # the usual axes that were not given still suit the data
        natural = natural_axes(pipeline, Study(job.raw, job.y, Predicting("predict")))
        axes = {name: axis.values for name, axis in natural.items()} | axes
    search = GridSearchCV(pipeline, axes or None, scoring=scorer, cv=splits, refit=False, max_support_fraction=most)
    with redirect_stdout(StringIO()):  # a search that shows its progress also counts its fits there
        search.set_params(verbose=on_terminal()).fit(job.raw, job.y)
    return search


def unprefixed(parameters: dict[str, Any]) -> dict[str, Any]:
    return {name.removeprefix(PREFIX): value for name, value in parameters.items()}


def show(job: Job, estimator: Any, search: Any, scoring: str, baseline: float, path: str) -> None:
    results, task = search.cv_results_, job.target.task
    candidates = [unprefixed(each) for each in results["params"]]
    if job.request.json:
        columns = zip(candidates, results["mean_test_score"], results["mean_support_fraction"], strict=True)
        grid = [dict(zip(("parameters", "score", "support_fraction"), each, strict=True)) for each in columns]
        scores = {"scoring": scoring, "score": search.best_score_, "baseline": baseline}
        print_json({"model": path} | job.facts(estimator) | {"folds": len(search.cv)} | scores | {"grid": grid})
        return
    click.echo(f"Mean {scoring} over {job.describe(search.cv)}:")
    click.echo(grid_table(candidates, results["mean_test_score"], search.best_index_))
    click.echo(f"Best: {' '.join(repr(estimator).split())}")
    click.echo(f"{scoring} {search.best_score_:.4f}; baseline ({BASELINES[task]}) {baseline:z.4f}")


def grid_table(candidates: list[dict[str, Any]], scores: Any, best: int) -> str:
    """A column for each gamma, and a row for each setting of the rest. A star marks the best."""

    def spelled(candidate: dict[str, Any], names: list[str]) -> str:
        values = (candidate[name] for name in names)
        texts = (f"{value:g}" if isinstance(value, float) else str(value) for value in values)
        return " ".join(f"{name}={text}" for name, text in zip(names, texts, strict=True))

    def order(names: list[str]) -> list[str]:
        def size(candidate: dict[str, Any]) -> list[float]:
            return [candidate[name] if isinstance(candidate[name], int | float) else math.inf for name in names]

        return list(dict.fromkeys(spelled(candidate, names) for candidate in sorted(candidates, key=size)))

    varied = [name for name in candidates[0] if len({str(each[name]) for each in candidates}) > 1]
    across = [name for name in varied if name == "gamma"]
    down = [name for name in varied if name != "gamma"]
    cells = {
        (spelled(each, down), spelled(each, across)): f"{'*' if place == best else ''}{score:.4f}".replace("nan", "-")
        for place, (each, score) in enumerate(zip(candidates, scores, strict=True))
    }
    body = [[row, *(cells.get((row, column), "") for column in order(across))] for row in order(down)]
    return aligned([["", *order(across)], *body] if across else body)


def heat_maps(search: Any, scoring: str) -> Any:
    """The score, and for a kernel model the share of support vectors."""
    results = search.cv_results_
    results["params"] = [unprefixed(each) for each in results["params"]]
    results[f"mean_test_{scoring}"] = results.pop("mean_test_score")  # which names the colour bar
    shown: Any = ["score", "support_fraction"][: 1 + int(np.isfinite(results["mean_support_fraction"]).any())]
    figure, axes = pyplot().subplots(1, len(shown), figsize=(7 * len(shown), 5), layout="constrained", squeeze=False)
    for what, ax in zip(shown, axes[0], strict=True):
        plot_search(search, what, ax=ax)
    return figure
