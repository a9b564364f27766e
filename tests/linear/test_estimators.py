"""LinearSVC, LinearSVR and l1_min_c as their users see them."""

import signal
import sys
import time
import tracemalloc
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from linear.problems import sample
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

from widemargin import LinearSVC, LinearSVR, TrivialModelWarning, l1_min_c
from widemargin.training.linear import Objective

MODELS = [
    LinearSVC(),
    LinearSVC(loss="hinge"),
    LinearSVC(penalty="l1"),
    LinearSVC(multi_class="crammer_singer"),
    LinearSVR(),
    LinearSVR(loss="squared_epsilon_insensitive", epsilon=0.1),
]
every_model = pytest.mark.parametrize("model", MODELS, ids=repr)


def data(rows=200, features=5, classes=3, **options):
    return sample(Objective("hinge"), rows, features, classes, **options)


@pytest.mark.filterwarnings("ignore::widemargin.TrivialModelWarning")
@parametrize_with_checks([LinearSVC(tol=1e-12), LinearSVR(tol=1e-12)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("classes", [2, 3])
@every_model
def test_same_model_as_scikit_learn(model, classes):
    X, y = data(120, classes=classes)
    weight = np.arange(120) % 3 + 0.5
    model = clone(model).set_params(C=0.05, intercept_scaling=2, tol=1e-10, max_iter=100_000)
    if isinstance(model, LinearSVC):
        model.set_params(class_weight={0: 3, 1: 0.5})
        weight = None if model.multi_class == "crammer_singer" else weight
    theirs = getattr(sklearn.svm, type(model).__name__)()
    theirs.set_params(**{name: model.get_params()[name] for name in theirs.get_params()} | {"random_state": 0})
    if weight is None:
        model.set_params(class_weight=None)
        theirs.set_params(class_weight=None)
    with warnings.catch_warnings(action="ignore"):
        theirs.fit(X, y, weight)
    with warnings.catch_warnings(action="ignore", category=TrivialModelWarning):
        model.fit(X, y, weight)
    assert_allclose(model.coef_, theirs.coef_, atol=1e-4)
    assert_allclose(model.intercept_, theirs.intercept_, atol=1e-4)
    assert_array_equal(model.coef_ == 0, theirs.coef_ == 0)


@pytest.mark.parametrize(("rows", "features", "density"), [(30_000, 60, 1.0), (3_000, 10_000, 0.03)])
@pytest.mark.parametrize("model", MODELS[:5], ids=repr)
def test_threads_change_no_bit(model, rows, features, density):
    rng = np.random.default_rng(0)
    X = (
        rng.normal(size=(rows, features))
        if density == 1
        else sp.random_array((rows, features), density=density, rng=rng)
    )
    y = (X @ rng.normal(size=(features, 3))).argmax(axis=1)
    with warnings.catch_warnings(action="ignore"):
        fits = [clone(model).set_params(n_jobs=n_jobs, max_iter=5).fit(X, y) for n_jobs in (1, 2, 7)]
    for other in fits[1:]:
        assert_array_equal(other.coef_, fits[0].coef_)
        assert other.certificate_ == fits[0].certificate_


def with_long_indices(X):
    X = sp.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


@pytest.mark.parametrize("layout", [np.asarray, with_long_indices])
def test_float32_and_long_indices_are_used_as_they_come(layout):
    X, y = data(20_000, 300, 2, density=0.9)
    X = X.astype(np.float32)
    given, model = layout(X), LinearSVC(C=0.01, tol=1e-12, n_jobs=1)
    model.fit(given, y)
    tracemalloc.start()
    model.fit(given, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes * 0.8
    assert_allclose(model.coef_, clone(model).fit(X.astype(float), y).coef_, atol=1e-7)


@every_model
def test_max_iter_is_honest(model):
    X, y = data(600)
    X = X * [1, 10, 100, 1, 1]
    needed = clone(model).fit(X, y).n_iter_
    assert clone(model).set_params(max_iter=needed).fit(X, y).n_iter_ == needed
    with pytest.warns(ConvergenceWarning, match="iterations"):
        short = clone(model).set_params(max_iter=needed - 1).fit(X, y)
    assert short.n_iter_ == needed - 1


@every_model
def test_max_time_returns_a_certified_model(model):
    X, y = data()
    best = clone(model).fit(X, y).certificate_[0].primal
    with pytest.warns(ConvergenceWarning, match="max_time"):
        certificate = clone(model).set_params(max_time=1e-9).fit(X, y).certificate_[0]
    assert certificate.status == "max_time"
    assert certificate.dual <= best <= certificate.primal


def test_warm_start_saves_steps_and_survives_new_data():
    X, y = data(3000, noise=0.1)
    model = LinearSVC(warm_start=True, intercept_scaling=5).fit(X, y)
    cold = model.n_iter_
    assert model.sparsify().set_params(C=1.1).fit(X, y).n_iter_ < cold
    assert_allclose(model.fit(X[:, :3], y % 2).coef_, clone(model).fit(X[:, :3], y % 2).coef_)


def test_predictions_follow_assigned_coefficients():
    X, y = data(classes=2)
    for model, output in [(LinearSVC(), "decision_function"), (LinearSVR(), "predict")]:
        model.fit(X, y)
        model.coef_, model.intercept_ = np.ones_like(model.coef_), 2.0
        assert_allclose(getattr(model, output)(X), X.sum(axis=1) + 2)


def test_float32_predictions_have_float64_accuracy():
    X, y = data(20_000, 30)
    model, X = LinearSVC().fit(X[:500], y[:500]), X.astype(np.float32)
    assert_allclose(model.decision_function(X), X.astype(float) @ model.coef_.T + model.intercept_, atol=1e-12)


def test_labels_keep_their_type():
    X, y = data(classes=2)
    model = LinearSVC(class_weight={-1.0: 2}).fit(X, (2 * y - 1).astype(np.float32))
    assert model.predict(X).dtype == np.float32
    assert_array_equal(model.coef_, LinearSVC(class_weight={0: 2}).fit(X, y).coef_)


def test_dual_changes_no_answer():
    X, y = data()
    assert_array_equal(LinearSVC(dual=True).fit(X, y).coef_, LinearSVC(dual=False).fit(X, y).coef_)
    with pytest.raises(ValueError, match="Unsupported set of arguments"):
        LinearSVR(dual=False).fit(X, y)


def test_a_tiny_c_still_learns():
    X, y = data(classes=2)
    assert_allclose(LinearSVC(C=1e-12).fit(X, y).coef_[0], 2e-12 * (2 * y - 1) @ X, rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"intercept_scaling": 30}])
def test_l1_min_c_is_where_weights_appear(options):
    X, y = data()
    least = l1_min_c(sp.csr_array(X), y, **options)
    assert least == pytest.approx(sklearn.svm.l1_min_c(X, y, **options))
    assert l1_min_c(X, y, loss="log", **options) == pytest.approx(4 * least)
    with pytest.warns(TrivialModelWarning, match="l1_min_c"):
        model = LinearSVC("l1", C=least, **options).fit(X, y)
    assert not np.any(model.intercept_)
    with warnings.catch_warnings(action="ignore", category=TrivialModelWarning):
        model.set_params(C=1.001 * least).fit(X, y)
    assert np.count_nonzero(model.coef_) + np.count_nonzero(model.intercept_) == 1


def test_one_prediction_for_all_rows_is_reported():
    X = np.random.default_rng(0).normal(size=(1000, 2))
    y = np.arange(1000) == 501
    with pytest.warns(TrivialModelWarning, match="class False"):
        LinearSVC().fit(X, y)
    X[501] = 50
    with warnings.catch_warnings(action="error"):
        LinearSVC().fit(X, y)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("bad", "message"), [(np.nan, "NaN"), (np.inf, "infinity"), (1e200, "too large")])
