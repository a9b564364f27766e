"""One pool of threads for the process, over compiled code that has released the GIL.

Work must be cut so that its result does not depend on which thread does a piece or on how many threads there are.
Pieces should last well under a second, because Ctrl-C is noticed between them.
"""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, TypeVar

from widemargin.machine.limits import memory_limit

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_THREADS = 1024
ROOM_FOR_A_THREAD = 2**29  # bytes: it may solve a block of its own, and it reserves a stack and a heap
WORTH_A_THREAD = 5e5  # processor cycles: less than this is done before another thread has woken
SHORTEST_PIECE, LONGEST_PIECE = 3e5, 1e8


class Context(threading.local):
    """What the calling thread may use, and whether the work that it shares in was abandoned."""

    n_jobs: int | None = None
    abandoned: threading.Event | None = None


context = Context()


@functools.cache
def core_count() -> int:
    """The cores that CPU affinity and container limits leave to this process."""
    from joblib import cpu_count  # slow to import, and small fits never ask

    return int(cpu_count())


def allowed_threads() -> int:
    """All cores, or fewer if `OMP_NUM_THREADS` says so, as it does in joblib's workers."""
    setting = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(int(setting), core_count()) if setting.isdigit() and int(setting) else core_count()


def affordable_threads() -> int:
    """Fewer than are allowed, where a limit on memory leaves too little for each core."""
    allowed = allowed_threads()
    return max(1, min(allowed, allowed * memory_limit() // (core_count() * ROOM_FOR_A_THREAD)))


def thread_count() -> int:
    """How many threads `parallel_map` would use here."""
    if context.abandoned is not None:
        return 1
    n_jobs = context.n_jobs or -1
    return min(n_jobs, MOST_THREADS) if n_jobs > 0 else max(1, affordable_threads() + 1 + n_jobs)


@contextmanager
def threads(n_jobs: int | None) -> Iterator[None]:
    """Set the calling thread's `n_jobs`: -1 is all allowed cores, -2 all but one, and None changes nothing."""
    outer = context.n_jobs
    context.n_jobs = n_jobs or outer
    try:
        yield
    finally:
        context.n_jobs = outer


@functools.cache
def pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MOST_THREADS, thread_name_prefix="widemargin")


def stop_if_abandoned() -> None:
    """End a piece of work whose caller was interrupted, or whose sibling failed."""
    if context.abandoned is not None and context.abandoned.is_set():
        raise CancelledError


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Apply `function` to each item, on the calling thread and its helpers. A nested call stays on its thread."""
    pieces = list(items)
    results: list[Any] = [None] * len(pieces)
    unclaimed = iter(range(len(pieces)))

    def work() -> None:
        for index in unclaimed:
            stop_if_abandoned()
            results[index] = function(pieces[index])

    helpers = min(len(pieces), thread_count()) - 1 if len(pieces) > 1 else 0
    if helpers:
        share(work, helpers)
    else:
        work()
    return results


def parallel_ranges(
    function: Callable[[int, int], Result], total: int, cycles_each: float, grain: int = 1
) -> list[Result]:
    """Call `function(start, stop)` on pieces of `range(total)`. Where the cuts fall must not affect the outcome.

    Pieces shorter than `grain` are less efficient, and are made only to give each thread one.
    """
    cycles = total * cycles_each
    if cycles < 2 * WORTH_A_THREAD:
        return [function(0, total)]
    count = thread_count()
    rounds = 1 if count == 1 else min(4, max(1, total // (grain * count)))
    pieces = max(min(rounds * count, int(cycles / SHORTEST_PIECE)), int(cycles / LONGEST_PIECE))
    cuts = sorted({total * piece // pieces for piece in range(pieces + 1)})
    return parallel_map(lambda piece: function(*piece), pairwise(cuts))


def share(work: Callable[[], None], helpers: int) -> None:
    """Run `work` here and on some helpers. Nothing is left running, whatever is raised."""
    abandoned = threading.Event()

    def take_part() -> None:
        context.abandoned = abandoned
        try:
            work()
        except CancelledError:
            pass
        except BaseException:
            abandoned.set()
            raise
        finally:
            context.abandoned = None

    futures: list[Future[None]] = []
    try:
        futures.extend(pool().submit(take_part) for _ in range(helpers))
        take_part()
        for future in futures:
            if not future.cancel():
                future.result()
    except BaseException:
        abandoned.set()
        wait([future for future in futures if not future.cancel()])
        raise


def forget_threads() -> None:
    """A forked child has none of its parent's threads, and may be given other cores."""
    pool.cache_clear()
    core_count.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=forget_threads)
