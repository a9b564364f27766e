"""Searches against scikit-learn's own, which fits every candidate to every fold from nothing."""

import pickle
import threading
import tracemalloc
import warnings

import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.stats import loguniform
from sklearn import model_selection, svm
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.datasets import make_classification, make_regression
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, ShuffleSplit, TimeSeriesSplit
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import widemargin
from widemargin import SVC, SVR, GridEdgeWarning, GridSearchCV, LinearSVC, NuSVC, RandomizedSearchCV

pytestmark = pytest.mark.filterwarnings("ignore::widemargin.GridEdgeWarning", "ignore::widemargin.TrivialModelWarning")

GRID = {"C": [10, 0.1, 1], "gamma": [0.01, 0.1, "scale"]}


def classes(rows=150, features=8, count=3, **options):
    return make_classification(rows, features, n_informative=5, n_classes=count, random_state=0, **options)


def targets(rows=120):
    X, y = make_regression(rows, 6, noise=10, random_state=0)
    return X, np.sin(y / y.std()) + np.abs(X[:, 0])


def assert_same_results(ours, theirs, atol=1e-6):
    assert ours.cv_results_.keys() - {"mean_support_fraction"} == theirs.cv_results_.keys()
    assert list(map(repr, ours.cv_results_["params"])) == list(map(repr, theirs.cv_results_["params"]))
    for key, values in theirs.cv_results_.items():
        if key.startswith("split"):
            np.testing.assert_allclose(ours.cv_results_[key], values, atol=atol, rtol=0, err_msg=key)
    assert getattr(ours, "best_index_", None) == getattr(theirs, "best_index_", None)
    assert (ours.n_splits_, ours.multimetric_) == (theirs.n_splits_, theirs.multimetric_)


def compare(estimator, grid, X, y, fit=None, **options):
    """Against scikit-learn's search over the same estimator."""
    ours = GridSearchCV(estimator, grid, **options).fit(X, y, **(fit or {}))
    assert_same_results(ours, model_selection.GridSearchCV(estimator, grid, **options).fit(X, y, **(fit or {})))
    return ours


@pytest.fixture
def own_fits(monkeypatch):
    """Counts calls of `SVC.fit`, which shared fits do not make."""
    calls, fit = [], SVC.fit
    monkeypatch.setattr(SVC, "fit", lambda self, *args, **kwargs: calls.append(1) or fit(self, *args, **kwargs))
    return calls


@pytest.mark.parametrize(
    ("name", "grid", "data", "scoring"),
    [
        ("SVC", GRID, classes(), None),
        ("SVC", GRID, classes(700, 70, 2), "roc_auc"),
        ("SVC", GRID, classes(600, 70, 4), None),
        ("SVC", {"kernel": ["linear", "poly", "rbf"], "C": [0.1, 1], "gamma": ["auto"]}, classes(100, 70), None),
        ("NuSVC", {"nu": [0.3, 0.6], "gamma": [0.01, 0.1]}, classes(), None),
        ("SVR", GRID | {"epsilon": [0.05, 0.3]}, targets(), None),
        ("NuSVR", {"C": [0.3, 3], "nu": [0.2, 0.6]}, targets(), "neg_mean_absolute_error"),
        ("OneClassSVM", {"nu": [0.1, 0.5], "gamma": [0.03, 0.3]}, classes(count=2, flip_y=0.1), "roc_auc"),
        ("LinearSVC", {"C": [0.001, 0.03, 1], "fit_intercept": [True, False]}, classes(), None),
        ("LinearSVR", {"C": [0.01, 1], "loss": ["squared_epsilon_insensitive"]}, targets(), None),
    ],
)
def test_scores_and_choice_are_those_of_scikit_learns_search_over_its_own_svms(name, grid, data, scoring):
    options = {"scoring": scoring, "return_train_score": name != "OneClassSVM", "cv": 4}
    ours = GridSearchCV(getattr(widemargin, name)(tol=1e-8), grid, **options).fit(*data)
    theirs = model_selection.GridSearchCV(getattr(svm, name)(tol=1e-8), grid, **options).fit(*data)
    assert_same_results(ours, theirs, atol=2e-4)
    method = "decision_function" if hasattr(ours, "decision_function") else "predict"
    np.testing.assert_allclose(getattr(ours, method)(data[0]), getattr(theirs, method)(data[0]), atol=1e-3)


