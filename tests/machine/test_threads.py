import threading
import time

import pytest
from joblib import Parallel, delayed

from widemargin.machine import memory
from widemargin.machine.threads import core_count, parallel_map, parallel_ranges, thread_count, threads


def test_the_count_follows_n_jobs_and_the_environment(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert thread_count() == core_count()
    with threads(-2):
        assert thread_count() == max(1, core_count() - 1)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert thread_count() == 1
    with threads(3), threads(None):
        assert thread_count() == 3


def test_joblib_workers_share_the_cores_and_the_memory(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    shares = Parallel(n_jobs=2)(delayed(lambda: (thread_count(), memory.budget(None)))() for _ in range(2))
    assert sum(count for count, _ in shares) <= max(2, core_count())
    assert sum(budget for _, budget in shares) < 0.6 * memory.spare_bytes()


@pytest.mark.parametrize("total", [1, 7, 1000])
def test_ranges_cover_everything_once(total):
    with threads(3):
        pieces = parallel_ranges(range, total, 1e6)
    assert [number for piece in pieces for number in piece] == list(range(total))


def test_a_failure_ends_the_other_pieces():
    both_started, running = threading.Barrier(2, timeout=60), []

    def piece(number):
        both_started.wait()
        if number:
            raise KeyError(number)
        running.append(number)
        try:
            parallel_map(time.sleep, [0.01] * 10**5)
        finally:
            running.pop()

    with threads(2), pytest.raises(KeyError):
        parallel_map(piece, range(2))
    assert not running
