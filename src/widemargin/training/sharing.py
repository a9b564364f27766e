"""Decides what the kernels of many fits to one data set share: distances across γ, and values across the rest."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from widemargin.kernels.custom import count_rows
from widemargin.kernels.functions import KernelFunction
from widemargin.kernels.measures import Measures
from widemargin.kernels.table import Table
from widemargin.machine import memory
from widemargin.machine.arrays import Array
from widemargin.machine.properties import cached_property
from widemargin.training.fitting import POLISHED_ROWS
from widemargin.training.sources import KernelChoice, Source, workspace_under
from widemargin.training.train import Data, Settings

LARGEST_STORE = 2**31  # bytes
STORING = 4.0  # cycles to write a value, in both precisions
READING = 1.0
USED = 0.5  # about how much of the Gram matrix one fit computes


class SharedKernels:
    """The kernels of X, for folds whose `X` holds row numbers."""

    def __init__(self, X: Any, folds: Sequence[Data]) -> None:
        self.X, self.size, self.folds = X, count_rows(X), folds
        self.resolved: dict[tuple[Settings, int], KernelChoice] = {}
        self.measures: Measures | None = None

    @cached_property
    def table(self) -> Table:
        return Table.of(self.X)

    def resolve(self, settings: Settings, fold: Data) -> KernelChoice:
        """The kernel, with `gamma="scale"` worked out from the fold's own rows."""
        if callable(settings.kernel) or settings.kernel == "precomputed":
            return settings.resolve(self.X, fold.weights)[0]
        key = (settings, id(fold) if settings.gamma == "scale" and settings.kernel != "linear" else 0)
        if key not in self.resolved:
            self.resolved[key] = settings.resolve(self.table, np.bincount(fold.X, fold.weights, self.size))[0]
        return self.resolved[key]

    @cached_property
    def classes(self) -> Array:
        """Each row's class if all the folds agree on it, so that a pair's values lie together; else all zeros."""
        classes = np.full(self.size, -1)
        for fold in self.folds:
            if fold.codes is None:
                return np.zeros(self.size, np.int64)
            rows, codes = fold.X[fold.codes >= 0], fold.codes[fold.codes >= 0]
            known, classes[rows] = classes[rows], codes
            if ((known >= 0) & (known != codes)).any():
                return np.zeros(self.size, np.int64)
        return np.where(classes < 0, classes.max() + 1, classes)

    @cached_property
    def largest_task(self) -> int:
        return max(
            len(fold.X) if fold.codes is None else int(np.sort(np.bincount(fold.codes + 1)[1:])[-2:].sum())
            for fold in self.folds
        )

    def source(self, kernel: KernelChoice, family: Sequence[Any], fits: int, settings: Settings) -> Source:
        """Ask for the kernels of a `family`, which have one measure and serve so many `fits`, in turn.

        Each takes over the memory of the one before.
        """
        cache_size, built_in = settings.cache_size, isinstance(kernel, KernelFunction)
        if not isinstance(kernel, KernelFunction) or settings.device == "cuda":
            rows = self.table if built_in else self.X
            return Source.of(kernel, rows, self.classes, self.largest_task, cache_size, settings.device)
        if kernel == family[0]:
            self.measures = None
            if self.worth_storing(family, fits, cache_size):
                self.measures = Measures(max(family, key=lambda each: each.gamma), self.table, self.classes)
        measures, is_last = self.measures, kernel == family[-1]
        if measures is None and self.worth_storing([kernel], fits // len(family), cache_size):
            measures, is_last = Measures(kernel, self.table, self.classes), True
        if measures is None:
            return Source.of(kernel, self.table, self.classes, self.largest_task, cache_size)
        kernels = measures.kernels(kernel, self.size > POLISHED_ROWS, is_last)
        ceiling = None if cache_size is None else memory.budget(cache_size)
        return Source(kernels, ceiling, workspace_under(ceiling))

    def worth_storing(self, family: Sequence[KernelFunction], fits: int, cache_size: float | None) -> bool:
        computing = 1 + self.table.row_length / 15
        if family[0].name == "linear":  # products go through w
            computing *= min(1, 64 / self.largest_task)
        if fits * USED * (computing - READING) < computing + STORING * (1 + len(family)):
            return False
        needed = Measures.bytes_needed(self.size, len(family))
        if cache_size is not None:
            return needed <= memory.budget(cache_size) // 2
        return needed <= memory.MEGABYTE or needed <= min(LARGEST_STORE, memory.spare_bytes() // 2)
