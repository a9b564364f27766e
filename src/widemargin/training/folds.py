"""Many fits to subsets of one data set: folds, permutations, and paths over C and γ.

The fits share kernel values, which know nothing of the targets. Multipliers pass along C within a fold, and never
between folds: `tol` leaves room for a start that saw the held-out rows to give their labels away.
"""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from widemargin.kernels.base import Spans, running_total
from widemargin.kernels.custom import take_rows
from widemargin.kernels.fused import FusedKernel
from widemargin.kernels.measures import ResidentKernel
from widemargin.kernels.stored import CachedKernel, MatrixKernel
from widemargin.machine.arrays import Array
from widemargin.machine.properties import cached_property
from widemargin.machine.threads import parallel_map, thread_count
from widemargin.solvers.control import NO_LIMIT, Control
from widemargin.solvers.dual.blocks import COSTLY
from widemargin.solvers.dual.loop import WHOLE
from widemargin.training import calibration, voting
from widemargin.training.fitting import Fitter
from widemargin.training.formulations import Formulation, NuTube, SoftMargin, Tube
from widemargin.training.model import Model
from widemargin.training.paths import fit_paths
from widemargin.training.sharing import SharedKernels
from widemargin.training.sources import KernelChoice, Source, workspace_under
from widemargin.training.tasks import Fits, Tasks
from widemargin.training.train import Data, Settings, assemble, coefficient_rows

Item = TypeVar("Item")

ENTRIES_AT_A_TIME = 2**22  # summed over the jobs
WAITING_PER_THREAD = 4  # batches
SMALL_PRODUCT = 2e5  # processor cycles: less than it costs to arrange a quicker way
SMALL_FOLD = 2**18  # kernel values, summed over the pairs: a start from the C below saves less than a call costs


@dataclass(frozen=True, eq=False)
class Fold:
    """The targets and weights of some training rows. `data.X` holds the numbers of those rows in the data set."""

    data: Data

    @property
    def rows(self) -> Array:
        rows: Array = self.data.X
        return rows

    def tasks(self) -> Tasks:
        """Over the rows of the whole data set."""
        tasks = self.data.tasks()
        return tasks._replace(rows=self.rows[tasks.rows])

    @cached_property
    def classes(self) -> int:
        """How many there are, or 1 if the targets are not classes."""
        return 1 if self.data.codes is None else int(self.data.codes.max()) + 1

    @property
    def entries(self) -> int:
        return len(self.rows) * max(1, self.classes - 1)


class Job(NamedTuple):
    """One fit. With a `calibration_seed` it fits probabilities too."""

    fold: Fold
    form: Formulation
    settings: Settings
    tol: float
    max_iter: int = NO_LIMIT
    calibration_seed: int | None = None