def test_only_the_refit_is_an_ordinary_fit(own_fits):
    X, y = classes()
    GridSearchCV(SVC(), GRID).fit(X, y)
    GridSearchCV(make_pipeline(StandardScaler(), SVC()), {"svc__C": [1, 2]}).fit(X, y)
    GridSearchCV(SVC(kernel="precomputed"), {"C": [1, 2]}).fit(X @ X.T, y)
    assert len(own_fits) == 3


def bootstrap(rows):
    drawn = np.random.default_rng(0).integers(rows, size=(3, rows))
    return [(train, np.setdiff1d(np.arange(rows), train)) for train in drawn]


@pytest.mark.parametrize(
    "cv",
    [
        ShuffleSplit(3, train_size=0.5, test_size=0.2, random_state=0),
        TimeSeriesSplit(3),
        LeaveOneOut(),
        bootstrap(60),
        [(np.arange(60) % 3 > 0, np.arange(60) % 3 == 0)],
    ],
    ids=["shuffle", "time", "leave-one-out", "bootstrap", "masks"],
)
def test_any_splitter(cv):
    compare(SVC(), {"C": [1, 10], "gamma": [0.01, "scale"]}, *classes(60, 70), cv=cv)


def test_groups_weights_and_several_scorers():
    X, y = classes()
    fit = {"groups": np.arange(150) % 7, "sample_weight": np.random.default_rng(0).integers(4, size=150)}
    scoring = {"accuracy": "accuracy", "f1": "f1_macro"}
    grid = GRID | {"class_weight": [None, "balanced", {0: 3}]}
    compare(SVC(), grid, X, y, fit, cv=GroupKFold(3), scoring=scoring, refit="f1")
    assert not hasattr(compare(SVC(), GRID, X, y, scoring=scoring, refit=False), "best_params_")
    assert compare(SVC(), GRID, X, y, refit=lambda results: 4).best_index_ == 4


def test_a_fold_that_lacks_a_class():
    X, y = classes(features=70)
    order = np.argsort(y)
    compare(SVC(), GRID, X[order], np.array(["a", "b", "c"])[y[order]], cv=KFold(3))


def test_probabilities():
    compare(SVC(probability=True, random_state=0, tol=1e-8), {"C": [1, 10]}, *classes(), scoring="neg_log_loss")


@pytest.mark.parametrize("form", [sp.csr_matrix, sp.csc_array, pd.DataFrame, np.ndarray.tolist, np.float32])
def test_any_container(form):
    X, y = classes(features=70)
    compare(SVC(), GRID, form(X * (X > 1)), pd.Series(y, index=np.arange(150)[::-1]))


def test_precomputed_and_callable_kernels():
    X, y = classes()
    compare(SVC(kernel="precomputed"), {"C": [1, 10]}, rbf_kernel(X), y, return_train_score=True)
    words = ["".join("abcd"[int(x > 0) + 2 * (label == 0)] for x in row) for row, label in zip(X, y, strict=True)]

    def agreements(A, B):
        return np.array([[sum(map(str.__eq__, a, b)) for b in B] for a in A], float)

    compare(SVC(kernel=agreements), {"C": [0.01, 1]}, words[:60], y[:60] == 0, scoring="roc_auc", cv=3)


@pytest.mark.parametrize("piped", [False, True])
def test_a_scorer_of_the_users_own_gets_the_real_model_and_rows(piped):
    X, y = classes()

    def inspect(model, rows, labels):
        svc = model[-1] if piped else model
        found = {"rows": rows["x0"].sum(), "support": svc.support_.sum(), "vectors": svc.support_vectors_.sum()}
        return found | {"decisions": model.decision_function(rows).std(), "features": len(model.feature_names_in_)}

    model, grid = (make_pipeline(StandardScaler(), SVC()), {"svc__C": [1, 9]}) if piped else (SVC(), {"C": [1, 9]})
    compare(model, grid, pd.DataFrame(X).add_prefix("x"), y, scoring=inspect, refit="support")


