"""Random mixes of all that a search takes, against scikit-learn's fold-by-fold fits of the same estimators.

SELECTION_PROBLEMS=1000 runs more of them.
"""

import os
import random
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn import config_context, model_selection
from sklearn.base import is_classifier
from sklearn.exceptions import FitFailedWarning
from sklearn.feature_selection import SelectKBest
from sklearn.metrics import get_scorer
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit, ShuffleSplit
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, StandardScaler

import widemargin

NAMES = ["SVC", "SVC", "SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", "LinearSVC", "LinearSVR"]
TOOLS = ["GridSearchCV"] * 3 + ["RandomizedSearchCV", "cross_val_score", "cross_val_predict", "permutation_test_score"]
TARGET_FORMS = [np.asarray, np.asarray, list, lambda y: pd.Series(y, index=np.arange(len(y))[::-1])]
ROW_FORMS = [np.asarray, np.asarray, np.float32, sp.csr_matrix, sp.coo_array, lambda X: pd.DataFrame(X).add_prefix("x")]


def own_scorer(model, X, y=None, sample_weight=None):
    return np.average(getattr(model, "decision_function", model.predict)(X).T ** 2, -1, sample_weight).mean()


def draw_model(pick, name):
    """An estimator, and a grid in which some candidates may fail."""
    model = getattr(widemargin, name)(tol=1e-10 if name.startswith("Linear") else 1e-8)
    known = model.get_params()
    choices = {
        "kernel": ["rbf", "rbf", "linear", "poly", "laplacian", "precomputed", rbf_kernel],
        "class_weight": [None, None, "balanced"],
        "break_ties": [False, True],
        "probability": [False, False, True],
        "random_state": [0],
        "coef0": [1.0],
    }
    axes = {
        "C": pick([[0.3, 3], [3, 0.3, 1], [1, -1]]),
        "nu": pick([[0.35, 0.55], [0.45, 0.999, 2]]),
        "gamma": pick([["scale"], [0.05, "scale"]]),
        "epsilon": [0.05, 0.2][: pick([1, 2])],
    }
    model.set_params(**{key: pick(values) for key, values in choices.items() if key in known})
    return model, {key: values for key, values in axes.items() if key in known}


def draw_data(pick, rng, model):
    rows, classes = pick([45, 80]), pick([2, 2, 3])
    X = rng.normal(size=(rows, pick([4, 40])))
    X *= rng.random(X.shape) < 0.8
    y = X[:, 0] + X[:, 1] ** 2 + 0.5 * rng.normal(size=rows)
    if not type(model).__name__.endswith("SVR"):
        y = np.array(pick([[0, 1, 2], [7.0, 1.0, -1.0], ["b", "a", "c"]]))[y.argsort().argsort() * classes // rows]
    if getattr(model, "kernel", None) == "precomputed":
        return rbf_kernel(X), pick(TARGET_FORMS)(y)
    return pick(ROW_FORMS)(X), pick(TARGET_FORMS)(y)


def draw_scoring(pick, model, several):
    if is_classifier(model):
        names = ["accuracy", "f1_macro", "balanced_accuracy", "roc_auc", "neg_log_loss"]
    elif hasattr(model, "score"):
        names = ["r2", "neg_mean_squared_error", "neg_mean_absolute_error", "neg_root_mean_squared_error"]
    else:
        return own_scorer
    return pick([None, None, own_scorer, pick(names), pick(names), *[{"a": names[0], "b": pick(names)}] * 2 * several])


def requesting_weights(scoring):
    if isinstance(scoring, dict):
        return {name: requesting_weights(each) for name, each in scoring.items()}
    return get_scorer(scoring).set_score_request(sample_weight="w") if isinstance(scoring, str) else scoring


def draw_job(seed, routed):
    """A function of the module whose tool is to run. It returns arrays by name."""
    pick, rng = random.Random(seed).choice, np.random.default_rng(seed)
    tool, (model, grid) = pick(TOOLS), draw_model(pick, pick(NAMES))
    (X, y), is_search = draw_data(pick, rng, model), tool.endswith("CV")
    scoring, rows, svm, prefix = draw_scoring(pick, model, is_search), len(y), model, ""
    if getattr(model, "kernel", None) != "precomputed" and pick([True, False]):
        scaler = pick([StandardScaler(with_mean=False), MaxAbsScaler(), "passthrough"])
        model, prefix = Pipeline([("scale", scaler), ("select", SelectKBest(k=3)), ("svm", svm)]), "svm__"
        grid = {prefix + key: values for key, values in grid.items()} | pick([{}, {"select__k": [2, 4]}])
        if routed and isinstance(scaler, StandardScaler):
            scaler.set_fit_request(sample_weight=pick([False, "w"]))

    params, options = {}, {}
    if pick([True, False]):
        weights = pick(TARGET_FORMS)(rng.uniform(0.5, 2, rows) * (rng.random(rows) < 0.9))
        params["w" if routed else f"{prefix}sample_weight"] = weights
        if routed:
            svm.set_fit_request(sample_weight="w")
            scoring = requesting_weights(scoring)
            if hasattr(svm, "score"):
                svm.set_score_request(sample_weight=pick([False, "w"]))
    shuffled = ShuffleSplit(2, train_size=0.6, test_size=0.3, random_state=0)
    cv = pick(
        [3, KFold(3, shuffle=True, random_state=0), GroupKFold(3), shuffled, PredefinedSplit(np.arange(rows) % 3)]
    )
    if isinstance(cv, GroupKFold):
        (params if routed or is_search else options)["groups"] = pick(TARGET_FORMS)(np.arange(rows) % 7)
    if tool == "cross_val_predict":
        y = y if hasattr(svm, "score") else None  # scikit-learn takes any targets for classes
        options["method"] = pick([each for each in ("predict", "decision_function") if hasattr(model, each)])
    else:
        options["scoring"] = scoring
    if tool == "permutation_test_score":
        options["n_permutations"] = 2
    elif tool != "cross_val_predict":
        options["error_score"] = pick([np.nan, np.nan, -9, "raise"])
    if is_search:
        options |= {"return_train_score": pick([False, True]), "refit": "a" if isinstance(scoring, dict) else True}
        options |= {"n_iter": 3, "random_state": 0} if tool == "RandomizedSearchCV" else {}

    def run(module):
        if not is_search:
            found = getattr(module, tool)(model, X, y, cv=cv, params=params, **options)
            return dict(enumerate(found if isinstance(found, tuple) else [found]))
        search = getattr(module, tool)(model, grid, cv=cv, **options).fit(X, y, **params)
        scores = {key: values for key, values in search.cv_results_.items() if key.startswith("split")}
        return scores | {"best": search.best_score_}

    return run


def outcome(run, module):
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            return run(module) | {"failed fits": any(each.category is FitFailedWarning for each in caught)}
        except Exception as error:
            return {"error": type(error).__name__}


@pytest.mark.parametrize("seed", range(int(os.environ.get("SELECTION_PROBLEMS", 60))))
def test_results_and_failures_are_scikit_learns(seed):
    with config_context(enable_metadata_routing=(routed := seed % 3 == 0)):
        run = draw_job(seed, routed)
        ours, theirs = outcome(run, widemargin), outcome(run, model_selection)
    assert ours.keys() == theirs.keys()
    for key, expected in theirs.items():
        found, expected = np.asarray(ours[key]), np.asarray(expected)
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        if found.dtype == float:
            np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4, err_msg=str(key))
        else:
            np.testing.assert_array_equal(found, expected)
