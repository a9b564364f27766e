"""Fits on the GPU: optimal by an independent float64 check, at sizes that take many blocks and shrinking."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from click.testing import CliRunner
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import pairwise_kernels

from widemargin import SVC, SVR, GridSearchCV, NuSVC, NuSVR, OneClassSVM, load
from widemargin.cli.main import main

pytestmark = pytest.mark.usefixtures("gpu")


def classes(rows, features=10, count=2):
    return make_classification(rows, features, n_informative=6, n_classes=count, flip_y=0.03, random_state=0)


def curve(rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 4))
    return X, np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 3 + 0.2 * rng.normal(size=rows)


def violation(model, X, y):
    """LIBSVM's stopping measure for a two-class SVC, from scikit-learn's kernels."""
    parameters = {"gamma": model.gamma, "coef0": model.coef0, "degree": model.degree, "filter_params": True}
    pieces = np.array_split(X, len(X) // 4000 + 1)
    f = [pairwise_kernels(x, model.support_vectors_, model.kernel, **parameters) @ model.dual_coef_[0] for x in pieces]
    sign, beta = 2.0 * y - 1, np.zeros(len(y))
    beta[model.support_] = model.dual_coef_[0]
    assert abs(beta.sum()) <= 1e-10 * np.abs(beta).sum()
    assert ((sign * beta >= 0) & (sign * beta <= model.C)).all()
    residual = sign - np.concatenate(f)
    return residual[beta < np.maximum(sign * model.C, 0)].max() - residual[beta > np.minimum(sign * model.C, 0)].min()


@pytest.mark.parametrize(
    ("rows", "features", "parameters"),
    [
        (60, 10, {}),
        (700, 10, {"kernel": "sigmoid", "gamma": 0.01}),
        (3000, 10, {"tol": 1e-9}),
        (3000, 10, {"C": 1000}),
        (3000, 10, {"kernel": "linear", "C": 100}),
        (3000, 10, {"kernel": "poly", "coef0": 1}),
        (3000, 10, {"kernel": "laplacian"}),
        (3000, 10, {"cache_size": 0.1}),
        (3000, 10, {"shrinking": False}),
        (6000, 300, {"gamma": 0.002}),
        (70_000, 10, {}),
    ],
)
def test_tol_holds_in_float64(rows, features, parameters):
    X, y = classes(rows, features)
    model = SVC(**{"gamma": 0.05} | parameters, device="cuda").fit(X, y)
    assert (found := violation(model, X, y)) <= model.tol
    assert model.certificate_[0].violation == pytest.approx(max(found, 0), abs=1e-8)


@pytest.mark.parametrize("rows", [100, 2500])
@pytest.mark.parametrize(
    "estimator",
    [SVC(C=5), SVC(C=np.inf, gamma=1), NuSVC(nu=0.3), OneClassSVM(nu=0.2), SVR(C=3), NuSVR(nu=0.4)],
    ids=repr,
)
def test_every_formulation_reaches_the_cpus_optimum(estimator, rows):
    X, y = curve(rows) if isinstance(estimator, SVR | NuSVR) else classes(rows, count=4)
    weights = np.random.default_rng(0).integers(0, 3, rows)
    cpu, gpu = (clone(estimator).set_params(tol=1e-7, device=each).fit(X, y, weights) for each in ("cpu", "cuda"))
    np.testing.assert_allclose(gpu._model.decisions(X), cpu._model.decisions(X), atol=1e-4)
    for ours, theirs in zip(gpu.certificate_, cpu.certificate_, strict=True):
        assert ours.dual == pytest.approx(theirs.dual, rel=1e-5)


def test_the_result_depends_on_neither_the_run_nor_the_storage(monkeypatch):
    X, y = classes(6000, 80, 3)
    first, again = (SVC(device="cuda").fit(X, y) for _ in range(2))
    monkeypatch.setattr("widemargin.cuda.kernel.WORTH_STORING", 1000)
    for other in (again, SVC(device="cuda").fit(X, y)):
        np.testing.assert_array_equal(other.dual_coef_, first.dual_coef_)


def test_kernel_values_stay_within_cache_size(monkeypatch):
    from widemargin.cuda.kernel import CudaKernel

    fill, sizes = CudaKernel.fill, []
    monkeypatch.setattr(CudaKernel, "fill", lambda *given: sizes.append(given[3].values.nbytes) or fill(*given))
    SVC(cache_size=2, device="cuda").fit(*classes(4000, 80, 8))
    assert 0 < max(sizes) <= 2 * 2**20


@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sp.csr_array])
@pytest.mark.parametrize("kernel", ["rbf", "poly", "chi2"])
def test_a_model_predicts_alike_on_either_device(kernel, container):
    X, y = classes(2000, 60, 5)
    X = container(np.maximum(X - 1, 0))
    gpu = SVC(kernel=kernel, decision_function_shape="ovo", device="cuda").fit(X, y)
    labels, decisions = gpu.predict(X), gpu.decision_function(X)
    cpu = pickle.loads(pickle.dumps(gpu)).set_params(device="cpu")
    np.testing.assert_array_equal(labels, cpu.predict(X))
    np.testing.assert_allclose(decisions, cpu.decision_function(X), atol=1e-9)
    np.testing.assert_array_equal(gpu.decision_function(X[5:6]), decisions[5:6])
    assert b"cupy" not in pickle.dumps(gpu)


def test_cupy_arrays_give_the_model_that_numpys_do():
    import cupy
    from cupyx.scipy.sparse import csr_matrix

    X, y = classes(500)
    weights = np.linspace(0.5, 2, 500)
    expected = SVC(device="cuda").fit(X, y, weights)
    for rows in (cupy.asarray(X), csr_matrix(sp.csr_matrix(X))):
        model = SVC(device="cuda").fit(rows, cupy.asarray(y), cupy.asarray(weights))
        np.testing.assert_array_equal(model.decision_function(rows), expected.decision_function(X))
        assert model.score(rows, cupy.asarray(y), cupy.asarray(weights)) == expected.score(X, y, weights)


def test_probabilities_agree_with_the_cpus():
    X, y = classes(1500, count=3)
    cpu, gpu = (SVC(probability=True, random_state=0, device=each).fit(X, y) for each in ("cpu", "cuda"))
    np.testing.assert_allclose(gpu.predict_proba(X), cpu.predict_proba(X), atol=0.02)


def test_a_warm_start_at_the_optimum_takes_no_steps_and_max_iter_stops_short():
    X, y = classes(3000)
    assert SVC(warm_start=True, device="cuda").fit(X, y).set_params(tol=2e-3).fit(X, y).n_iter_[0] == 0
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert SVC(max_iter=50, device="cuda").fit(X, y).n_iter_[0] == 50


def test_the_search_runs_on_the_gpu_and_scores_as_on_the_cpu(monkeypatch):
    from widemargin.kernels.fused import FusedKernel

    X, y = classes(1500, 60, 3)
    grid = {"C": [0.5, 5, 50], "gamma": [0.003, 0.03]}
    cpu = GridSearchCV(SVC(tol=1e-7), grid).fit(X, y)
    monkeypatch.delattr(FusedKernel, "sweep")
    gpu = GridSearchCV(SVC(tol=1e-7, device="cuda"), grid).fit(X, y)
    np.testing.assert_allclose(gpu.cv_results_["mean_test_score"], cpu.cv_results_["mean_test_score"], atol=1e-3)
    assert gpu.best_params_ == cpu.best_params_


def test_rows_too_wide_to_hold_dense_are_refused():
    X = sp.eye_array(1000, 10**9, format="csr")
    with pytest.raises(MemoryError, match="device='cpu'"):
        SVC(device="cuda").fit(X, np.arange(1000) % 2)


def test_the_search_takes_cupy_arrays():
    import cupy

    X, y = classes(300)
    ours, theirs = (GridSearchCV(SVC(device="cuda"), {"C": [0.1, 10]}) for _ in range(2))
    assert ours.fit(cupy.asarray(X), cupy.asarray(y)).best_score_ == theirs.fit(X, y).best_score_


def test_the_commands_train_tune_and_predict_on_the_gpu(tmp_path):
    X, y = classes(400)
    table, model = str(tmp_path / "table.csv"), str(tmp_path / "model.wm")
    np.savetxt(table, np.column_stack([X, y]), "%g", ",", header="a,b,c,d,e,f,g,h,i,j,label", comments="")
    for command in (["train"], ["tune", "-C", "1,10", "--gamma", "0.1"]):
        result = CliRunner().invoke(main, [*command, table, "-t", "label", "-o", model, "--device", "cuda"])
        assert result.exit_code == 0, result.output
        assert load(model).estimator.device == "cuda"
    on_cpu, on_gpu = (CliRunner().invoke(main, ["predict", model, table, *more]) for more in ([], ["--device", "cuda"]))
    assert on_gpu.exit_code == 0
    assert on_gpu.stdout == on_cpu.stdout