@dataclass(frozen=True)
class FoldFit:
    """A finished job. `seconds` is its share of the time that it took together with others."""

    X: Any
    kernel: KernelChoice
    fitter: Fitter
    job: Job
    tasks: Tasks
    fits: Fits
    seconds: float

    @property
    def fold(self) -> Fold:
        return self.job.fold

    @cached_property
    def sigmoids(self) -> Array | None:
        data, seed = self.fold.data, self.job.calibration_seed
        if seed is None or data.codes is None:
            return None
        inner = np.empty(self.fold.rows.max() + 1, np.int64)
        inner[self.fold.rows] = calibration.stratified_folds(data.codes, seed)
        decisions = calibration.held_out_decisions(self.fitter, self.job.form, self.tasks, inner, self.fits)
        return calibration.fit_sigmoids(data.tasks(by_class=False), decisions)

    @property
    def support_fraction(self) -> float:
        """The share of the training rows that are support vectors. A row without weight is not counted."""
        is_support = np.zeros(self.fold.rows.max() + 1, bool)
        is_support[self.tasks.rows[self.fits.coef != 0]] = True
        return float(is_support[self.fold.rows[self.fold.data.weights > 0]].mean())

    @cached_property
    def model(self) -> Model:
        """The model that a fit to the fold's rows alone would give."""
        data, tasks = self.fold.data, self.fold.data.tasks()
        rows = None if self.kernel == "precomputed" else take_rows(self.X, self.fold.rows)
        certificates = self.fits.certificates(self.fitter.source.is_definite(self.tasks.rows[: tasks.offsets[1]]))
        model = assemble(self.kernel, data._replace(X=rows), tasks, self.fits)
        return replace(model, certificates=certificates, sigmoids=self.sigmoids)

    def decisions(self, rows: Array) -> Array:
        """(rows, pairs), for any rows of the data set, and right to well within `tol`."""
        (kernel, rough), coef, bias = self.fitter.source.kernels, self.fits.coef, self.fits.bias
        # A product for each pair would take a row's values once for each other class.
        by_class = len(bias) > 1 and len(rows) * np.count_nonzero(coef) * (rough or kernel).cycles > SMALL_PRODUCT
        # The values' roundings add as their squares do, but a whole class's sum is rounded by its size.
        size = np.maximum(np.sqrt(self.tasks.total(coef * coef)), by_class * self.tasks.total(np.abs(coef)) / 4)
        if rough and rough.error.max() * size.max() < self.job.tol:
            kernel = rough
        kernel = kernel.kernel if isinstance(kernel, CachedKernel) else kernel
        if by_class and isinstance(kernel, ResidentKernel) and kernel.store.segment.any():
            return self.by_class(kernel, rows) + bias
        if by_class and not isinstance(kernel, MatrixKernel) and self.fitter.source.device == "cpu":
            return self.model.decisions(take_rows(self.X, rows))
        segments = kernel.store.segment[rows] if isinstance(kernel, MatrixKernel) else rows
        order, used = np.argsort(segments, kind="stable"), coef != 0
        targets = Spans.between(np.tile(rows[order], len(bias)), np.arange(len(bias) + 1) * len(rows))
        sums, values = np.repeat(bias, len(rows)), np.empty((len(rows), len(bias)))
        kernel.add_products(targets, Spans.selected(used, self.tasks.rows, self.tasks.offsets), coef[used], sums)
        if not np.isfinite(sums).all():
            raise ValueError("The kernel overflows on these rows.")
        values[order] = sums.reshape(len(bias), -1).T
        return values

    def by_class(self, kernel: ResidentKernel, rows: Array) -> Array:
        """The decisions less the bias, where the kernel is stored by this fold's own classes."""
        classes, size = self.fold.classes, len(kernel.scale)
        places = coefficient_rows(self.fold.data, self.tasks) * size + self.tasks.rows
        weights = np.bincount(places, self.fits.coef, (classes - 1) * size).reshape(-1, size)
        return voting.by_pair(kernel.class_sums(rows, weights, classes))


Results: TypeAlias = Iterator[tuple[int, FoldFit | Exception]]


def fit_jobs(X: Any, jobs: Sequence[Job]) -> Results:
    """Yield each job's number with its fit, or with the error that stopped it and the jobs solved beside it.

    X is what `train` takes, for the whole data set. Use a fit and let go of it before taking the next: the memory
    of its kernel is needed again.
    """
    waiting: list[Results] = []
    for results, light in unsolved_batches(X, jobs):
        if light:
            waiting.append(results)
        else:
            yield from results
        if len(waiting) == WAITING_PER_THREAD * thread_count():
            yield from chain(*parallel_map(list, waiting))
            waiting.clear()
    yield from chain(*parallel_map(list, waiting))


def unsolved_batches(X: Any, jobs: Sequence[Job]) -> Iterator[tuple[Results, bool]]:
    """A batch is solved as its results are read. Unless it `is_light`, that must come before the next is taken."""
    shared = SharedKernels(X, [fold.data for fold in dict.fromkeys(job.fold for job in jobs)])
    kernels = [shared.resolve(job.settings, job.fold.data) for job in jobs]
    stores, workspace = [(job.settings.cache_size, job.settings.device) for job in jobs], workspace_under(None)
    for family in grouped(range(len(jobs)), lambda n: (getattr(kernels[n], "measure", 0), stores[n])):
        users = grouped(family, kernels.__getitem__)
        members = [kernels[numbers[0]] for numbers in users]
        for kernel, numbers in zip(members, users, strict=True):
            began = time.perf_counter()
            try:
                source = shared.source(kernel, members, len(family), jobs[family[0]].settings)
            except refusals(kernel) as error:
                yield iter([(n, error) for n in numbers]), False
                continue
            setup, by_fold = (time.perf_counter() - began) / len(numbers), grouped(numbers, lambda n: jobs[n].fold)
            tasks = len(by_fold) * math.comb(max(jobs[numbers[0]].fold.classes, 2), 2)
            if light := len(members) > tasks and is_light(source, shared.largest_task):
                source = replace(source, workspace=workspace)
            for batch in batches(by_fold, jobs):
                yield fit_batch(X, kernel, source, {n: jobs[n] for n in batch}, setup), light
            del source  # before the next is made


