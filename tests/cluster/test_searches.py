"""A search on the cluster gives the results of one in this process."""

import joblib
import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from widemargin import SVC, GridSearchCV, LinearSVC, cross_val_score
from widemargin.cluster import jobs
from widemargin.selection import spreading
from widemargin.selection.units import Unit

pytestmark = pytest.mark.filterwarnings("ignore::widemargin.GridEdgeWarning")
X, y = load_iris(return_X_y=True)
GRID = {"C": [0.1, 1, 10], "gamma": [0.01, 0.1, 1]}


@pytest.fixture
def sent(monkeypatch):
    """The names of the types of what is sent to the cluster."""
    names, send = [], jobs.send
    monkeypatch.setattr(jobs, "send", lambda client, value: names.append(type(value).__name__) or send(client, value))
    return names


@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (SVC(), GRID),
        (SVC(), None),
        (LinearSVC(), {"C": [0.01, 1]}),
        (make_pipeline(StandardScaler(), SVC()), {"svc__C": [0.1, 10], "svc__gamma": [0.1, 1]}),
    ],
    ids=["grid", "automatic", "linear", "pipeline"],
)
def test_same_results_with_the_data_sent_once(client, chunked, sent, becomes_idle, estimator, grid):
    expected = GridSearchCV(estimator, grid).fit(X, y)
    assert not sent
    found = GridSearchCV(estimator, grid).fit(chunked(X), chunked(y))
    assert sent.count("Study") == 1
    assert found.best_params_ == expected.best_params_
    np.testing.assert_allclose(found.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"])
    assert np.array_equal(found.predict(X), expected.predict(X))
    assert becomes_idle()


def test_joblibs_backend_asks_for_the_cluster(client, sent):
    expected = cross_val_score(SVC(), X, y)
    with joblib.parallel_config(backend="dask"):
        assert np.array_equal(cross_val_score(SVC(), X, y), expected)
    assert sent.count("Study") == 1


def test_warnings_and_errors_come_home(client, chunked):
    with pytest.warns(ConvergenceWarning):
        GridSearchCV(SVC(max_iter=2), GRID, refit=False).fit(chunked(X), y)
    with pytest.raises(ValueError, match="'C' parameter"):
        GridSearchCV(SVC(), {"C": [1, -1]}, error_score="raise").fit(chunked(X), y)


def test_a_killed_worker_costs_only_time(client, chunked, kill_a_worker, monkeypatch):
    run_jobs = jobs.run_jobs

    def troubled(*arguments):
        for result in run_jobs(*arguments):
            if not kill_a_worker.done:
                kill_a_worker()
            yield result

    monkeypatch.setattr(jobs, "run_jobs", troubled)
    found, expected = (GridSearchCV(SVC(), GRID).fit(rows, y).cv_results_ for rows in (chunked(X), X))
    assert kill_a_worker.done
    np.testing.assert_allclose(found["mean_test_score"], expected["mean_test_score"])


def test_ctrl_c_ends_the_jobs_that_are_running(client, becomes_idle):
    def job(endless, checkpoint):
        while endless:
            checkpoint()

    results = jobs.run_jobs(client, job, [[False], [True]])
    next(results)
    with pytest.raises(KeyboardInterrupt):
        results.throw(KeyboardInterrupt)
    assert becomes_idle()
    assert client.gather([client.submit(len, address, workers=address) for address in client.nthreads()])


@pytest.mark.parametrize("pieces", [1, 2, 3, 7, 100])
def test_a_cut_covers_each_fit_once_and_never_parts_a_path_over_c(pieces):
    candidates = dict(enumerate(SVC(C=C, gamma=gamma) for C in GRID["C"] for gamma in GRID["gamma"]))
    units = list(spreading.cut(Unit(candidates, dict.fromkeys(range(5))), pieces))
    assert sorted((c, s) for u in units for c in u.candidates for s in u.splits) == list(np.ndindex(9, 5))
    assert len(units) >= min(pieces, 15)
    assert all(len(u.candidates) == 3 * len({each.gamma for each in u.candidates.values()}) for u in units)
