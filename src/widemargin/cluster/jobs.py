"""Independent jobs over data that is sent to the cluster once."""

from __future__ import annotations

import threading
import uuid
import warnings
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any

from widemargin.cluster.parts import release, sending_freely
from widemargin.machine.threads import threads

ONE_AT_A_TIME = threading.Lock()  # a job has all its worker's threads, and its process's warnings
SENT: dict[tuple[int, str], Any] = {}


@dataclass(frozen=True)
class Parcel:
    """Hides a value from Dask, which would search its lists and dicts for tasks."""

    value: Any

    def opened(self) -> Any:
        return self.value


def send(client: Any, value: Any) -> Any:
    """A future of the value. It is a task and not scattered, so that no loss of workers can lose it."""
    with sending_freely():
        return client.submit(Parcel.opened, Parcel(value), key=f"widemargin-data-{uuid.uuid4().hex}")


def send_once(client: Any, value: Any) -> Any:
    """The same future for as long as the value lives."""
    if (key := (id(value), client.id)) not in SENT:
        SENT[key] = send(client, value)
        weakref.finalize(value, SENT.pop, key, None)
    return SENT[key]


def run_jobs(client: Any, function: Callable[..., Any], jobs: Sequence[Sequence[Any]]) -> Iterator[Any]:
    """Yield each `function(*job, checkpoint)` as it finishes, and give its warnings here.

    The function should call `checkpoint()` now and then, which ends it if the results are no longer wanted.
    """
    from distributed import Event, as_completed

    abandoned = Event(client=client)
    futures = [client.submit(run_job, function, abandoned.name, *job, pure=False) for job in jobs]
    try:
        for future in as_completed(futures):
            result, caught = future.result()
            for warning in caught:
                warnings.warn(warning, stacklevel=2)
            yield result
    except BaseException:
        abandoned.set()
        release(argument for job in jobs for argument in job)
        raise
    finally:
        release(futures)


def run_job(function: Callable[..., Any], event: str, *job: Any) -> tuple[Any, list[Any]]:
    from distributed import Event, get_worker

    def checkpoint() -> None:
        if abandoned.is_set():
            raise CancelledError

    abandoned = Event(event)
    with ONE_AT_A_TIME, threads(get_worker().state.nthreads), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        checkpoint()
        return function(*job, checkpoint), [each.message for each in caught]