class Spy(TransformerMixin, BaseEstimator):
    seen = []  # noqa: RUF012

    def __init__(self, factor=1):
        self.factor = factor

    def fit(self, X, y):
        self.seen.append((self.factor, len(X)))
        self.fitted_ = True
        return self

    def transform(self, X):
        return X * self.factor


def test_a_pipelines_earlier_steps_are_fitted_once_for_each_fold_and_setting():
    grid = {"spy__factor": [1, 2], "svc__C": [1, 10], "svc__gamma": [0.01, 0.1]}
    Spy.seen.clear()
    GridSearchCV(make_pipeline(Spy(), SVC()), grid, refit=False).fit(*classes())
    assert sorted(Spy.seen) == [(1, 120)] * 5 + [(2, 120)] * 5


def test_pipelines():
    X, y = classes(features=70)
    pipeline = Pipeline([("scale", StandardScaler()), ("reduce", SelectKBest(k=60)), ("model", SVC(tol=1e-8))])
    grid = [
        {"reduce": ["passthrough", PCA(4)], "model__C": [1, 10], "model__gamma": [0.01, "scale"]},
        {"reduce__k": [3, 9], "model": [LogisticRegression(), LinearSVC(tol=1e-10)], "model__C": [0.01, 1]},
    ]
    weights = np.random.default_rng(0).uniform(0, 2, 150)
    fit = {"model__sample_weight": weights, "scale__sample_weight": weights}
    compare(pipeline, grid, X, y, fit, return_train_score=True)
    compare(Pipeline([("model", SVC())]), {"model__C": [1, 10]}, X, y)
    compare(Pipeline([("model", SVC(kernel="precomputed"))]), {"model__C": [1, 10]}, rbf_kernel(X), y)
    compare(Pipeline([("model", SVC())]), {"model__kernel": ["rbf", "precomputed"]}, rbf_kernel(X), y)


def test_a_step_that_works_in_place_sees_fresh_rows_and_leaves_the_users_alone():
    X, y = classes()
    X, pipeline = X * 5 + 3, make_pipeline(StandardScaler(copy=False), SVC())
    compare(pipeline, {"svc__C": [1, 3, 9]}, X, y, scoring=lambda model, X, y: model.score(X, y), refit=False)
    GridSearchCV(pipeline, refit=False).fit(X, y)
    np.testing.assert_array_equal(X, classes()[0] * 5 + 3)


def test_slow_earlier_steps_go_to_joblibs_workers(monkeypatch):
    monkeypatch.setattr("widemargin.selection.pipelines.WORTH_A_PROCESS", 0)
    threads = []
    noting = FunctionTransformer(lambda X: threads.append(threading.current_thread()) or X)
    with joblib.parallel_config(backend="threading"):
        found = widemargin.cross_val_score(make_pipeline(noting, SVC()), *classes(), n_jobs=2)
    assert len(set(threads)) > 1
    np.testing.assert_array_equal(found, model_selection.cross_val_score(SVC(), *classes()))


def test_other_estimators_and_subclasses_get_the_ordinary_search(own_fits):
    class Resampling(Pipeline):
        def fit(self, X, y):
            return super().fit(X[::2], y[::2])

    X, y = classes()
    assert "mean_support_fraction" not in compare(LogisticRegression(), {"C": [0.01, 1]}, X, y).cv_results_
    compare(Resampling([("svc", SVC())]), {"svc__C": [1, 10]}, X, y)
    assert len(own_fits) == 2 * 11
    with pytest.raises(ValueError, match="param_grid=None needs one of widemargin's"):
        GridSearchCV(LogisticRegression()).fit(X, y)


def test_randomized_search():
    options = {"param_distributions": {"C": loguniform(0.1, 100), "gamma": loguniform(1e-3, 0.05)}, "random_state": 0}
    X, y = classes(features=70)
    ours = RandomizedSearchCV(SVC(), **options).fit(X, y)
    assert_same_results(ours, model_selection.RandomizedSearchCV(SVC(), **options).fit(X, y))


