"""Decides what the kernels of many fits to one data set share: distances across γ, and values across the rest."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from widemargin.kernels.custom import count_rows
from widemargin.kernels.functions import KernelFunction
from widemargin.kernels.gamma import scale_gamma
from widemargin.kernels.table import Table
from widemargin.machine.arrays import Array
from widemargin.training.sources import KernelChoice, Source
from widemargin.training.train import Data, Settings


class SharedKernels:
    """The kernels of X, for folds whose `X` holds row numbers."""

    def __init__(self, X: Any, folds: Sequence[Data]) -> None:
        self.X, self.size = X, count_rows(X)
        self.folds = list({id(fold): fold for fold in folds}.values())
        self.resolved: dict[tuple[Settings, int], KernelChoice] = {}
        self.uses: list[tuple[KernelChoice, int]] = []

    @cached_property
    def table(self) -> Table:
        return Table.of(self.X)

    def resolve(self, settings: Settings, fold: Data) -> KernelChoice:
        """The kernel, with `gamma="scale"` worked out from the fold's own rows."""
        if callable(settings.kernel) or settings.kernel == "precomputed":
            return settings.resolve(self.X, fold.weights)[0]
        key = (settings, id(fold) if settings.gamma == "scale" and settings.kernel != "linear" else 0)
        if key not in self.resolved:
            gamma = 1 / self.table.width if settings.gamma == "auto" else settings.gamma
            if key[1]:
                gamma = scale_gamma(settings.kernel, self.table, np.bincount(fold.X, fold.weights, self.size))
            parameters = (
                () if settings.kernel == "linear" else (float(gamma), float(settings.coef0), int(settings.degree))
            )
            self.resolved[key] = KernelFunction(settings.kernel, *parameters)
        return self.resolved[key]

    def expect(self, uses: list[tuple[KernelChoice, int]]) -> None:
        self.uses = uses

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

    def source(self, kernel: KernelChoice, cache_size: float | None) -> Source:
        rows = self.table if isinstance(kernel, KernelFunction) else self.X
        return Source.of(kernel, rows, self.classes, self.largest_task, cache_size)
