"""Three ways to fit candidates to parts: kernel SVMs together, linear SVMs along C, and anything on its own."""

from __future__ import annotations

import copy
import time
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier
from sklearn.utils import check_random_state

from widemargin.estimators.base import KernelEstimator
from widemargin.estimators.classifiers import SVC, NuSVC
from widemargin.estimators.linear import LinearSVC, LinearSVR
from widemargin.estimators.outliers import OneClassSVM
from widemargin.estimators.regressors import SVR, NuSVR
from widemargin.estimators.reporting import warn_if_unconverged
from widemargin.estimators.validation import check_rows, check_weights
from widemargin.kernels.custom import count_rows
from widemargin.machine.arrays import Array
from widemargin.selection.study import Part, Sample
from widemargin.solvers.control import NO_LIMIT
from widemargin.training import voting
from widemargin.training.folds import Fold, FoldFit, Job, fit_jobs, grouped
from widemargin.training.model import Model
from widemargin.training.train import check_domain

KERNEL_SVMS = (SVC, NuSVC, SVR, NuSVR, OneClassSVM)
LINEAR_SVMS = (LinearSVC, LinearSVR)
SVMS = KERNEL_SVMS + LINEAR_SVMS
ON_THE_MARGIN = 1e-3  # how near a linear model's free support vectors are taken to lie


class Fitted(NamedTuple):
    """Candidate and part, by number. `inputs`, if given, is what the estimator takes for each judged sample."""

    candidate: int
    part: int
    estimator: Any
    seconds: float
    support_fraction: float
    inputs: list[Any] | None = None


def fingerprint(value: Any) -> Hashable:
    """Equal for values that are surely the same setting."""
    if isinstance(value, dict):
        return tuple((key, fingerprint(each)) for key, each in value.items())
    return (type(value), value) if isinstance(value, Hashable) and not isinstance(value, tuple) else id(value)


def twin(estimator: Any, **attributes: Any) -> Any:
    """A shallow copy with some attributes set. `copy.copy` would go by way of the state that is pickled."""
    made = object.__new__(type(estimator))
    vars(made).update(vars(estimator), **attributes)
    return made


def fit_alone(estimator: Any, X: Any, sample: Sample) -> tuple[float, float]:
    """The estimator's own fit. Returns its seconds, and its support fraction."""
    began = time.perf_counter()
    estimator.fit(X, *([] if sample.y is None else [sample.y]), **sample.params)
    seconds = time.perf_counter() - began
    if type(estimator) not in SVMS:
        return seconds, np.nan
    used = check_weights(sample.params.get("sample_weight"), count_rows(X)) > 0
    if isinstance(estimator, KernelEstimator):
        return seconds, len(estimator.support_) / used.sum()
    return seconds, float((shortfalls(estimator, X, np.ravel(sample.y))[used] > 0).mean())


def shortfalls(model: Any, X: Any, y: Array) -> Array:
    """How far each row is from clearing a linear model's margin, or its tube. Only those that fail shape it."""
    slack = 0.0 if model._objective().loss.startswith("squared") else ON_THE_MARGIN
    scores = model._scores(X)
    if not is_classifier(model):
        outside: Array = np.abs(y.astype(float) - scores[:, 0]) - model.epsilon * (1 - slack)
        return outside
    is_own = y[:, None] == model.classes_[-scores.shape[1] :]
    if model.multi_class == "crammer_singer" and scores.shape[1] > 1:
        margins = (scores * is_own).sum(axis=1) - np.where(is_own, -np.inf, scores).max(axis=1)
    else:
        margins = np.where(is_own, scores, -scores).min(axis=1)
    inside: Array = 1 + slack - margins
    return inside


def linear_fits(candidates: dict[int, Any], parts: Sequence[Part], blind: bool) -> Iterator[Fitted]:
    """Each part's rows are copied once, and each C starts from the one below. A fit that fails is left out."""
    paths = grouped(candidates, lambda c: (type(candidates[c]), fingerprint(candidates[c].get_params() | {"C": 0})))
    for p, (train, judged) in enumerate(parts):
        X, *inputs = (sample.X(LinearSVC()) for sample in (train, *(judged if blind else ())))
        for path in paths:
            below = None
            for c in sorted(path, key=lambda c: candidates[c].C):
                svm = twin(below or candidates[c], C=candidates[c].C, warm_start=True)
                try:
                    seconds, fraction = fit_alone(svm, X, train)
                except (TypeError, ValueError):
                    continue
                converged = all(each.converged for each in svm.certificate_)
                if converged or below is None:  # cut short after a head start, it would be better than the refit
                    yield Fitted(c, p, twin(svm, warm_start=candidates[c].warm_start), seconds, fraction, inputs)
                below = svm if converged else None


