"""`cross_val_score`, `cross_val_predict` and `permutation_test_score`, in which one kernel serves every fold."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config, model_selection
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.model_selection._validation import _check_is_permutation, _enforce_prediction_order, _shuffle
from sklearn.preprocessing import LabelEncoder
from sklearn.utils import check_random_state, indexable
from sklearn.utils._param_validation import validate_params

from widemargin.estimators.validation import on_host
from widemargin.kernels.custom import count_rows
from widemargin.machine.arrays import Array
from widemargin.selection.notices import each_warning_once, progress_of
from widemargin.selection.pipelines import final_svm
from widemargin.selection.scoring import Scoring
from widemargin.selection.spreading import run_anywhere, spreads_on_dask
from widemargin.selection.study import Outcome, Predicting, Split, Study, splits_of, take
from widemargin.selection.units import ROWS_IN_A_UNIT, plan

Function = TypeVar("Function", bound=Callable[..., Any])


def checked_like_scikit_learn(function: Function) -> Function:
    """Hold the arguments to the constraints of the function of the same name."""
    constraints = getattr(model_selection, function.__name__)._skl_parameter_constraints
    return cast(Function, validate_params(constraints, prefer_skip_nested_validation=False)(function))


def is_ordinary(estimator: Any, groups: Any, params: Any) -> bool:
    """Whether to leave the job to scikit-learn: there is no SVM of ours, or there is metadata to route."""
    return final_svm(estimator) is None or bool(
        get_config()["enable_metadata_routing"] and (params or groups is not None)
    )


def on_splits(study: Study, estimator: Any, splits: list[Split], n_jobs: int | None, advance: Any) -> list[Outcome]:
    outcomes = run_anywhere(study, plan(study, estimator, [{}], splits), n_jobs, advance)
    return [outcomes[0, s] for s in range(len(splits))]


@spreads_on_dask
@checked_like_scikit_learn
def cross_val_score(
    estimator: Any,
    X: Any,
    y: ArrayLike | None = None,
    *,
    groups: ArrayLike | None = None,
    scoring: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: dict[str, Any] | None = None,
    pre_dispatch: int | str | None = "2*n_jobs",
    error_score: float | str = np.nan,
) -> Array:
    """The score on each held-out fold, as `sklearn.model_selection.cross_val_score` gives it.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from widemargin import SVC, cross_val_score
    >>> cross_val_score(SVC(), *load_iris(return_X_y=True), cv=3).round(2).tolist()
    [0.96, 0.98, 0.94]
    """
    arguments = dict(locals())
    with each_warning_once():
        if is_ordinary(estimator, groups, params):
            return np.asarray(model_selection.cross_val_score(**arguments))
        X, y = indexable(on_host(X), on_host(y))
        splits = splits_of(check_cv(cv, y, classifier=is_classifier(estimator)), X, y, {"groups": groups})
        raises, scorers = error_score == "raise", {"score": check_scoring(estimator, scoring=scoring)}
        judge = Scoring(check_scoring(estimator, scorers, raise_exc=raises), error_score)  # which must give a number
        study = Study(X, y, judge, params or {}, raise_errors=raises)
        with progress_of(len(splits), verbose) as advance:
            outcomes = on_splits(study, estimator, splits, n_jobs, advance)
        return np.array([record["test_scores"]["score"] for record in judge.records(outcomes)])


@spreads_on_dask
@checked_like_scikit_learn
def cross_val_predict(
    estimator: Any,
    X: Any,
    y: ArrayLike | None = None,
    *,
    groups: ArrayLike | None = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: dict[str, Any] | None = None,
    pre_dispatch: int | str | None = "2*n_jobs",
    method: str = "predict",
) -> Any:
    """Each row's prediction by the model that held it out, as `sklearn.model_selection.cross_val_predict` gives it.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from widemargin import SVC, cross_val_predict
    >>> X, y = load_iris(return_X_y=True)
    >>> int((cross_val_predict(SVC(), X, y) != y).sum())
    5
    """
    arguments = dict(locals())
    with each_warning_once():
        if is_ordinary(estimator, groups, params):
            return model_selection.cross_val_predict(**arguments)
        X, y = indexable(on_host(X), on_host(y))
        splits = splits_of(check_cv(cv, y, classifier=is_classifier(estimator)), X, y, {"groups": groups})
        held_out = np.concatenate([split.test for split in splits if split.test is not None])
        if not _check_is_permutation(held_out, count_rows(X)):
            raise ValueError("cross_val_predict only works for partitions")
        with progress_of(len(splits), verbose) as advance:
            outcomes = on_splits(Study(X, y, Predicting(method), params or {}), estimator, splits, n_jobs, advance)

        pieces = []
        all_classes = LabelEncoder().fit(y) if method != "predict" and is_classifier(estimator) else None
        for classes, answers in (outcome.verdicts[0] for outcome in outcomes):
            if all_classes is not None:  # a fold may lack some
                columns = all_classes.transform(classes)
                answers = _enforce_prediction_order(columns, answers, len(all_classes.classes_), method)
            pieces.append(answers)
        return np.concatenate(pieces)[np.argsort(held_out)]


@spreads_on_dask
@checked_like_scikit_learn
def permutation_test_score(
    estimator: Any,
    X: Any,
    y: ArrayLike | None,
    *,
    groups: ArrayLike | None = None,
    cv: Any = None,
    n_permutations: int = 100,
    n_jobs: int | None = None,
    random_state: int | np.random.RandomState | None = 0,
    verbose: int = 0,
    scoring: Any = None,
    params: dict[str, Any] | None = None,
) -> tuple[float, Array, float]:
    """The cross-validated score, the scores with shuffled targets, and the p-value of the first among the rest.

    The permutations are those of `sklearn.model_selection.permutation_test_score` with the same `random_state`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from widemargin import SVC, permutation_test_score
    >>> score, shuffled, p = permutation_test_score(SVC(), *load_iris(return_X_y=True), n_permutations=19)
    >>> float(p)
    0.05
    """
    arguments = dict(locals())
    with each_warning_once():
        if is_ordinary(estimator, groups, params) or y is None:
            return cast(tuple[float, Array, float], model_selection.permutation_test_score(**arguments))
        X, y, groups = indexable(on_host(X), on_host(y), groups)
        cv, random = check_cv(cv, y, classifier=is_classifier(estimator)), check_random_state(random_state)
        study = Study(X, y, Scoring(check_scoring(estimator, scoring=scoring), "raise"), params or {})
        rows, folds, means = np.arange(count_rows(X)), cv.get_n_splits(X, y, groups), []

        def splits_under(permutation: int) -> list[Split]:
            shuffle = _shuffle(rows, None if groups is None else np.asarray(groups), random) if permutation else rows
            return splits_of(cv, X, take(y, shuffle), {"groups": groups}, shuffle)

        step = max(1, ROWS_IN_A_UNIT // max(1, folds * len(rows)))
        with progress_of(folds * (n_permutations + 1), verbose) as advance:
            for first in range(0, n_permutations + 1, step):
                batch = [splits_under(each) for each in range(first, min(first + step, n_permutations + 1))]
                outcomes = iter(on_splits(study, estimator, [s for splits in batch for s in splits], n_jobs, advance))
                means += [np.mean([next(outcomes).verdicts[0] for _ in splits]) for splits in batch]
        score, shuffled = means[0], np.array(means[1:])
        return score, shuffled, (np.sum(shuffled >= score) + 1.0) / (n_permutations + 1)
