"""The kernel estimators behave as scikit-learn expects."""

import numpy as np
import pytest
import sklearn
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import RFE
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from widemargin import SVC, SVR, NuSVC, NuSVR, OneClassSVM

pytestmark = pytest.mark.filterwarnings("ignore::widemargin.TrivialModelWarning", "ignore:No margin is left")

ESTIMATORS = [SVC, NuSVC, SVR, NuSVR, OneClassSVM]


def expected_failures(estimator):
    reason = "its class weights of 10⁷ to 1 make any nu over 2e-7 infeasible; scikit-learn's NuSVC fails it too"
    return {"check_class_weight_classifiers": reason} if isinstance(estimator, NuSVC) else {}


@parametrize_with_checks(
    [
        SVC(tol=1e-8),
        NuSVC(nu=0.3, tol=1e-8),
        SVR(tol=1e-8),
        NuSVR(tol=1e-8),
        OneClassSVM(tol=1e-8),
        SVC(kernel="precomputed"),
    ],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_takes_all_of_scikit_learns_parameters(estimator):
    theirs = getattr(sklearn.svm, estimator.__name__)().get_params()
    different = {name for name, value in theirs.items() if estimator().get_params()[name] != value}
    assert different <= {"cache_size", "probability"}
    assert estimator(**theirs).fit(*blobs(30)).fit_status_ == 0


WRAPPERS = {
    "pipeline": lambda svc: make_pipeline(StandardScaler(), svc),
    "search": lambda svc: GridSearchCV(svc, {"C": [0.01, 10]}, n_jobs=-1),
    "calibration": CalibratedClassifierCV,
    "elimination": lambda svc: RFE(svc.set_params(kernel="linear"), n_features_to_select=2),
    "one against rest": OneVsRestClassifier,
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_inside_meta_estimators(wrapper):
    X, y = blobs(150, 3)
    ours, theirs = (WRAPPERS[wrapper](svc(tol=1e-7)).fit(X, y) for svc in (SVC, sklearn.svm.SVC))
    assert_array_equal(ours.predict(X), theirs.predict(X))


def test_metadata_routing_delivers_weights():
    X, y = blobs(90)
    weights, split = np.linspace(0.1, 5, 90), (np.arange(60), np.arange(60, 90))
    with sklearn.config_context(enable_metadata_routing=True):
        model = SVC().set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
        result = cross_validate(model, X, y, cv=[split], params={"sample_weight": weights}, return_estimator=True)
    assert_allclose(result["estimator"][0].dual_coef_, SVC().fit(X[:60], y[:60], weights[:60]).dual_coef_)


def test_break_ties_follows_the_scores():
    X, y = blobs(200, 5, spread=2)
    rows = 3 * blobs(3000, seed=1)[0]
    plain, settled = (SVC(break_ties=choice).fit(X, y) for choice in (False, True))
    assert_array_equal(settled.predict(rows), settled.decision_function(rows).argmax(axis=1))
    assert_array_equal(plain.predict(rows), np.round(plain.decision_function(rows)).argmax(axis=1))
    assert (plain.predict(rows) != settled.predict(rows)).any()
