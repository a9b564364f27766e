"""Cross-validation against scikit-learn's, and the proof that nothing is learned from a held-out fold."""

import pickle

import numpy as np
import pytest
from sklearn import model_selection, svm
from sklearn.datasets import make_classification
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer, make_scorer
from sklearn.model_selection import GroupKFold, KFold, ParameterGrid
from sklearn.pipeline import make_pipeline

import widemargin
from widemargin import SVC, SVR, GridSearchCV, LinearSVC, cross_val_predict, cross_val_score, permutation_test_score
from widemargin.selection.scoring import Scoring
from widemargin.selection.study import Study, splits_of
from widemargin.selection.units import plan, run_unit

pytestmark = pytest.mark.filterwarnings("ignore::widemargin.GridEdgeWarning", "ignore::widemargin.TrivialModelWarning")


def classes(rows=120, features=70, count=3, **options):
    return make_classification(rows, features, n_informative=9, n_classes=count, random_state=1, **options)


@pytest.mark.parametrize("name", ["SVC", "NuSVC", "SVR", "NuSVR", "LinearSVC"])
def test_scores_are_scikit_learns(name):
    X, y = classes(features=12)
    options = {"groups": np.arange(120) % 5, "cv": GroupKFold(4)}
    ours = cross_val_score(getattr(widemargin, name)(tol=1e-8), X, y, **options)
    theirs = model_selection.cross_val_score(getattr(svm, name)(tol=1e-8), X, y, **options)
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


@pytest.mark.parametrize("method", ["predict", "decision_function", "predict_proba", "predict_log_proba"])
@pytest.mark.parametrize("count", [2, 4])
def test_predictions_are_scikit_learns(method, count):
    X, y = classes(count=count)
    model = SVC(probability="proba" in method, random_state=0, class_weight={7: 2}, tol=1e-8)
    options = {"cv": KFold(4, shuffle=True, random_state=0), "method": method}
    ours = cross_val_predict(model, X, y + 7, **options)
    theirs = model_selection.cross_val_predict(model.set_params(class_weight={0: 2}), X, y, **options)
    np.testing.assert_allclose(ours - 7 * (method == "predict"), theirs, atol=1e-6)


def test_predictions_need_a_partition_and_keep_a_column_for_a_missing_class():
    X, y = classes()
    with pytest.raises(ValueError, match="only works for partitions"):
        cross_val_predict(SVC(), X, y, cv=model_selection.ShuffleSplit())
    y[:2] = 3
    with pytest.warns(RuntimeWarning, match="does not match total number of classes"):
        decisions = cross_val_predict(SVC(), X, y, cv=KFold(3), method="decision_function")
    assert (decisions[:40, 3] < -1e300).all()
    assert (decisions[40:, 3] > -1).all()


@pytest.mark.parametrize("options", [{}, {"groups": np.arange(60) % 4, "cv": GroupKFold(2), "scoring": "f1_macro"}])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "precomputed"])
def test_permutations_are_scikit_learns(kernel, options):
    X, y = classes(60, 300)
    X = X @ X.T if kernel == "precomputed" else X
    ours = permutation_test_score(SVC(kernel=kernel), X, y, n_permutations=8, **options)
    theirs = model_selection.permutation_test_score(svm.SVC(kernel=kernel, tol=1e-8), X, y, n_permutations=8, **options)
    for found, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(found, expected)


def test_other_estimators_and_bad_arguments():
    X, y = classes(features=12)
    for function in (cross_val_score, cross_val_predict):
        expected = getattr(model_selection, function.__name__)(LogisticRegression(), X, y)
        np.testing.assert_array_equal(function(LogisticRegression(), X, y), expected)
    for function in (cross_val_score, cross_val_predict, permutation_test_score):
        with pytest.raises(ValueError, match="CV iterator empty"):
            function(SVC(), X, y, cv=[])
    with pytest.raises(ValueError, match="scoring must return a number"):
        cross_val_score(SVC(), X, y, scoring=lambda *_: {"one": 1})
    with pytest.raises(ValueError, match="n_permutations"):
        permutation_test_score(SVC(), X, y, n_permutations=0)


def test_a_unit_can_be_sent_elsewhere():
    X, y = classes()
    study, grid = Study(X, y, Scoring(get_scorer("accuracy"), "raise")), {"C": [1, 10], "gamma": [0.001, 0.01]}
    (unit,) = plan(study, SVC(), ParameterGrid(grid), splits_of(KFold(3), X, y, {}))
    outcomes = run_unit(*pickle.loads(pickle.dumps((study, unit))))
    expected = model_selection.GridSearchCV(SVC(), grid, cv=KFold(3)).fit(X, y).cv_results_
    assert {key: each.verdicts[0] for key, each in outcomes.items()} == {
        (c, s): expected[f"split{s}_test_score"][c] for c in range(4) for s in range(3)
    }


def test_gamma_and_class_weights_are_resolved_on_each_training_fold():
    X, y = classes(count=2, weights=[0.7])
    X[:40] *= 3
    y[:25] = 1
    ours = cross_val_predict(SVC(class_weight="balanced", tol=1e-8), X, y, cv=KFold(3), method="decision_function")
    for train, test in KFold(3).split(X):
        weights = dict(enumerate(len(train) / (2 * np.bincount(y[train]))))
        explicit = svm.SVC(gamma=1 / (70 * X[train].var()), class_weight=weights, tol=1e-8).fit(X[train], y[train])
        np.testing.assert_allclose(ours[test], explicit.decision_function(X[test]), atol=1e-5)


@pytest.mark.parametrize(
    ("model", "grid", "count"),
    [
        (SVC(class_weight="balanced"), {"C": [2**-5, 1, 30], "gamma": [2**-15, "scale"]}, 2),
        (SVC(), {"C": [2**-5, 1, 30], "gamma": [2**-15, 0.01]}, 3),
        (SVR(), {"C": [0.1, 1], "gamma": [0.001, 0.01]}, 2),
        (LinearSVC(), {"C": [0.01, 1]}, 2),
        (make_pipeline(SelectKBest(k=5), SVC()), {"svc__C": [0.1, 1]}, 2),
    ],
)
def test_a_folds_labels_leave_its_decision_values_unchanged(model, grid, count):
    X, y = classes(599, 120, count)
    method = "predict" if isinstance(model, SVR) else "decision_function"

    def decisions(labels):
        seen = []

        def record(truth, values):
            if len(values) == 199:  # the last fold, which is the smallest
                seen.append(values)
            return 0.0

        GridSearchCV(model, grid, cv=KFold(3), scoring=make_scorer(record, response_method=method)).fit(X, labels)
        assert len(seen) == len(ParameterGrid(grid))
        return np.array(seen)

    np.testing.assert_array_equal(decisions(y), decisions(np.r_[y[:-199], (y[-199:] + 1) % count]))


def test_noise_scores_chance_in_every_cell():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(1500, 40)), random.permutation(1500) % 2
    grid = {"C": [2**-5, 1, 2**5], "gamma": [2**-15, 2**-9, 2**-3]}
    search = GridSearchCV(SVC(), grid, scoring=["roc_auc", "accuracy"], refit=False).fit(X, y)
    for metric in ("roc_auc", "accuracy"):
        np.testing.assert_allclose(search.cv_results_[f"mean_test_{metric}"], 0.5, atol=0.045)
