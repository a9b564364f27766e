import pytest

from widemargin import cuda


@pytest.fixture(scope="session")
def gpu():
    """Skips the test, with the reason, where there is no GPU to run it on."""
    try:
        cuda.require("rbf")
    except (ImportError, cuda.NoGpuError) as error:
        pytest.skip(f"no GPU: {error}")


@pytest.fixture(scope="session", params=["cpu", "cuda"])
def device(request):
    """The estimator parameters that say where to compute."""
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    return {"device": request.param}