def test_nesting_cloning_and_pickling():
    X, y = classes()
    inner = {"estimator": SVC(kernel="precomputed"), "param_grid": {"C": [0.1, 10]}, "cv": 3}
    ours = widemargin.cross_val_score(GridSearchCV(**inner), rbf_kernel(X), y)
    assert (
        ours.tolist()
        == model_selection.cross_val_score(model_selection.GridSearchCV(**inner), rbf_kernel(X), y).tolist()
    )
    search = clone(GridSearchCV(SVC(), GRID, max_support_fraction=0.9)).fit(X, y)
    assert (pickle.loads(pickle.dumps(search)).predict(X) == search.predict(X)).all()


def test_failed_fits_get_the_error_score():
    X, y = classes(count=2, weights=[0.8])
    grid = {"nu": [-1, 0.2, 0.405, 0.9]}  # invalid, feasible, feasible in some folds, and in none
    with pytest.warns(FitFailedWarning, match="fits failed out of a total of 20"):
        search = compare(NuSVC(), grid, X, y, error_score=-7, cv=KFold(5))
    assert -7 < search.cv_results_["mean_test_score"][2] < 0
    with pytest.raises(ValueError, match="infeasible"):
        GridSearchCV(NuSVC(), {"nu": [0.2, 0.9]}, error_score="raise").fit(X, y)
    with pytest.raises(ValueError, match=r"(?s)All the 5 fits failed.*NaN"):
        GridSearchCV(SVC(), {"C": [1]}).fit(X * np.nan, y)
    with pytest.raises(ValueError, match=r"(?s)All the 5 fits failed.*Negative values"):
        GridSearchCV(SVC(kernel="chi2"), {"C": [1]}).fit(X, y)
    with pytest.raises(ValueError, match="square kernel matrix"):
        GridSearchCV(SVC(kernel="precomputed")).fit(X, y)
    with pytest.raises(ValueError, match="Invalid parameter 'c'"):
        GridSearchCV(SVC(), {"c": [1]}).fit(X, y)


def test_a_failed_prediction_gets_the_error_score():
    with pytest.warns(UserWarning, match="Scoring failed"):
        compare(SVC(break_ties=True), {"decision_function_shape": ["ovo", "ovr"]}, *classes(), error_score=-7)


def test_searches_that_overlap_on_threads_swallow_no_later_warning():
    first_is_in, second_is_in = threading.Event(), threading.Event()

    def search(arrived, wait):
        widemargin.cross_val_score(SVC(), *classes(), cv=2, scoring=lambda *_: (arrived.set(), wait(), 0.0)[2])

    first = threading.Thread(target=search, args=(first_is_in, second_is_in.wait))
    second = threading.Thread(target=search, args=(second_is_in, first.join))
    with pytest.warns(UserWarning, match="later"):
        first.start(), first_is_in.wait(), second.start(), second.join()
        warnings.warn("later", stacklevel=1)


def test_a_warning_comes_once_for_a_search():
    with warnings.catch_warnings(record=True, action="always") as caught:
        GridSearchCV(SVC(max_iter=3), GRID).fit(*classes(count=2))
    assert [each.category for each in caught].count(ConvergenceWarning) == 1


def test_the_edge_warning_needs_a_score_that_is_still_rising():
    X, y = classes()
    with pytest.warns(GridEdgeWarning, match="C=1 is the largest") as caught:
        GridSearchCV(SVC(), {"C": [0.01, 0.1, 1]}).fit(X, y)
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error", category=GridEdgeWarning):
        GridSearchCV(SVC(), {"C": [1e5, 1e4]}).fit(X, y)  # the margin is hard at both
        GridSearchCV(SVC(), {"gamma": [1e-5, 0.1, 100]}).fit(X, y)


def test_verbose_shows_progress(capsys):
    GridSearchCV(SVC(), GRID, verbose=1).fit(*classes())
    shown = capsys.readouterr()
    assert "totalling 45 fits" in shown.out
    assert "45/45" in shown.err


