import pytest


@pytest.fixture(scope="session")
def device():
    """The estimator parameters that say where to compute."""
    return {}
