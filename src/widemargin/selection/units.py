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
from widemargin.selection.fits import KERNEL_SVMS, LINEAR_SVMS, Fitted, fingerprint, fit_alone, kernel_fits, linear_fits
from widemargin.selection.study import Outcome, Part, Sample, Split, Study
from widemargin.training.folds import grouped

Outcomes: TypeAlias = dict[tuple[int, int], Outcome]
"""By the numbers of the candidate and the split."""

ROWS_IN_A_UNIT = 2**22  # summed over its splits


class Unit(NamedTuple):
    """Unfitted estimators and splits, by number. Pipelines in one unit differ only in their last step."""

    candidates: dict[int, Any]
    splits: dict[int, Split]


def final_svm(estimator: Any) -> Any:
    """The estimator, or a pipeline's last step, if it is one of the seven. A subclass may fit in a way of its own."""
    if type(estimator) is Pipeline and isinstance(estimator.steps, list | tuple) and estimator.steps:
        estimator = estimator.steps[-1][-1]
    return estimator if type(estimator) in KERNEL_SVMS + LINEAR_SVMS else None


def prefix_of(estimator: Any) -> str:
    """What the names of the final SVM's parameters begin with."""
    return f"{estimator.steps[-1][0]}__" if type(estimator) is Pipeline else ""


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
        last = prefix_of(candidates[c])
        return fingerprint({name: value for name, value in settings[c].items() if not f"{name}__".startswith(last)})

    units = []
    places = np.cumsum([len(split.train) for split in splits]) // ROWS_IN_A_UNIT
    for group in grouped(range(len(candidates)), earlier_steps):
        together = type(candidates[group[0]]) in KERNEL_SVMS
        for numbers in grouped(range(len(splits)), places.item if together else int):
            units.append(Unit({c: candidates[c] for c in group}, {s: splits[s] for s in numbers}))
    return units


def run_units(
    study: Study, units: Sequence[Unit], n_jobs: int | None, advance: Callable[[], Any], pre_dispatch: Any = "2*n_jobs"
) -> Outcomes:
    """SVMs run here, on `n_jobs` threads. Other estimators run on joblib's workers."""
    outcomes: Outcomes = {}
    foreign = []
    for unit in units:
        if shares_work(study, first := next(iter(unit.candidates.values()))):
            own = final_svm(first).n_jobs
            with threads(n_jobs or (own if isinstance(own, int) else None)):
                outcomes |= run_unit(study, unit, advance)
        else:
            foreign.append(delayed(run_unit)(study, unit))
    for done in Parallel(n_jobs, pre_dispatch=pre_dispatch)(foreign) if foreign else ():
        outcomes |= done
        advance()
    return outcomes


def run_unit(study: Study, unit: Unit, advance: Callable[[], Any] = lambda: None) -> Outcomes:
    """Fit each of the unit's candidates to each of its splits, and judge it. Calls `advance` after each."""
    outcomes: Outcomes = {}
    numbers, first = list(unit.splits), next(iter(unit.candidates.values()))
    parts = [study.part(split) for split in unit.splits.values()]
    results: Iterator[Fitted | Failure]
    if type(first) is Pipeline and shares_work(study, first):
        results = (each for p, part in enumerate(parts) for each in pipeline_fits(study, unit.candidates, p, part))
    else:
        results = all_fits(study, unit.candidates, parts)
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


def all_fits(study: Study, candidates: dict[int, Any], parts: Sequence[Part]) -> Iterator[Fitted | Failure]:
    """What cannot be fitted together is fitted alone, so each error is the estimator's own, and for its own fold."""
    left = dict.fromkeys(product(candidates, range(len(parts))))
    kinds = {c: kind_of(candidate, parts[0].train) for c, candidate in candidates.items()}
    for group in grouped((c for c in candidates if kinds[c]), kinds.get):
        chosen = {c: candidates[c] for c in group}
        is_linear = kinds[group[0]] == "linear model"
        for fitted in linear_fits(chosen, parts) if is_linear else kernel_fits(chosen, parts, study.judge.is_blind):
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


def kind_of(estimator: Any, train: Sample) -> str | None:
    """Candidates of one kind can be fitted together. None for one that has invalid parameters, or a clock to beat."""
    if type(estimator) not in KERNEL_SVMS + LINEAR_SVMS or train.params.keys() - {"sample_weight"}:
        return None
    try:
        estimator._validate_params()
    except ValueError:
        return None
    if estimator.max_time is not None or not isinstance(getattr(estimator, "kernel", ""), Hashable):
        return None
    if type(estimator) in LINEAR_SVMS:
        return "linear model"
    return "callable" if callable(estimator.kernel) else "precomputed" if estimator.kernel == "precomputed" else "rows"


def pipeline_fits(study: Study, pipelines: dict[int, Any], p: int, part: Part) -> Iterator[Fitted | Failure]:
    """Fit the earlier steps once, to the part's training rows alone, and then all the SVMs to what they make."""
    began, (train, judged), pipeline = time.perf_counter(), part, clone(next(iter(pipelines.values())))
    X, inputs = train.X(pipeline), [sample.X(pipeline) for sample in judged]
    prefix, blind = prefix_of(pipeline), study.judge.is_blind
    own = {name.removeprefix(prefix): value for name, value in train.params.items() if name.startswith(prefix)}
    front = pipeline.set_params(**{prefix[:-2]: "passthrough"})
    try:
        X = front.fit_transform(X, train.y, **{k: v for k, v in train.params.items() if not k.startswith(prefix)})
        made = [Sample(front.transform(rows), None, None, {}) for rows in inputs if blind]
    except Exception:
        alone = all_fits(study, pipelines, [part])
        yield from (result._replace(part=p) for result in alone)
        return
    seconds = (time.perf_counter() - began) / len(pipelines)
    svms = {c: final_svm(each) for c, each in pipelines.items()}
    for result in all_fits(study, svms, [Part(Sample(X, None, train.y, own), made)]):
        if isinstance(result, Failure):
            yield result._replace(part=p)
        elif blind:
            given = result.inputs or [sample.source for sample in made]
            yield result._replace(part=p, seconds=result.seconds + seconds, inputs=given)
        else:
            whole = Pipeline([*front.steps[:-1], (prefix[:-2], result.estimator)])
            yield result._replace(part=p, seconds=result.seconds + seconds, estimator=whole, inputs=inputs)
