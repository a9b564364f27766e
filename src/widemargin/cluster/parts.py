"""A matrix in consecutive parts on the workers, and tasks over them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import cycle, pairwise
from typing import Any

import numpy as np

from widemargin.cluster.chunks import Chunk, computed_together, stacked
from widemargin.kernels.base import running_total
from widemargin.machine.arrays import Array, Matrix
from widemargin.machine.interrupts import uninterrupted
from widemargin.machine.threads import threads

NO_CLIENT = (
    "X is a Dask collection, but no Dask client is running. Start one with dask.distributed.Client(), "
    "or pass X.compute() to fit in this process."
)


def current_client() -> Any:
    from distributed import get_client

    try:
        return get_client()
    except ValueError:
        raise ValueError(NO_CLIENT) from None


def worker_threads(client: Any) -> dict[str, int]:
    """Each worker's address and threads, once there is at least one."""
    while not (found := client.nthreads()):
        client.wait_for_workers(1)
    return dict(sorted(found.items()))


def sending_freely() -> Any:
    """Dask warns of a large message as a sign of data that should have been loaded on the workers. Ours are meant."""
    import dask

    return dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"})


def release(values: Iterable[Any]) -> None:
    """Let go of those that are futures, which ends their tasks. `Client.cancel` fails on a chain with gaps."""
    from distributed import Future

    for value in list(values):
        if isinstance(value, Future):
            value.release()


def take(part: Matrix, rows: Array) -> Matrix:
    return part[rows]


def on_threads(n_jobs: int, function: Callable[..., Any], *arguments: Any) -> Any:
    from distributed import get_worker

    with threads(min(n_jobs, get_worker().state.nthreads)):
        return function(*arguments)


class Parts:
    """Part `p` is `futures[p]`, and has the rows from `offsets[p]`. `close` frees all that was made from them."""

    def __init__(self, client: Any) -> None:
        self.client, self.n_jobs = client, 1
        self.futures: list[Any] = []
        self.kept: dict[int, list[Any]] = {}

    def load(self, X: Any, columns: list[Any], check: Callable[[Any], Matrix]) -> list[Any]:
        """Compute X, whose chunks `check` turns into arrays or CSR matrices, and return `columns` computed with it.

        `regroup` must come next.
        """
        from dask import is_dask_collection

        lazy = {place: column for place, column in enumerate(columns) if is_dask_collection(column)}
        self.futures, gathered = map(self.keep, computed_together(self.client, X, list(lazy.values()), check))
        found = dict(zip(lazy, self.client.gather(gathered), strict=True))
        gathered.clear()
        self.measure()
        return [found.get(place, column) for place, column in enumerate(columns)]

    def measure(self) -> None:
        heights, widths, sizes, sparse, self.checksums = zip(*self.gather(Chunk.outline, self.futures), strict=True)
        if len(set(widths)) > 1:
            raise ValueError(f"The chunks of X have different numbers of features: {sorted(set(widths))}.")
        self.offsets = running_total(np.array(heights))
        self.shape, self.size, self.is_sparse = (int(self.offsets[-1]), int(widths[0])), sum(sizes), any(sparse)
        if not self.shape[0]:
            raise ValueError("X has no rows.")

    def regroup(self, count: int | None = None) -> None:
        """Join the chunks into equal parts: so many, or one for each worker in proportion to its threads."""
        workers, chunks, edges = worker_threads(self.client), self.futures, self.offsets
        shares = running_total(np.array([*workers.values()]) if count is None else np.ones(count, np.int64))
        self.offsets = np.unique(self.shape[0] * shares // shares[-1])
        self.n_jobs = max(workers.values()) if count is None else -(-sum(workers.values()) // count)
        self.futures = self.keep([])
        for (start, stop), worker in zip(pairwise(self.offsets.tolist()), cycle(workers)):
            pieces = [
                self.client.submit(Chunk.between, chunk, max(start - first, 0), stop - first, checksum, pure=False)
                for chunk, checksum, (first, last) in zip(chunks, self.checksums, pairwise(edges.tolist()), strict=True)
                if max(start, first) < min(stop, last)
            ]
            place = {"workers": worker, "allow_other_workers": True}
            self.futures.append(self.client.submit(stacked, self.is_sparse, *pieces, pure=False, **place))
        chunks.clear()

    def keep(self, futures: list[Any]) -> list[Any]:
        """Hold whatever is in this list until the end."""
        self.kept[id(futures)] = futures
        return futures

    def close(self) -> None:
        """Not left to the garbage collector, because the traceback of a Ctrl-C keeps everything alive."""
        release(future for futures in self.kept.values() for future in futures)
        self.kept.clear()

    def map(self, function: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
        count, name = len(arguments[0]), f"widemargin-{function.__name__}"
        futures: list[Any] = self.client.map(
            on_threads, [self.n_jobs] * count, [function] * count, *arguments, key=name, pure=False
        )
        return futures

    def gather(self, function: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
        """Call `function` on the workers, with an item of each sequence at a time, and wait for the results."""
        from distributed import wait

        with uninterrupted():  # Ctrl-C would strand the tasks of futures that are half made or half released
            futures = self.keep(self.map(function, *arguments))
        wait(futures)  # if Ctrl-C came during `gather`, Dask would log a traceback for each future
        results: list[Any] = self.client.gather(futures)
        with uninterrupted():
            release(self.kept.pop(id(futures)))
            futures.clear()
        return results

    def each(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """`function(part, *arguments)` for each part."""
        return self.gather(function, self.futures, *map(self.for_each, arguments))

    def for_each(self, value: Any) -> list[Any]:
        return [value] * len(self.futures)

    def split(self, values: Array) -> list[Array]:
        """Each part's share of a value for each row."""
        return np.split(values, self.offsets[1:-1])

    def fetch(self, rows: Array) -> Matrix:
        """A copy of some rows, in rising order."""
        wanted = np.split(rows, rows.searchsorted(self.offsets[1:-1]))
        used = [p for p, own in enumerate(wanted) if len(own)] or [0]
        pieces = self.gather(take, [self.futures[p] for p in used], [wanted[p] - self.offsets[p] for p in used])
        return stacked(self.is_sparse, *pieces)

    def rows(self, rows: Array) -> Matrix:
        """A copy of some rows, in any order."""
        distinct, places = np.unique(rows, return_inverse=True)
        return self.fetch(distinct)[places]