def test_bad_values_are_refused_and_the_earlier_model_stays(bad, message, layout):
    X, y = data()
    model = LinearSVC().fit(X, y)
    before, wider = model.decision_function(X), np.hstack([X, X])
    wider[77, 3] = bad
    with pytest.raises(ValueError, match=message):
        model.fit(layout(wider), y, sample_weight=np.arange(200) != 77)
    assert_array_equal(model.decision_function(X), before)


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, sp.csr_array, np.float32])
@pytest.mark.parametrize(("bad", "message"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_prediction_refuses_bad_values_even_under_a_weight_of_zero(classes, bad, message, layout):
    X, y = data(classes=classes)
    model = LinearSVC().fit(X, y)
    model.coef_[:, 3], X[77, 3] = 0.0, bad
    for form in (model.densify, model.sparsify):
        with pytest.raises(ValueError, match=message):
            form().predict(layout(X))


def test_verbose_ends_with_a_summary(capsys):
    LinearSVC(verbose=1).fit(*data())
    out, err = capsys.readouterr()
    assert "objective" in err.splitlines()[-1]
    assert not out


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX timer")
def test_an_interrupt_leaves_no_work_running():
    X, y = data(20_000, 100, classes=20)
    model = LinearSVC(loss="hinge", tol=1e-300, max_iter=10**6)
    LinearSVC(loss="hinge").fit(X[:2000], y[:2000] % 2)
    handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, y)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)
    before = time.process_time()
    time.sleep(0.2)
    assert time.process_time() - before < 0.15
    assert not hasattr(model, "classes_")