class Decided(Model):
    """Stands in for a fold's model. It takes decision values in place of rows, and does the rest as the model would."""

    @classmethod
    def like(cls, fit: FoldFit) -> Decided:
        classes = fit.fold.classes
        nothing, counts = np.empty(0, np.intp), np.zeros(classes, np.intp)
        coef = np.empty((max(1, classes - 1), 0))
        return cls(np.dot, nothing, nothing, counts, coef, fit.fits.bias, sigmoids=fit.sigmoids)

    def on(self, device: str) -> Model:
        return self

    def decide(self, X: Any) -> Array:
        return np.asarray(X)

    def classes(self, X: Any) -> Array:
        return voting.winners(X, len(self.counts), np.zeros(len(X)), np.zeros(len(self.intercept)))


def kernel_fits(candidates: dict[int, Any], parts: Sequence[Part], blind: bool) -> Iterator[Fitted]:
    """For candidates that all read X alike. A fit that fails is left out. A `blind` judge gets stand-ins for models."""
    reader = twin(next(iter(candidates.values())))
    try:
        X, offsets = one_data_set(reader, parts, blind)
        if any(svm.kernel == "chi2" for svm in candidates.values()):
            check_domain("chi2", X.data if sp.issparse(X) else X)
    except (TypeError, ValueError):
        return

    def rows_of(sample: Sample) -> Array:
        rows = np.arange(count_rows(sample.source)) if sample.rows is None else sample.rows
        return rows + offsets[id(sample.source)]

    jobs, owners = [], []
    for group in grouped(
        candidates, lambda c: (type(candidates[c]), fingerprint(vars(candidates[c]).get("class_weight")))
    ):
        for p, (train, _) in enumerate(parts):
            with suppress(TypeError, ValueError):
                learner = twin(candidates[group[0]])
                fold = Fold(learner._data(rows_of(train), train.y, train.params.get("sample_weight")))
                learned = {name: value for name, value in vars(learner).items() if name.endswith("_")}
                jobs += [job_of(candidates[c], fold) for c in group]
                owners += [(c, p, learned) for c in group]

    latest: dict[int, tuple[Any, list[Array]]] = {}
    for number, fit in fit_jobs(X, jobs):
        if isinstance(fit, Exception):
            continue
        c, p, learned = owners[number]
        estimator, (train, judged), inputs = twin(candidates[c]), parts[p], None
        if blind and all(id(sample.source) in offsets for sample in judged):
            vars(estimator).update(learned, _model=Decided.like(fit))
            solution = (fit.kernel, fit.fold, fit.fits.coef.tobytes(), fit.fits.bias.tobytes())
            try:
                if latest.get(p, (None,))[0] != solution:  # past some C, the solution stays as it is
                    latest[p] = solution, [fit.decisions(rows_of(sample)) for sample in judged]
            except ValueError:
                continue
            inputs = latest[p][1]
        else:
            data = estimator._training_data(train.X(estimator), train.y, train.params.get("sample_weight"))
            estimator._adopt(fit.model, getattr(data.X, "shape", (len(data.weights),)))
        if fit.fits.status.any():
            warn_if_unconverged(estimator, fit.fits.certificates(definite=False))
        yield Fitted(c, p, estimator, fit.seconds, fit.support_fraction, inputs)
        del fit


def one_data_set(reader: Any, parts: Sequence[Part], blind: bool) -> tuple[Any, dict[int, int]]:
    """The checked rows of the parts' sources, one under another, and where each source begins, by its identity."""
    first = parts[0].train.source
    if callable(reader.kernel):
        return first.tocsr() if sp.issparse(first) else first, {id(first): 0}
    if reader.kernel == "precomputed":
        if sp.issparse(first):
            raise TypeError("Sparse precomputed kernels are not supported.")
        return check_rows(reader, first, fitting=True), {id(first): 0}
    sources = {id(first): first} | {id(each.source): each.source for part in parts for each in part.judged if blind}
    blocks = [check_rows(reader, source, fitting=source is first) for source in sources.values()]
    offsets = dict(zip(sources, np.cumsum([0] + [block.shape[0] for block in blocks]).tolist(), strict=False))
    if len(blocks) == 1:
        return blocks[0], offsets
    return sp.vstack(blocks, format="csr") if sp.issparse(blocks[0]) else np.concatenate(blocks), offsets


def job_of(svm: Any, fold: Fold) -> Job:
    seed = None
    if hasattr(svm, "probability") and svm._wants_probabilities():
        seed = check_random_state(copy.deepcopy(svm.random_state)).randint(2**31 - 1)
    max_iter = NO_LIMIT if svm.max_iter < 0 else min(int(svm.max_iter), NO_LIMIT)
    return Job(fold, svm._formulation(), svm._settings(), float(svm.tol), max_iter, seed)
