"""A cross-validation on a Dask cluster, which is asked for with Dask input or with joblib's "dask" backend."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import product
from typing import Any, TypeVar, cast

import joblib
from sklearn import config_context, get_config

from widemargin.estimators.collections import is_dask
from widemargin.selection.fits import fingerprint
from widemargin.selection.pipelines import final_svm
from widemargin.selection.study import Split, Study
from widemargin.selection.units import Outcomes, Unit, run_unit, run_units
from widemargin.training.folds import grouped

Function = TypeVar("Function", bound=Callable[..., Any])

KERNEL_PARAMETERS = ("kernel", "gamma", "coef0", "degree")
UNITS_PER_WORKER = 2  # so that one which finishes early finds more to do


def active_client() -> Any:
    """The client of joblib's backend, if that is Dask."""
    return getattr(joblib.parallel.get_active_backend()[0], "client", None) if "distributed" in sys.modules else None


def spreads_on_dask(function: Function) -> Function:
    """Makes a Dask collection for X run the function on its cluster. Each worker needs all of X, so it is computed."""
    place = list(inspect.signature(function).parameters).index("X")

    @functools.wraps(function)
    def dispatch(*arguments: Any, **options: Any) -> Any:
        if not is_dask(arguments[place] if place < len(arguments) else options.get("X")):
            return function(*arguments, **options)
        import dask

        from widemargin.cluster.parts import current_client

        current_client()
        given = [*arguments, *options.values()]
        computed = iter(dask.compute(*filter(is_dask, given)))
        given = [next(computed) if is_dask(each) else each for each in given]
        with joblib.parallel_config(backend="dask"):
            return function(*given[: len(arguments)], **dict(zip(options, given[len(arguments) :], strict=True)))

    return cast("Function", dispatch)


def run_anywhere(
    study: Study, units: Sequence[Unit], n_jobs: int | None, advance: Callable[[], Any], pre_dispatch: Any = "2*n_jobs"
) -> Outcomes:
    """`run_units`, on the cluster if one is in use."""
    if (client := active_client()) is None:
        return run_units(study, units, n_jobs, advance, pre_dispatch)
    from widemargin.cluster.jobs import Parcel, run_jobs, send, send_once
    from widemargin.cluster.parts import worker_threads

    pieces = -(-UNITS_PER_WORKER * len(worker_threads(client)) // max(len(units), 1))
    data, splits = send_once(client, study), send(client, {s: each for u in units for s, each in u.splits.items()})
    jobs = [
        (data, splits, Parcel((piece.candidates, list(piece.splits), get_config())))
        for unit in units
        for piece in cut(unit, pieces)
    ]
    outcomes: Outcomes = {}
    for done in run_jobs(client, run_piece, jobs):
        outcomes |= done
        for _ in done:
            advance()
    return outcomes


def cut(unit: Unit, pieces: int) -> Iterator[Unit]:
    """Into about so many: by kernel, whose values serve every C and fold, and if those are too few then by fold."""

    def kernel_of(c: int) -> Hashable:
        return tuple(fingerprint(getattr(final_svm(unit.candidates[c]), name, None)) for name in KERNEL_PARAMETERS)

    kernels = grouped(unit.candidates, kernel_of)
    across = min(pieces, len(kernels))
    down = min(-(-pieces // across), len(unit.splits))
    for first, top in product(range(across), range(down)):
        candidates = {c: unit.candidates[c] for group in kernels[first::across] for c in group}
        yield Unit(candidates, dict(list(unit.splits.items())[top::down]))


def run_piece(study: Study, splits: dict[int, Split], parcel: Any, checkpoint: Callable[[], None]) -> Outcomes:
    candidates, numbers, config = parcel.value
    with config_context(**config):
        return run_unit(study, Unit(candidates, {s: splits[s] for s in numbers}), checkpoint)
