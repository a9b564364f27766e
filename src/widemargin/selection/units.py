"""Cuts candidates × splits into units of work, and runs them.

A unit is self-contained: `run_unit` needs only the study and the unit, and both can be pickled. The fits of one unit
share their work. Any subset of a unit's candidates or splits is a unit too, which shares less.
"""

from __future__ import annotations

import time
import traceback
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from sklearn import get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.parallel import Parallel, delayed

from widemargin.machine.threads import threads
from widemargin.selection.fits import LINEAR_SVMS, Fitted, fingerprint, fit_alone, kernel_fits, linear_fits
from widemargin.selection.pipelines import final_svm, prefix_of, prepare_each
from widemargin.selection.study import Outcome, Part, Split, Study
from widemargin.training.folds import grouped

Outcomes: TypeAlias = dict[tuple[int, int], Outcome]
"""By the numbers of the candidate and the split."""

ROWS_IN_A_UNIT = 2**22  # summed over its splits


class Unit(NamedTuple):
    """Unfitted estimators and splits, by number. Pipelines in one unit differ only in their last step."""

    candidates: dict[int, Any]
    splits: dict[int, Split]


def shares_work(study: Study, estimator: Any) -> bool:
    # Only a pipeline knows where routed metadata goes.
    routed = type(estimator) is Pipeline and get_config()["enable_metadata_routing"]
    return final_svm(estimator) is not None and not (routed and (study.fit_params or study.judge_params))


def plan(study: Study, estimator: Any, settings: Sequence[dict[str, Any]], splits: Sequence[Split]) -> list[Unit]:
    """Units that cover each of the `settings` of the estimator on each split."""
    candidates = [clone(estimator).set_params(**clone(params, safe=False)) for params in settings]

    def earlier_steps(c: int) -> Hashable:
        if not shares_work(study, candidates[c]):
            return c
        last, kernel = prefix_of(candidates[c]), getattr(final_svm(candidates[c]), "kernel", None)
        earlier = {name: value for name, value in settings[c].items() if not f"{name}__".startswith(last)}
        return fingerprint(earlier), str(kernel) == "precomputed"  # whose folds have fewer columns too

    units = []
    places = np.cumsum([len(split.train) for split in splits]) // ROWS_IN_A_UNIT
    for group in grouped(range(len(candidates)), earlier_steps):
        for numbers in grouped(range(len(splits)), places.item if shares_work(study, candidates[group[0]]) else int):
            units.append(Unit({c: candidates[c] for c in group}, {s: splits[s] for s in numbers}))
    return units


def run_units(
    study: Study, units: Sequence[Unit], n_jobs: int | None, advance: Callable[[], Any], pre_dispatch: Any = "2*n_jobs"
) -> Outcomes:
    """SVMs run here, on `n_jobs` threads. Other estimators, and slow steps before an SVM, run on joblib's workers."""
    outcomes: Outcomes = {}
    foreign = []
    for unit in units:
        if shares_work(study, first := next(iter(unit.candidates.values()))):
            own = final_svm(first).n_jobs
            with threads(n_jobs or (own if isinstance(own, int) else None)):
                outcomes |= run_unit(study, unit, advance, n_jobs)
        else:
            foreign.append(delayed(run_unit)(study, unit))
    for done in Parallel(n_jobs, pre_dispatch=pre_dispatch)(foreign) if foreign else ():
        outcomes |= done
        advance()
    return outcomes