def test_support_fractions_and_their_limit():
    X, y = classes()
    fractions = GridSearchCV(SVC(), GRID, cv=KFold(3)).fit(X, y).cv_results_["mean_support_fraction"]
    candidates = [svm.SVC(tol=1e-8, **params) for params in model_selection.ParameterGrid(GRID)]
    expected = [[len(each.fit(X[t], y[t]).support_) / 100 for t, _ in KFold(3).split(X)] for each in candidates]
    np.testing.assert_allclose(fractions, np.mean(expected, axis=1))

    with warnings.catch_warnings(action="error"):
        warnings.simplefilter("ignore", GridEdgeWarning)
        limited = GridSearchCV(SVC(), GRID, max_support_fraction=0.8).fit(X, y)
    ruled_out = np.array([len(each.fit(X, y).support_) > 0.8 * 150 for each in candidates])
    scores = GridSearchCV(SVC(), GRID).fit(X, y).cv_results_["mean_test_score"]
    assert 0 < ruled_out.sum() < 9
    np.testing.assert_allclose(limited.cv_results_["mean_test_score"], np.where(ruled_out, np.nan, scores))
    assert not ruled_out[limited.best_index_]
    with pytest.raises(ValueError, match="rules out every candidate"):
        GridSearchCV(SVC(), GRID, max_support_fraction=0.01).fit(X, y)


def test_a_linear_models_support_fraction_counts_the_rows_that_shape_it():
    X, y = classes(count=2)
    whole = [(np.arange(150), np.arange(150))]
    search = GridSearchCV(LinearSVC(loss="hinge", tol=1e-10), {"C": [1]}, cv=whole).fit(X, y)
    margins = (2 * y - 1) * svm.LinearSVC(loss="hinge", tol=1e-9, max_iter=10**7).fit(X, y).decision_function(X)
    assert search.cv_results_["mean_support_fraction"][0] == np.mean(margins < 1 + 1e-6)


@pytest.mark.parametrize(
    ("model", "data"),
    [(SVC(), classes()), (SVC(kernel="linear"), classes()), (NuSVC(), classes()), (SVR(), targets(80))],
)
def test_the_automatic_grid_follows_the_datas_scale_and_surrounds_its_best_cell(model, data):
    (X, y), unit = data, 64.0 if isinstance(model, SVR) else 1
    search, scaled = GridSearchCV(model).fit(X, y), GridSearchCV(model).fit(X * 1024, y * unit)
    assert scaled.best_score_ == pytest.approx(search.best_score_, abs=1e-3)
    assert scaled.best_score_ >= widemargin.cross_val_score(model, X, y).mean()
    assert len(search.cv_results_["params"]) == len(model_selection.ParameterGrid(search.param_grid_))
    for name in search.param_grid_.keys() & {"C", "gamma"}:
        assert min(search.param_grid_[name]) < search.best_params_[name] < max(search.param_grid_[name])


def test_the_automatic_grid_grows_towards_a_fine_pattern():
    X = np.random.default_rng(0).uniform(size=(250, 1))
    y = np.sin(40 * X[:, 0]) > 0
    search = GridSearchCV(make_pipeline(StandardScaler(), SVC())).fit(X, y)
    assert search.best_params_["svc__gamma"] >= 16
    assert max(search.param_grid_["svc__gamma"]) > 16
    assert search.best_score_ > 0.95


def test_a_search_keeps_to_cache_size_when_the_gram_matrix_does_not_fit():
    X, y = classes(2000, 100, 2)
    grid = {"C": [1, 4], "gamma": [0.003, 0.01]}
    roomy = GridSearchCV(SVC(), grid, cv=3).fit(X, y)
    search = GridSearchCV(SVC(cache_size=6), grid, cv=3).fit(X, y)  # compiles
    tracemalloc.start()
    search.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * 2**20 + 5 * X.nbytes < 4 * 2000**2
    np.testing.assert_allclose(search.cv_results_["mean_test_score"], roomy.cv_results_["mean_test_score"], atol=2e-3)
