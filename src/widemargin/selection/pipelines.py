"""Takes apart a pipeline that ends in one of our SVMs. A bare SVM counts as one without earlier steps."""

from __future__ import annotations

import functools
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import ThreadpoolController

from widemargin.selection.fits import SVMS
from widemargin.selection.study import Part, Sample

WORTH_A_PROCESS = 0.2  # seconds
WORTH_BLAS_THREADS = 2**20  # entries of X
thread_pools = functools.cache(ThreadpoolController)  # finding them takes milliseconds


def final_svm(estimator: Any) -> Any:
    """The estimator, or a pipeline's last step, if it is one of the seven. A subclass may fit in a way of its own."""
    if type(estimator) is Pipeline and isinstance(estimator.steps, list | tuple) and estimator.steps:
        estimator = estimator.steps[-1][-1]
    return estimator if type(estimator) in SVMS else None


def prefix_of(estimator: Any) -> str:
    """What the names of the final SVM's parameters begin with."""
    return f"{estimator.steps[-1][0]}__" if type(estimator) is Pipeline else ""


def fit_earlier_steps(pipeline: Pipeline, train: Sample) -> tuple[Pipeline, Sample]:
    """A copy of the pipeline that lacks its SVM and is fitted, and the sample as it reaches the SVM."""
    prefix, front = prefix_of(pipeline), clone(pipeline)
    front.steps = [*front.steps[:-1], (front.steps[-1][0], "passthrough")]
    earlier = {name: value for name, value in train.params.items() if not name.startswith(prefix)}
    own = {name.removeprefix(prefix): value for name, value in train.params.items() if name not in earlier}
    return front, Sample(front.fit_transform(train.X(pipeline), train.y, **earlier), None, train.y, own)


class Prepared(NamedTuple):
    """A pipeline's fitted earlier steps, and a part as it reaches the SVM."""

    front: Pipeline
    part: Part
    seconds: float


def prepare(pipeline: Pipeline, part: Part) -> Prepared | None:
    """None if a step fails."""
    # BLAS's threads spin long after a small call, on the cores that the SVMs need. Their limit is the whole process's.
    is_small = np.prod(getattr(part.train.source, "shape", np.inf)) < WORTH_BLAS_THREADS
    is_limited = is_small and threading.current_thread() is threading.main_thread()
    with thread_pools().limit(limits=1, user_api="blas") if is_limited else nullcontext():
        began = time.perf_counter()
        try:
            front, train = fit_earlier_steps(pipeline, part.train)
            judged = [Sample(front.transform(sample.X(pipeline)), None, None, {}) for sample in part.judged]
        except Exception:
            return None
    return Prepared(front, Part(train, judged), time.perf_counter() - began)


def prepare_each(pipeline: Pipeline, parts: Sequence[Part], n_jobs: int | None) -> Iterator[Prepared | None]:
    """If the first part shows the steps to be slow, the rest go to joblib's workers, one for each at a time."""
    yield (first := prepare(pipeline, parts[0]))
    workers = effective_n_jobs(n_jobs) if first and first.seconds > WORTH_A_PROCESS else 1
    del first
    if workers == 1:
        yield from (prepare(pipeline, part) for part in parts[1:])
        return
    with Parallel(n_jobs) as parallel:
        for start in range(1, len(parts), workers):
            yield from parallel(delayed(prepare)(pipeline, part) for part in parts[start : start + workers])
