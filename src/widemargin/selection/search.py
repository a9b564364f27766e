"""`GridSearchCV` and `RandomizedSearchCV`: scikit-learn's classes, with the fitting replaced where it can be shared."""

from __future__ import annotations

import time
import warnings
from abc import abstractmethod
from collections.abc import Iterable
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
from sklearn.utils.validation import _check_method_params, _num_samples

from widemargin.estimators.reporting import TrivialModelWarning
from widemargin.estimators.validation import on_host
from widemargin.machine.threads import threads
from widemargin.selection.grids import natural_axes, search_outwards, warn_of_edges
from widemargin.selection.notices import each_warning_once, progress_of
from widemargin.selection.spreading import run_anywhere, spreads_on_dask
from widemargin.selection.study import Outcome, Scoring, Split, Study, splits_of
from widemargin.selection.units import Outcomes, final_svm, plan, prefix_of

SUPPORT_CONSTRAINT = {"max_support_fraction": [Interval(Real, 0, 1, closed="right"), None]}


class Trials:
    """The candidates that a search has tried so far, all on the same splits, and `results` in `cv_results_`'s form."""

    def __init__(self, search: SharedSearch, study: Study, scoring: Scoring, splits: list[Split]) -> None:
        self.search, self.study, self.scoring, self.splits = search, study, scoring, splits
        self.candidates: list[dict[str, Any]] = []
        self.outcomes: list[Outcome] = []
        self.results: dict[str, Any] = {}

    def add(self, settings: Iterable[dict[str, Any]]) -> None:
        candidates, folds = list(settings), len(self.splits)
        if not candidates or not folds:
            raise ValueError("No fits were performed. Was the CV iterator empty? Were there no candidates?")
        ruled_out = self.screen(candidates)
        kept = {c: place for place, c in enumerate(c for c in range(len(candidates)) if c not in ruled_out)}
        if self.search.verbose:
            print(f"Fitting {folds} folds for each of {len(kept)} candidates, totalling {folds * len(kept)} fits")
        outcomes = self.search._cross_validate(self.study, [candidates[c] for c in kept], self.splits)
        self.candidates += candidates
        self.outcomes += [
            outcomes[kept[c], s] if c in kept else ruled_out[c] for c in range(len(candidates)) for s in range(folds)
        ]
        with warnings.catch_warnings(action="ignore"):  # failures are counted once, over all the candidates
            self.tabulate()

    def screen(self, candidates: list[dict[str, Any]]) -> dict[int, Outcome]:
        """Those that have too many support vectors when fitted to all the rows. Nothing else is kept of these fits."""
        if (limit := self.search.max_support_fraction) is None:
            return {}
        fits = self.search._cross_validate(self.study, candidates, [Split(np.arange(_num_samples(self.study.X)), None)])
        return {c: fit for (c, _), fit in fits.items() if fit.support_fraction > limit}

    def tabulate(self) -> None:
        fractions = np.reshape([each.support_fraction for each in self.outcomes], (-1, len(self.splits))).mean(axis=1)
        if not any(each.verdicts or each.error for each in self.outcomes):
            raise ValueError(
                f"max_support_fraction={self.search.max_support_fraction} rules out every candidate: the smallest "
                f"share of support vectors is {fractions.min():.3g}."
            )
        records = self.scoring.records(self.outcomes)
        with warnings.catch_warnings():
            if all(np.isfinite(scores_of(each.verdicts)).all() and not each.error for each in self.outcomes):
                warnings.filterwarnings("ignore", "One or more of the .* scores are non-finite")  # only the ruled out
            more = {"mean_support_fraction": fractions}
            self.results = self.search._format_results(self.candidates, len(self.splits), records, more)


def scores_of(verdicts: list[Any]) -> list[float]:
    return [score for each in verdicts for score in (each.values() if isinstance(each, dict) else [each])]


class SharedSearch(BaseSearchCV):
    """What the two searches have in common. A subclass says which candidates to try."""

    def _store(self, arguments: dict[str, Any]) -> None:
        for name in arguments.keys() - {"self"}:
            setattr(self, name, arguments[name])

    @abstractmethod
    def _try_candidates(self, trials: Trials) -> None: ...

    def _cross_validate(self, study: Study, candidates: list[dict[str, Any]], splits: list[Split]) -> Outcomes:
        with warnings.catch_warnings(), progress_of(len(candidates) * len(splits), self.verbose) as advance:
            warnings.simplefilter("ignore", TrivialModelWarning)  # any wide grid has such corners; the refit may warn
            units = plan(study, self.estimator, candidates, splits)
            return run_anywhere(study, units, self.n_jobs, advance, self.pre_dispatch)

    @spreads_on_dask
    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Cross-validate every candidate, and refit the best. `params` may hold `groups` and `sample_weight`."""
        self._validate_params()
        is_automatic = getattr(self, "param_grid", ()) is None
        is_special = is_automatic or self.max_support_fraction is not None
        if final_svm(self.estimator) is None and is_special:
            option = "param_grid=None" if is_automatic else "max_support_fraction"
            raise ValueError(f"{option} needs one of widemargin's estimators, or a Pipeline that ends in one.")
        with each_warning_once():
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
        trials.tabulate()

        results, metric = trials.results, self._deciding_metric(trials)
        self.cv_results_, self.n_splits_, self.multimetric_ = results, len(splits), self._is_multimetric(trials)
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

    @staticmethod
    def _is_multimetric(trials: Trials) -> bool:
        return next(isinstance(each.verdicts[0], dict) for each in trials.outcomes if each.verdicts)

    def _deciding_metric(self, trials: Trials) -> str:
        """The one that `refit` names, or else the first."""
        names = [key.removeprefix("rank_test_") for key in trials.results if key.startswith("rank_test_")]
        if self._is_multimetric(trials):
            self._check_refit_for_multimetric(names)
        return self.refit if self.refit in names else names[0]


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
        def best_after(candidates: Iterable[dict[str, Any]]) -> dict[str, Any]:
            trials.add(candidates)
            best: int = trials.results[f"rank_test_{self._deciding_metric(trials)}"].argmin()
            return trials.candidates[best]

        if self.param_grid is None:
            self.param_grid_ = search_outwards(natural_axes(self.estimator, trials.study), best_after)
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
