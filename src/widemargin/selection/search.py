"""`GridSearchCV` and `RandomizedSearchCV`: scikit-learn's classes, with the fitting replaced where it can be shared."""

from __future__ import annotations

import time
from abc import abstractmethod
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import model_selection
from sklearn.base import clone, is_classifier
from sklearn.metrics._scorer import _MultimetricScorer
from sklearn.model_selection import ParameterGrid, ParameterSampler, check_cv
from sklearn.model_selection._search import BaseSearchCV
from sklearn.utils import indexable
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import _check_method_params

from widemargin.estimators.parameters import Estimator
from widemargin.estimators.validation import on_host
from widemargin.machine.threads import threads
from widemargin.selection.grids import natural_axes, search_outwards, warn_of_edges
from widemargin.selection.notices import each_warning_once
from widemargin.selection.pipelines import final_svm, prefix_of
from widemargin.selection.scoring import Scoring
from widemargin.selection.spreading import spreads_on_dask
from widemargin.selection.study import Study, splits_of
from widemargin.selection.trials import Trials

SUPPORT_CONSTRAINT = {"max_support_fraction": [Interval(Real, 0, 1, closed="right"), None]}


class SharedSearch(BaseSearchCV, Estimator):
    """What the two searches have in common. A subclass says which candidates to try."""

    @abstractmethod
    def _try_candidates(self, trials: Trials) -> None: ...

    @spreads_on_dask
    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Cross-validate every candidate, and refit the best. `params` may hold `groups` and `sample_weight`."""
        self._validate_params()
        is_automatic = getattr(self, "param_grid", ()) is None
        is_special = is_automatic or self.max_support_fraction is not None
        if final_svm(self.estimator) is None and is_special:
            option = "param_grid=None" if is_automatic else "max_support_fraction"
            raise ValueError(f"{option} needs one of widemargin's estimators, alone or last in sklearn's Pipeline.")
        with self._kept_on_failure(), each_warning_once():
            # Callbacks expect to be called around each single fit.
            if final_svm(self.estimator) is None or (getattr(self, "_skl_callbacks", None) and not is_special):
                super().fit(X, y, **params)
            else:
                X, y = indexable(on_host(X), on_host(y))
                self._search(X, y, {name: on_host(each) for name, each in params.items()})
        return self

    def _search(self, X: Any, y: Any, params: dict[str, Any]) -> None:
        scorers, _ = self._get_scorers()
        routed = self._get_routed_params_for_fit(_check_method_params(X, params=params))
        splits = splits_of(check_cv(self.cv, y, classifier=is_classifier(self.estimator)), X, y, routed.splitter.split)
        scoring, raises = Scoring(scorers, self.error_score), self.error_score == "raise"
        study = Study(X, y, scoring, routed.estimator.fit, routed.scorer.score, self.return_train_score, raises)
        trials = Trials(self, study, scoring, splits)
        self._try_candidates(trials)

        results, metric = trials.results(), trials.deciding_metric
        self.cv_results_, self.n_splits_, self.multimetric_ = results, len(splits), trials.metrics is not None
        self.scorer_ = scorers._scorers if isinstance(scorers, _MultimetricScorer) else scorers
        if self.refit or not self.multimetric_:
            self.best_index_ = self._select_best_index(self.refit, metric, results)
            self.best_params_ = results["params"][self.best_index_]
            if not callable(self.refit):
                scores = results[f"mean_test_{metric}"]
                self.best_score_ = scores[self.best_index_]
                warn_of_edges(results["params"], scores, self.best_index_, prefix_of(self.estimator))
        if self.refit:
            began, best = time.perf_counter(), clone(self.estimator).set_params(**clone(self.best_params_, safe=False))
            with threads(self.n_jobs):
                self.best_estimator_ = best.fit(X, y, **study.fit_params)
            self.refit_time_ = time.perf_counter() - began
            if hasattr(best, "feature_names_in_"):
                self.feature_names_in_ = best.feature_names_in_


class GridSearchCV(SharedSearch, model_selection.GridSearchCV):
    """Cross-validate every combination of parameters, at the cost of a few fits.

    The parameters, the results and the choice are those of `sklearn.model_selection.GridSearchCV`. For widemargin's
    estimators, and pipelines that end in one, the fits share distances, kernel values and, within a fold,
    multipliers. Each is still solved to its `tol`. Any other estimator gets scikit-learn's own search.

    Parameters
    ----------
    param_grid : dict, list of dicts or None, default=None
        None starts from a grid on the data's own scale, and extends it while the best cell is on an edge.
    n_jobs : int or None, default=None
        Threads for an SVM, where None leaves it to the estimator, which uses all cores. Else as in scikit-learn.
    max_support_fraction : float or None, default=None
        Fit each candidate to all the rows first, and do not cross-validate it if more than this share of them are
        support vectors. Its scores are then NaN, and it ranks last.

    Attributes
    ----------
    cv_results_ : dict
        As in scikit-learn, and `mean_support_fraction`: the share of the training rows that are support vectors.
    param_grid_ : dict
        With `param_grid=None`, the grid that was searched in the end.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from widemargin import SVC, GridSearchCV
    >>> search = GridSearchCV(SVC(), {"C": [0.01, 1, 1000], "gamma": [0.01, 0.1, 10]}).fit(*load_iris(return_X_y=True))
    >>> search.best_params_
    {'C': 1, 'gamma': 0.1}
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **model_selection.GridSearchCV._parameter_constraints,
        **SUPPORT_CONSTRAINT,
        "param_grid": [dict, list, None],
    }

    def __init__(
        self,
        estimator: Any,
        param_grid: dict[str, Any] | list[dict[str, Any]] | None = None,
        *,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        max_support_fraction: float | None = None,
    ) -> None:
        self._store(locals())

    def _try_candidates(self, trials: Trials) -> None:
        if self.param_grid is None:
            self.param_grid_ = search_outwards(natural_axes(self.estimator, trials.study), trials.best_after)
        else:
            trials.add(ParameterGrid(self.param_grid))


class RandomizedSearchCV(SharedSearch, model_selection.RandomizedSearchCV):
    """Cross-validate a random sample of parameters.

    It is `sklearn.model_selection.RandomizedSearchCV`, with the same candidates for the same `random_state`, and
    with all that `widemargin.GridSearchCV` shares and adds.

    Examples
    --------
    >>> from scipy.stats import loguniform
    >>> from sklearn.datasets import load_iris
    >>> from widemargin import SVC, RandomizedSearchCV
    >>> search = RandomizedSearchCV(SVC(), {"C": loguniform(0.1, 100), "gamma": loguniform(0.01, 1)}, random_state=0)
    >>> bool(search.fit(*load_iris(return_X_y=True)).best_score_ > 0.97)
    True
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **model_selection.RandomizedSearchCV._parameter_constraints,
        **SUPPORT_CONSTRAINT,
    }

    def __init__(
        self,
        estimator: Any,
        param_distributions: dict[str, Any] | list[dict[str, Any]],
        *,
        n_iter: int = 10,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        random_state: int | np.random.RandomState | None = None,
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        max_support_fraction: float | None = None,
    ) -> None:
        self._store(locals())

    def _try_candidates(self, trials: Trials) -> None:
        trials.add(ParameterSampler(self.param_distributions, self.n_iter, random_state=self.random_state))
