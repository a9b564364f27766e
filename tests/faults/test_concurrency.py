"""Many threads, forked children and long lives."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from reference import blobs, output
from sklearn.base import clone

from widemargin import SVC, SVR, GridSearchCV, LinearSVC, NuSVC, OneClassSVM

X, y = blobs(1200, 3, 20, spread=3)
JOBS = [
    (SVC(n_jobs=2), X),
    (SVC(probability=True, random_state=0), X),
    (SVC(kernel="linear", C=0.1), X),
    (NuSVC(), sp.csr_array(X * (X > 5))),
    (SVR(n_jobs=3), X),
    (OneClassSVM(), X),
    (LinearSVC(n_jobs=2), X),
    (GridSearchCV(SVC(), {"shrinking": [True, False]}, cv=2), X),
]


def fit_and_predict(job):
    estimator, rows = job
    return output(clone(estimator).fit(rows, y), rows)


def test_fits_from_many_threads_change_no_bit():
    alone = list(map(fit_and_predict, JOBS))
    with ThreadPoolExecutor(8) as pool:
        for together, expected in zip(pool.map(fit_and_predict, JOBS * 3), alone * 3, strict=True):
            assert_array_equal(together, expected)


@pytest.mark.parametrize(("estimator", "rows"), JOBS[:7])
def test_a_new_model_predicts_from_many_threads(estimator, rows):
    pieces = [rows[start : start + size] for start in range(4) for size in (1, 30, 1000)]
    shared, own = (clone(estimator).fit(rows, y) for _ in range(2))
    with ThreadPoolExecutor(8) as pool:
        for method in ("predict", "decision_function")[: 1 + hasattr(own, "decision_function")]:
            for piece, together in zip(pieces, pool.map(getattr(shared, method), pieces), strict=True):
                assert_array_equal(together, getattr(own, method)(piece))


def test_searches_that_overlap_leave_warnings_working():
    first_began, second_began, first_ended = Event(), Event(), Event()

    def search(began, awaited):
        def score(*_):
            began.set()
            return float(awaited.wait(60))

        GridSearchCV(SVC(), {"C": [1]}, scoring=score, cv=2).fit(X[:60], y[:60])

    with warnings.catch_warnings(record=True, action="always") as caught, ThreadPoolExecutor(2) as pool:
        filters, first = list(warnings.filters), pool.submit(search, first_began, second_began)
        first_began.wait(60)
        second = pool.submit(search, second_began, first_ended)
        first.result()
        first_ended.set()
        second.result()
        warnings.warn("heard", stacklevel=1)
        assert "heard" in [str(each.message) for each in caught]
        assert warnings.filters == filters


FORKS = """
import gc, multiprocessing, threading, warnings
import joblib, numpy as np
from widemargin import SVC, LinearSVC

warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
random = np.random.default_rng(0)
X = random.normal(size=(1500, 20))
y = np.digitize(X[:, 0] + X[:, 1] * X[:, 2], [-1, 1])

def answer():
    models = [SVC(n_jobs=2).fit(X, y), LinearSVC(n_jobs=2).fit(X, y)]
    return [(model.predict(X).tobytes(), model.decision_function(X).tobytes()) for model in models]

def keep_fitting():
    while not enough.is_set():
        answer()

def in_a_child():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(gc.isenabled).get(60)
        return pool.apply_async(answer).get(300)

enough = threading.Event()
(other := threading.Thread(target=keep_fitting, daemon=True)).start()  # so the first forks come while it loads its code
answers = [in_a_child() for _ in range(10)]
enough.set()
other.join()
answers += joblib.Parallel(2, multiprocessing.get_context("fork"))([joblib.delayed(answer)()] * 2)
print(answers.count(answer()))
"""


def test_children_forked_during_a_fit_can_fit(run):
    assert run(FORKS) == ["12"]


LONG_LIFE = """
import gc, warnings
import numpy as np, psutil
from widemargin import SVC, SVR, LinearSVC

warnings.simplefilter("ignore")
random, process = np.random.default_rng(0), psutil.Process()
X, y = random.normal(size=(400, 10)), random.integers(2, size=400)

def held_after(rounds):
    for _ in range(rounds):
        for model in (SVC(n_jobs=2), SVC(kernel="linear", C=0.01), SVR(n_jobs=2), LinearSVC(n_jobs=2)):
            model.set_params(C=model.C * random.uniform(0.9, 1)).fit(X, y).predict(X)
    gc.collect()
    return np.array([process.memory_info().rss, len(gc.get_objects()), process.num_threads(), process.num_fds()])

before = held_after(25)
print(*held_after(250) - before)
"""


def test_a_thousand_fits_leak_nothing(run):
    memory, objects, threads, files = map(int, run(LONG_LIFE))
    assert memory < 4 * 2**20
    assert objects < 250
    assert threads <= 2  # the pool starts another if it is handed work before the last one has gone to sleep
    assert files == 0
