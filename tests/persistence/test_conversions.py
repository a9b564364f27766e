import pickle
import shutil
import subprocess

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import svm
from sklearn.datasets import dump_svmlight_file
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import widemargin
from widemargin import SVC, SVR, LinearSVC, LinearSVR, NuSVC, OneClassSVM
from widemargin.persistence.model_files import ESTIMATORS

X = np.random.default_rng(0).random((80, 4)).round(4)
TARGETS = {classes: np.array([7, 2, 9, 4])[(classes * X[:, 0]).astype(int)] for classes in (2, 4)}


def answers(model, rows):
    return getattr(model, "decision_function", model.predict)(rows)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("classes", TARGETS)
@pytest.mark.parametrize("name", ESTIMATORS)
def test_scikit_learns_twin_decides_the_same(name, classes, container):
    model = ESTIMATORS[name]().fit(rows := container(X), TARGETS[classes])
    twin = model.to_sklearn()
    assert type(twin) is getattr(svm, name)
    assert b"widemargin" not in pickle.dumps(twin)
    assert answers(twin, rows) == pytest.approx(answers(model, rows), abs=1e-9)
    twin._validate_params()


@pytest.mark.parametrize("kernel", ["linear", "poly", "sigmoid", "laplacian", "chi2", "precomputed", np.inner])
def test_every_kernel_has_a_twin(kernel):
    rows = X @ X.T if kernel == "precomputed" else X
    model = SVC(C=30, kernel=kernel, coef0=0.5, decision_function_shape="ovo").fit(rows, TARGETS[4])
    assert model.to_sklearn().decision_function(rows) == pytest.approx(model.decision_function(rows), abs=1e-9)


@pytest.mark.parametrize("classes", TARGETS)
def test_the_twin_gives_the_probabilities_to_its_own_precision(classes):
    model = SVC(probability=True, random_state=0).fit(X, TARGETS[classes])
    assert model.to_sklearn().predict_proba(X) == pytest.approx(model.predict_proba(X), abs=0.01)


@pytest.mark.filterwarnings("ignore:Attribute `prob._` was deprecated")
@pytest.mark.parametrize("classes", TARGETS)
@pytest.mark.parametrize("name", ESTIMATORS)
def test_onnx_predicts_the_same(name, classes):
    skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)  # it lags behind scikit-learn's releases
    runtime = pytest.importorskip("onnxruntime")
    rows = X.astype(np.float32)
    # skl2onnx fails on any pipeline that ends in a LinearSVC, scikit-learn's own too.
    model = LinearSVC() if name == "LinearSVC" else make_pipeline(StandardScaler(), ESTIMATORS[name]())
    model.fit(rows, TARGETS[classes])
    exported = skl2onnx.to_onnx(widemargin.to_sklearn(model), rows).SerializeToString()
    predicted, *scores = runtime.InferenceSession(exported, providers=["CPUExecutionProvider"]).run(None, {"X": rows})
    expected = answers(model, rows)
    if name == "OneClassSVM":  # its free support vectors lie on the boundary, where float32 may put them on either side
        assert scores[0].ravel() == pytest.approx(expected, abs=1e-3)
    else:
        assert predicted.ravel() == pytest.approx(model.predict(rows), abs=1e-3)


def original(program, *arguments):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    subprocess.run([program, *map(str, arguments)], check=True, capture_output=True)


@pytest.fixture(params=TARGETS)
def y(request, tmp_path, monkeypatch):
    """The targets of the file `data`, whose classes do not appear in sorted order."""
    monkeypatch.chdir(tmp_path)
    dump_svmlight_file(X, TARGETS[request.param], "data", zero_based=False)
    return TARGETS[request.param]


@pytest.mark.parametrize("options", ["-s 0 -c 50", "-s 1 -t 1 -r 1", "-s 2 -t 0 -n 0.33", "-s 3 -t 3", "-s 4"])
def test_libsvms_models_predict_here_as_they_do_there(y, options):
    original("svm-train", *options.split(), "data", "model")
    dump_svmlight_file(new := X[::-1] * 0.99, y, "new", zero_based=False)
    original("svm-predict", "new", "model", "out")
    model = widemargin.load_libsvm("model")
    widemargin.save(model, "model.wm")
    assert model.predict(new) == pytest.approx(np.loadtxt("out"))
    assert widemargin.load("model.wm").predict(sp.csr_array(new)) == pytest.approx(np.loadtxt("out"))


def test_libsvms_probabilities_follow_their_classes(y):
    original("svm-train", "-b", 1, "-c", 10, "data", "model")
    original("svm-predict", "-b", 1, "data", "model", "out")
    labels = np.loadtxt("out", str, max_rows=1)[1:].astype(int)
    expected = np.loadtxt("out", skiprows=1)[:, 1:][:, labels.argsort()]
    model = widemargin.load_libsvm("model", n_features=6)
    assert model.classes_.tolist() == sorted(labels)
    assert model.predict_proba(np.pad(X, [(0, 0), (0, 2)])) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("solver", [0, 1, 3, 4, 5, 11, 13])
def test_liblinears_models_predict_here_as_they_do_there(y, solver):
    original("liblinear-train", "-s", solver, "-B", 2, "data", "model")
    original("liblinear-predict", "data", "model", "out")
    assert widemargin.load_liblinear("model").predict(X) == pytest.approx(np.loadtxt("out"), abs=1e-4)


def test_liblinears_one_class_model_is_a_plane(tmp_path):
    (path := tmp_path / "model").write_text(
        "solver_type ONECLASS_SVM\nnr_class 2\nnr_feature 2\nbias -1\nrho 3\nw\n1\n2\n"
    )
    assert widemargin.load_liblinear(path).decision_function([[1, 0], [2, 2]]).tolist() == [-2, 3]


@pytest.mark.parametrize(
    "model",
    [
        SVC(C=9),
        NuSVC(kernel="poly"),
        SVR(),
        OneClassSVM(),
        LinearSVC(intercept_scaling=3),
        LinearSVR(fit_intercept=False),
    ],
    ids=repr,
)
def test_the_originals_predict_with_our_models(y, model):
    is_linear = not hasattr(model, "kernel")
    (widemargin.save_liblinear if is_linear else widemargin.save_libsvm)(model.fit(X, y), "model")
    copy = (widemargin.load_liblinear if is_linear else widemargin.load_libsvm)("model")
    assert answers(copy, X) == pytest.approx(answers(model, X))
    dump_svmlight_file(new := X * 0.99, y, "new", zero_based=False)
    original("liblinear-predict" if is_linear else "svm-predict", "new", "model", "out")
    assert np.loadtxt("out") == pytest.approx(model.predict(new), abs=1e-4)


def test_what_the_originals_cannot_hold_is_refused(tmp_path):
    with pytest.raises(ValueError, match="laplacian"):
        widemargin.save_libsvm(SVC(kernel="laplacian").fit(X, TARGETS[2]), tmp_path / "model")
    with pytest.raises(ValueError, match="integers"):
        widemargin.save_liblinear(LinearSVC().fit(X, TARGETS[2].astype(str)), tmp_path / "model")
    with pytest.raises(ValueError, match="LinearSVC"):
        widemargin.save_libsvm(LinearSVC().fit(X, TARGETS[2]), tmp_path / "model")
    assert not list(tmp_path.iterdir())