def run_unit(study: Study, unit: Unit, advance: Callable[[], Any] = lambda: None, n_jobs: int | None = 1) -> Outcomes:
    """Fit each of the unit's candidates to each of its splits, and judge it. Calls `advance` after each."""
    outcomes: Outcomes = {}
    numbers, first = list(unit.splits), next(iter(unit.candidates.values()))
    parts = [study.part(split) for split in unit.splits.values()]
    if not shares_work(study, first):
        results = all_fits(study, unit.candidates, [], parts)
    elif type(first) is Pipeline:
        results = pipeline_fits(study, unit.candidates, batches_of(unit.candidates), parts, n_jobs)
    else:
        results = all_fits(study, unit.candidates, batches_of(unit.candidates), parts)
    for result in results:
        if isinstance(result, Failure):
            outcome = Outcome([], error=result.error)
        else:
            began, estimator, judged = time.perf_counter(), result.estimator, parts[result.part].judged
            inputs = result.inputs or [sample.X(estimator) for sample in judged]
            verdicts = [study.judge(estimator, X, each.y, each.params) for X, each in zip(inputs, judged, strict=True)]
            outcome = Outcome(verdicts, result.seconds, time.perf_counter() - began, result.support_fraction)
        outcomes[result.candidate, numbers[result.part]] = outcome
        advance()
    return outcomes


class Failure(NamedTuple):
    candidate: int
    part: int
    error: str


def batches_of(candidates: dict[int, Any]) -> list[list[int]]:
    """The candidates whose SVMs can be fitted together. Not those that are invalid, or have a clock to beat."""

    def kind_of(svm: Any) -> str | None:
        if svm.max_time is not None:
            return None
        try:
            svm._validate_params()
        except ValueError:
            return None
        if type(svm) in LINEAR_SVMS:
            return "linear model"
        if callable(svm.kernel):
            return "callable" if isinstance(svm.kernel, Hashable) else None
        return "precomputed" if svm.kernel == "precomputed" else "rows"

    kinds = {c: kind_of(final_svm(candidate)) for c, candidate in candidates.items()}
    return grouped((c for c in candidates if kinds[c]), kinds.get)


def all_fits(
    study: Study, candidates: dict[int, Any], batches: list[list[int]], parts: Sequence[Part]
) -> Iterator[Fitted | Failure]:
    """What cannot be fitted together is fitted alone, so each error is the estimator's own, and for its own fold."""
    left = dict.fromkeys(product(candidates, range(len(parts))))
    for batch in batches if parts[0].train.params.keys() <= {"sample_weight"} else ():
        fits = linear_fits if type(candidates[batch[0]]) in LINEAR_SVMS else kernel_fits
        for fitted in fits({c: candidates[c] for c in batch}, parts, study.judge.is_blind):
            del left[fitted.candidate, fitted.part]
            yield fitted
    for c, p in left:
        estimator = clone(candidates[c])
        X = parts[p].train.X(estimator)
        try:
            fitted = Fitted(c, p, estimator, *fit_alone(estimator, X, parts[p].train))
        except Exception:
            if study.raise_errors:
                raise
            yield Failure(c, p, traceback.format_exc())
        else:
            yield fitted


def pipeline_fits(
    study: Study, pipelines: dict[int, Any], batches: list[list[int]], parts: Sequence[Part], n_jobs: int | None
) -> Iterator[Fitted | Failure]:
    """Fit the earlier steps once to each part's training rows alone, and then all the SVMs to what they make."""
    svms = {c: final_svm(each) for c, each in pipelines.items()}
    needed = parts if study.judge.is_blind else [Part(part.train, []) for part in parts]
    for p, prepared in enumerate(prepare_each(next(iter(pipelines.values())), needed, n_jobs)):
        if prepared is None:
            yield from (result._replace(part=p) for result in all_fits(study, pipelines, [], [parts[p]]))
            continue
        front, made, seconds = prepared.front, prepared.part, prepared.seconds / len(pipelines)
        for result in all_fits(study, svms, batches, [made]):
            if isinstance(result, Failure):
                yield result._replace(part=p)
            elif study.judge.is_blind:
                given = result.inputs or [sample.source for sample in made.judged]
                yield result._replace(part=p, seconds=result.seconds + seconds, inputs=given)
            else:  # each judging gets fresh rows, since a step may transform them in place
                whole = Pipeline([*front.steps[:-1], (front.steps[-1][0], result.estimator)])
                yield result._replace(part=p, seconds=result.seconds + seconds, estimator=whole)