def is_light(source: Source, rows: int) -> bool:
    """Whether a kernel stores nothing, and its fits are mostly serial steps. Threads then do best to take one each."""
    kernel = source.kernels.rough
    return isinstance(kernel, FusedKernel) and kernel.cycles < COSTLY and rows <= WHOLE and source.ceiling is None


def refusals(kernel: KernelChoice) -> type[Exception]:
    """What a fit raises if its problem is at fault. A user's function may raise anything."""
    return Exception if callable(kernel) else ValueError


def grouped(items: Iterable[Item], key: Callable[[Item], object]) -> list[list[Item]]:
    """The items that have equal keys, in order of first appearance."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def batches(by_fold: list[list[int]], jobs: Sequence[Job]) -> list[list[int]]:
    """The jobs of as many folds at a time as keeps the solver's memory bounded."""
    sizes = [jobs[numbers[0]].fold.entries * (len(numbers) + 8) for numbers in by_fold]  # the solver's own count as 8
    places = running_total(np.array(sizes)) // ENTRIES_AT_A_TIME
    return [[n for f in folds for n in by_fold[f]] for folds in grouped(range(len(by_fold)), places.item)]


def fit_batch(X: Any, kernel: KernelChoice, source: Source, jobs: dict[int, Job], setup: float) -> Results:
    """Folds that are to be fitted under the same forms are joined, and go down their paths together."""
    tasks_of = {fold: fold.tasks() for fold in dict.fromkeys(job.fold for job in jobs.values())}
    posed = {n: pose(job.form, tasks_of[job.fold]) for n, job in jobs.items()}
    paths = grouped(jobs, lambda n: (id(posed[n][1]), jobs[n].settings.shrinking, jobs[n].tol, jobs[n].max_iter))
    for bundle in grouped(paths, lambda path: tuple((posed[n][0], *jobs[n][2:5]) for n in path)):
        began, first = time.perf_counter(), jobs[bundle[0][0]]
        fitter = Fitter(source, Control(first.tol, first.max_iter), first.settings.shrinking)
        tasks = [posed[path[0]][1] for path in bundle]
        try:
            solved = fit_paths(fitter, [posed[n][0] for n in bundle[0]], Tasks.joined(tasks))
        except refusals(kernel) as error:
            yield from ((n, error) for path in bundle for n in path)
            continue
        seconds = setup + (time.perf_counter() - began) / (len(bundle) * len(solved))
        parts: list[Sequence[Fits | ValueError]] = [
            [fits] * len(tasks) if isinstance(fits, Exception) else divided(fits, tasks) for fits in solved
        ]
        # Fold by fold, so that its support vectors' values stay in the processor's cache.
        for n, part in zip(chain(*bundle), chain(*zip(*parts, strict=True)), strict=True):
            try:
                if isinstance(part, Exception):
                    raise part
                jobs[n].form.check(part)
            except ValueError as error:
                yield n, error
            else:
                yield n, FoldFit(X, kernel, fitter, jobs[n], tasks_of[jobs[n].fold], part, seconds)


def pose(form: Formulation, tasks: Tasks) -> tuple[Formulation, Tasks]:
    """Small tasks have their C put into the weights, so that one call of the solver takes every C."""
    if isinstance(form, SoftMargin | Tube | NuTube) and np.isfinite(form.C) and tasks.sizes @ tasks.sizes < SMALL_FOLD:
        return replace(form, C=1.0), tasks._replace(weight=form.C * tasks.weight)
    return form, tasks


def divided(fits: Fits, batches: list[Tasks]) -> list[Fits]:
    """Undo `Fits.joined`."""
    entries = running_total(np.array([len(batch.rows) for batch in batches]))
    tasks = running_total(np.array([len(batch.offsets) - 1 for batch in batches]))
    return [
        Fits(*(x[entries[b] : entries[b + 1]] for x in fits[:2]), *(x[tasks[b] : tasks[b + 1]] for x in fits[2:]))
        for b in range(len(batches))
    ]
