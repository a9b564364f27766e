"""Limits on memory: the process's own, and those of a container or a batch job."""

import psutil
import pytest

from widemargin.machine import limits, memory, threads
from widemargin.machine.memory import MEGABYTE

LIMITED = """
import hashlib, resource, sys
import numpy as np
from widemargin import SVC, GridSearchCV

random = np.random.default_rng(0)
X = random.normal(size=(20_000, 100))  # its kernel matrix takes 3 GB
y = np.digitize(X[:, 0], [-0.4, 0.4])

def fitted():
    return SVC(n_jobs=2).fit(X, y).dual_coef_.tobytes()

resource.setrlimit(resource.RLIMIT_AS, (2**31, resource.RLIM_INFINITY))
limited = fitted()
model = SVC().fit(X[:99], y[:99])
try:
    model.fit(np.broadcast_to(X[:1], (5_000_000, 100)), np.resize(y, 5_000_000))
except MemoryError:
    print(model.shape_fit_[0])
resource.setrlimit(resource.RLIMIT_AS, (resource.RLIM_INFINITY,) * 2)
print(limited == fitted())
"""


def test_two_gigabytes_change_no_bit_and_what_cannot_fit_is_an_error(run):
    assert run(LIMITED, OPENBLAS_NUM_THREADS=1) == ["99", "True"]  # BLAS reserves addresses for each core


@pytest.fixture
def groups(tmp_path, monkeypatch):
    """Lays out control groups as Linux shows them."""
    monkeypatch.setattr(limits, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(limits, "GROUPS", tmp_path)

    def lay_out(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    limits.tightest_group.cache_clear()
    yield lay_out
    limits.tightest_group.cache_clear()


@pytest.mark.parametrize(
    "layout",
    [
        {"own": "0::/", "memory.max": "{limit}", "memory.stat": "anon {held}\nfile {limit}\nshmem 0"},
        {
            "own": "0::/batch/job:7/step",
            "batch/job:7/step/memory.max": "max",
            "batch/job:7/memory.max": "{limit}",
            "batch/job:7/memory.stat": "anon 0\nshmem {held}",
        },
        {
            "own": "5:cpu,cpuacct:/docker/f00\n4:memory:/docker/f00\n0::/",
            "memory/memory.limit_in_bytes": "{limit}",
            "memory/memory.stat": "rss 1\ntotal_cache {limit}\ntotal_rss {held}",
        },
    ],
    ids=["container", "batch job", "version 1"],
)
def test_a_group_leaves_its_limit_less_what_its_processes_hold(layout, groups):
    held = psutil.Process().memory_info().rss + 100 * MEGABYTE
    groups({name: text.format(limit=held + 40 * MEGABYTE, held=held) for name, text in layout.items()})
    assert memory.spare_bytes() == 40 * MEGABYTE
    assert 0 < memory.budget(None) <= 10 * MEGABYTE


def test_a_small_container_on_a_large_machine_gets_few_threads(groups, monkeypatch):
    monkeypatch.setattr(threads, "core_count", lambda: 64)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    groups({"own": "0::/", "memory.max": 2**31})
    assert threads.thread_count() == 4
    with threads.threads(9):
        assert threads.thread_count() == 9
    monkeypatch.setenv("OMP_NUM_THREADS", "32")  # one of two workers
    assert threads.thread_count() == 2


def test_groups_without_a_limit(groups):
    groups({"own": "4:memory:/\n0::/", "memory.max": "max", "memory/memory.limit_in_bytes": 9223372036854771712})
    assert memory.spare_bytes() > 100 * MEGABYTE
