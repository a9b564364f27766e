"""Many fits to subsets of one data set: folds, permutations, and paths over C and γ.

The fits share kernel values, which know nothing of the targets. Multipliers pass along C within a fold, and never
between folds: `tol` leaves room for a start that saw the held-out rows to give their labels away.
"""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from widemargin.kernels.base import Spans, running_total
from widemargin.kernels.custom import take_rows
from widemargin.kernels.measures import ResidentKernel
from widemargin.kernels.stored import MatrixKernel
from widemargin.machine.arrays import Array
from widemargin.solvers.control import NO_LIMIT, Control
from widemargin.training import calibration
from widemargin.training.fitting import Fitter
from widemargin.training.formulations import Formulation
from widemargin.training.model import Model
from widemargin.training.paths import fit_paths
from widemargin.training.sharing import SharedKernels
from widemargin.training.sources import KernelChoice, Source
from widemargin.training.tasks import Fits, Tasks, class_pairs
from widemargin.training.train import Data, Settings, assemble, coefficient_rows

Item = TypeVar("Item")

ENTRIES_AT_A_TIME = 2**22  # summed over the jobs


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
        on_gpu = self.fitter.source.device == "cuda"  # where the rows are already
        if not (on_gpu or isinstance(kernel, MatrixKernel)):
            return self.model.decisions(take_rows(self.X, rows))
        if (
            rough and rough.error.max() * np.sqrt(self.tasks.total(coef * coef).max()) < self.job.tol
        ):  # as roundings add
            kernel = rough
        if isinstance(kernel, ResidentKernel) and len(bias) > 1 and kernel.store.segment.any():
            return self.by_class(kernel, rows) + bias
        segments = kernel.store.segment[rows] if isinstance(kernel, MatrixKernel) else rows
        order, used = np.argsort(segments, kind="stable"), coef != 0
        targets = Spans.between(np.tile(rows[order], len(bias)), np.arange(len(bias) + 1) * len(rows))
        sums, values = np.repeat(bias, len(rows)), np.empty((len(rows), len(bias)))
        kernel.add_products(targets, Spans.selected(used, self.tasks.rows, self.tasks.offsets), coef[used], sums)
        values[order] = sums.reshape(len(bias), -1).T
        return values

    def by_class(self, kernel: ResidentKernel, rows: Array) -> Array:
        """The decisions less the bias, where the kernel is stored by this fold's own classes."""
        classes, size = self.fold.classes, len(kernel.scale)
        places = coefficient_rows(self.fold.data, self.tasks) * size + self.tasks.rows
        weights = np.bincount(places, self.fits.coef, (classes - 1) * size).reshape(-1, size)
        sums, (i, j) = kernel.class_sums(rows, weights, classes), class_pairs(classes)
        paired: Array = sums[:, i, j - 1] + sums[:, j, i]
        return paired


def fit_jobs(X: Any, jobs: Sequence[Job]) -> Iterator[tuple[int, FoldFit | Exception]]:
    """Yield each job's number with its fit, or with the error that stopped it and the jobs solved beside it.

    X is what `train` takes, for the whole data set. Use a fit and let go of it before taking the next: the memory
    of its kernel is needed again.
    """
    shared = SharedKernels(X, [fold.data for fold in dict.fromkeys(job.fold for job in jobs)])
    kernels = [shared.resolve(job.settings, job.fold.data) for job in jobs]
    stores = [(job.settings.cache_size, job.settings.device) for job in jobs]
    for family in grouped(range(len(jobs)), lambda n: (getattr(kernels[n], "measure", 0), stores[n])):
        users = grouped(family, kernels.__getitem__)
        members = [kernels[numbers[0]] for numbers in users]
        for kernel, numbers in zip(members, users, strict=True):
            began = time.perf_counter()
            try:
                source = shared.source(kernel, members, len(family), jobs[family[0]].settings)
            except refusals(kernel) as error:
                yield from ((n, error) for n in numbers)
                continue
            setup = (time.perf_counter() - began) / len(numbers)
            for batch in batches(grouped(numbers, lambda n: jobs[n].fold), jobs):
                yield from fit_batch(X, kernel, source, {n: jobs[n] for n in batch}, setup)
            del source  # before the next is made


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


def fit_batch(
    X: Any, kernel: KernelChoice, source: Source, jobs: dict[int, Job], setup: float
) -> Iterator[tuple[int, FoldFit | Exception]]:
    """Folds that are to be fitted under the same forms are joined, and go down their paths together."""
    paths = grouped(jobs, lambda n: (jobs[n].fold, jobs[n].settings.shrinking, jobs[n].tol, jobs[n].max_iter))
    for bundle in grouped(paths, lambda path: tuple(jobs[n][1:5] for n in path)):
        began, first = time.perf_counter(), jobs[bundle[0][0]]
        fitter = Fitter(source, Control(first.tol, first.max_iter), first.settings.shrinking)
        tasks = [jobs[path[0]].fold.tasks() for path in bundle]
        try:
            solved = fit_paths(fitter, [jobs[n].form for n in bundle[0]], Tasks.joined(tasks))
        except refusals(kernel) as error:
            yield from ((n, error) for path in bundle for n in path)
            continue
        seconds = setup + (time.perf_counter() - began) / (len(bundle) * len(solved))
        for numbers, fits in zip(zip(*bundle, strict=True), solved, strict=True):
            if isinstance(fits, Exception):
                yield from ((n, fits) for n in numbers)
                continue
            for n, own, part in zip(numbers, tasks, divided(fits, tasks), strict=True):
                try:
                    jobs[n].form.check(part)
                except ValueError as error:
                    yield n, error
                else:
                    yield n, FoldFit(X, kernel, fitter, jobs[n], own, part, seconds)


def divided(fits: Fits, batches: list[Tasks]) -> list[Fits]:
    """Undo `Fits.joined`."""
    entries = running_total(np.array([len(batch.rows) for batch in batches]))
    tasks = running_total(np.array([len(batch.offsets) - 1 for batch in batches]))
    return [
        Fits(*(x[entries[b] : entries[b + 1]] for x in fits[:2]), *(x[tasks[b] : tasks[b + 1]] for x in fits[2:]))
        for b in range(len(batches))
    ]
