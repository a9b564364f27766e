"""One real cluster for all these tests: two worker processes, on loopback."""

import os
import signal
import time

import pytest

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="session")
def cluster():
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as client:
        client.wait_for_workers(2, timeout=60)
        yield client


@pytest.fixture
def chunked():
    """Makes a Dask array with uneven chunks, two of which are empty."""
    import dask.array as da

    def chunked(X):
        rows = X.shape[0]
        heights = (0, rows // 10, 3, 0, rows // 2, rows - rows // 10 - 3 - rows // 2)
        return da.from_array(X, chunks=(heights, *X.shape[1:]), asarray=False)

    return chunked


@pytest.fixture
def exchanges(monkeypatch):
    """Records each exchange with the workers as (task name, results). `exchanges.before` may act ahead of each."""
    from widemargin.cluster.parts import Parts

    class Log(list):
        before = None

        def named(self, name):
            return [results for each, results in self if each == name]

    log, gather = Log(), Parts.gather

    def recorded(parts, function, *arguments):
        if log.before:
            log.before(function.__name__)
        log.append((function.__name__, results := gather(parts, function, *arguments)))
        return results

    monkeypatch.setattr(Parts, "gather", recorded)
    return log


@pytest.fixture
def kill_a_worker(client):
    """Ends the process of the worker that holds the most. Its nanny starts another."""
    pids = client.run(os.getpid)

    def kill():
        held = client.has_what()
        os.kill(pids[max(pids, key=lambda address: len(held[address]))], signal.SIGKILL)
        kill.done = True

    kill.done = False
    return kill


@pytest.fixture
def becomes_idle(cluster):
    """Whether soon no task waits, runs or is held. The scheduler may keep the bare record of a released one."""

    def busy():
        return [key for key, task in list(cluster.scheduler.tasks.items()) if task.state != "released"]

    def becomes_idle():
        deadline = time.monotonic() + 10
        while busy() and time.monotonic() < deadline:
            time.sleep(0.02)
        return not busy()

    return becomes_idle
