"""`margin_report` against quantities worked out from LIBSVM's fits and from the theory."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn import svm
from sklearn.datasets import load_iris, make_blobs, make_moons
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from widemargin import SVC, SVR, GridSearchCV, LinearSVC, NuSVC, NuSVR, OneClassSVM, margin_report

X, y = make_moons(120, noise=0.3, random_state=0)
weights = np.random.default_rng(0).uniform(0.3, 3, len(y))
target = np.sin(2 * X[:, 0]) + 0.2 * np.random.default_rng(1).normal(size=len(y))


def multipliers(reference):
    """α for each row, and ‖w‖, for the RBF kernel with γ = 1."""
    alpha, coef = np.zeros(len(y)), reference.dual_coef_[0]
    alpha[reference.support_] = np.abs(coef)
    return alpha, np.sqrt(coef @ rbf_kernel(reference.support_vectors_, gamma=1) @ coef)


def assert_roles(report, alpha, C):
    np.testing.assert_allclose(report.alpha, alpha, atol=1e-2)
    np.testing.assert_allclose(report.mu, C - alpha, atol=1e-2)
    expected = np.select([alpha == 0, np.isclose(alpha, C)], ["none", "bounded"], "free")
    np.testing.assert_array_equal(report.role, expected)
    assert report.counts == {role: (expected == role).sum() for role in ("none", "free", "bounded")}
    assert min(report.counts.values()) > 0


def test_two_weighted_classes():
    parameters = {"C": 2, "gamma": 1, "class_weight": {0: 3}, "tol": 1e-8}
    report = margin_report(SVC(**parameters).fit(X, y, weights), X, y, weights)
    reference = svm.SVC(**parameters).fit(X, y, weights)
    alpha, norm = multipliers(reference)
    margin = (2 * y - 1) * reference.decision_function(X)
    assert_roles(report, alpha, 2 * weights * np.where(y == 0, 3, 1))
    expected = [margin, margin / norm, np.maximum(1 - margin, 0)]
    np.testing.assert_allclose([report.margin, report.distance, report.slack], expected, atol=1e-4)
    assert report.width == pytest.approx(2 / norm, rel=1e-5)


def test_nu_svc_has_the_bound_of_its_equivalent_svc():
    report = margin_report(NuSVC(nu=0.4, gamma=1).fit(X, y, weights), X, y, weights)
    C = report.C[0] / weights[0]
    assert_roles(report, multipliers(svm.SVC(C=C, gamma=1, tol=1e-8).fit(X, y, weights))[0], C * weights)


@pytest.mark.parametrize("model", [SVR(C=2, epsilon=0.15, gamma=1), NuSVR(C=2, nu=0.4, gamma=1)], ids=repr)
def test_regression(model):
    report = margin_report(model.fit(X, target, weights), X, target, weights)
    reference = svm.SVR(C=2, epsilon=report.width / 2, gamma=1, tol=1e-8).fit(X, target, weights)
    assert_roles(report, multipliers(reference)[0], 2 * weights)
    miss = np.abs(target - reference.predict(X))
    np.testing.assert_allclose(report.slack, np.maximum(miss - reference.epsilon, 0), atol=1e-4)
    assert report.suspects(1).tolist() == [miss.argmax()]


def test_one_class():
    report = margin_report(OneClassSVM(nu=0.3, gamma=1).fit(X), X)
    reference = svm.OneClassSVM(nu=0.3, gamma=1, tol=1e-8).fit(X)
    alpha, norm = multipliers(reference)
    assert_roles(report, alpha, 1.0)
    np.testing.assert_allclose(report.distance, reference.decision_function(X) / norm, atol=1e-5)
    assert report.width == pytest.approx(reference.offset_[0] / norm, rel=1e-5)


def test_each_pair_of_many_classes_is_its_own_two_class_model():
    rows, labels = make_blobs(160, centers=4, cluster_std=2.5, random_state=0)
    model = SVC(gamma=0.1).fit(rows, labels)
    report, lowest, widths = margin_report(model, rows, labels), np.full(160, np.inf), []
    for first, second in [(0, 1), (2, 0), (0, 3), (1, 2), (1, 3), (3, 2)]:
        pair = report.pair(first, second)
        part = rows[pair.rows], labels[pair.rows]
        alone = margin_report(SVC(gamma=0.1).fit(*part), *part)
        for name in ("alpha", "margin", "distance", "width", "rival"):
            np.testing.assert_allclose(getattr(pair, name), getattr(alone, name), atol=1e-6)
        lowest[pair.rows] = np.minimum(lowest[pair.rows], alone.margin)
        widths.append(alone.width)
    np.testing.assert_allclose(report.margin, lowest, atol=1e-6)
    assert report.width == pytest.approx(min(widths))
    assert set(np.flatnonzero(report.role != "none")) == set(model.support_)
    with pytest.raises(ValueError, match="two of the classes"):
        report.pair(0, 9)


@pytest.mark.parametrize("model", [SVC(kernel="linear"), SVC(), SVC(C=np.inf, gamma=0.5)], ids=repr)
def test_flipped_labels_are_among_the_suspects(model):
    rows, labels = make_blobs(200, centers=[[0, 0, 0, 0], [4, 4, 0, 0]], random_state=0)
    labels[[3, 50, 120]] ^= 1
    assert {3, 50, 120} <= set(margin_report(model.fit(rows, labels), rows, labels).suspects())


def test_every_form_of_model_gives_the_same():
    scaled = StandardScaler().fit_transform(X)
    expected = margin_report(SVC(gamma=0.5).fit(scaled, y), scaled, y)
    pipeline = make_pipeline(StandardScaler(), SVC(gamma=0.5))
    for model, rows in [
        (pipeline, X),
        (GridSearchCV(pipeline, {"svc__C": [1]}), X),
        (SVC(gamma=0.5), sp.csr_matrix(scaled)),
        (SVC(kernel="precomputed"), rbf_kernel(scaled)),
        (SVC(kernel=rbf_kernel), scaled),
    ]:
        report = margin_report(pickle.loads(pickle.dumps(model.fit(rows, y))), rows, y)
        np.testing.assert_allclose([report.alpha, report.distance], [expected.alpha, expected.distance], atol=1e-6)


def test_rows_and_classes_without_weight():
    rows, labels = load_iris(return_X_y=True)
    kept = (labels > 0) & (np.arange(150) % 7 > 0)
    report = margin_report(SVC(C=np.inf, gamma=2).fit(rows, labels, kept), rows, labels, kept)
    assert (np.where(kept, np.inf, 0) == report.C).all() and (report.role[~kept] == "none").all()
    assert (np.isnan(report.margin) == (labels == 0)).all()


def test_an_indefinite_kernel_has_no_distances():
    report = margin_report(SVC(kernel="sigmoid").fit(X, y), X, y)
    assert np.isnan(report.distance).all() and np.isnan(report.width) and np.isfinite(report.margin).all()


def test_other_data_than_the_fit_had_is_refused():
    model, relabelled = SVC().fit(X, y, weights), y.copy()
    relabelled[np.setdiff1d(range(len(y)), model.support_)[0]] ^= 1
    for given in [(X[1:], y[1:], weights[1:]), (X[::-1], y, weights), (X, 1 - y, weights), (X, relabelled, weights)]:
        with pytest.raises(ValueError, match="that the model was fitted to"):
            margin_report(model, *given)
    with pytest.raises(ValueError, match="sample_weight"):
        margin_report(model, X, y)
    with pytest.raises(NotFittedError):
        margin_report(SVC(), X, y)
    with pytest.raises(TypeError, match="kernel='linear'"):
        margin_report(LinearSVC().fit(X, y), X, y)


def test_frames_keep_their_index_and_labels_stay_text():
    frame = pd.DataFrame(X, index=[f"id{row}" for row in range(len(y))], columns=["a", "b"])
    labels = pd.Series(np.array(["<script>", "\x1b[2J"])[y], frame.index)
    report = margin_report(SVC().fit(frame, labels), frame, labels)
    table = report.to_frame()
    assert table.columns.tolist() == ["label", "role", "alpha", "C", "mu", "margin", "distance", "slack"]
    assert table["label"].to_dict() == labels.to_dict()
    assert "<script>" not in report._repr_html_() and "&lt;script&gt;" in report._repr_html_()
    assert "\x1b" not in str(report) and str(report).splitlines()[-5].split()[0] == str(report.suspects()[0])


@pytest.mark.filterwarnings("ignore")
def test_a_fit_that_was_lost_in_rounding_is_not_blamed_on_the_data():
    model = OneClassSVM(kernel="poly", gamma=1e4, nu=1.0).fit(rows := np.random.default_rng(0).normal(size=(270, 100)))
    assert model.certificate_[0].status == "precision"
    assert set(margin_report(model, rows).role) == {"bounded"}
