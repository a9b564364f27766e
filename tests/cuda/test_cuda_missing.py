"""What a user is told when the GPU cannot be used. These tests need none."""

import pickle
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from widemargin import SVC, SVR, GridSearchCV

X, y = np.arange(20.0)[:, None], np.arange(20) // 10


@pytest.fixture
def no_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)


@pytest.mark.parametrize("estimator", [SVC(device="cuda"), SVR(device="cuda")], ids=repr)
def test_without_cupy_a_fit_says_what_to_install(estimator, no_cupy):
    with pytest.raises(ImportError, match=r"needs CuPy.*device='cpu'"):
        estimator.fit(X, y)


def test_without_cupy_a_search_says_so_too(no_cupy):
    with pytest.raises(ImportError, match="needs CuPy"):
        GridSearchCV(SVC(device="cuda"), {"C": [1, 2]}).fit(X, y)


def test_without_a_gpu_a_fit_gives_cudas_reason(monkeypatch):
    def count_devices():
        raise RuntimeError("cudaErrorNoDevice")

    runtime = SimpleNamespace(getDeviceCount=count_devices)
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=SimpleNamespace(runtime=runtime)))
    with pytest.raises(RuntimeError, match=r"needs an NVIDIA GPU.*cudaErrorNoDevice"):
        SVC(device="cuda").fit(X, y)


@pytest.mark.parametrize("kernel", ["precomputed", np.inner])
def test_only_built_in_kernels_are_taken(kernel):
    with pytest.raises(ValueError, match="only the built-in kernels"):
        SVC(kernel=kernel, device="cuda").fit(X @ X.T, y)


def test_a_gpu_model_loads_without_one_and_predicts_once_told_to_use_the_cpu(no_cupy):
    model = pickle.loads(pickle.dumps(SVC().fit(X, y).set_params(device="cuda")))
    with pytest.raises(ImportError, match=r"set_params\(device='cpu'\)"):
        model.predict(X)
    with pytest.raises(ValueError, match="'device' parameter"):
        model.set_params(device="gpu").predict(X)
    np.testing.assert_array_equal(model.set_params(device="cpu").predict(X), y)


def test_the_cpu_never_imports_cupy():
    script = "import sys; sys.modules['cupy'] = None; from widemargin import SVC; SVC().fit([[0], [1]], [0, 1])"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
