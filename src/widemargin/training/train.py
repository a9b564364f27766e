"""From rows and targets to a `Model`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from widemargin.kernels.custom import GramFunction, count_rows
from widemargin.kernels.functions import KernelFunction
from widemargin.kernels.gamma import scale_gamma
from widemargin.kernels.table import Table
from widemargin.machine.arrays import Array
from widemargin.solvers.control import Control
from widemargin.training import calibration
from widemargin.training.fitting import Fitter
from widemargin.training.formulations import Formulation
from widemargin.training.model import Model
from widemargin.training.remote import RemoteRows
from widemargin.training.sources import KernelChoice, Source
from widemargin.training.tasks import Fits, Tasks, class_pairs


@dataclass(frozen=True)
class Settings:
    """The kernel, by scikit-learn's names, and the options that change only how the optimum is reached."""

    kernel: str | GramFunction = "rbf"
    gamma: float | str = "scale"
    coef0: float = 0.0
    degree: int = 3
    shrinking: bool = True
    cache_size: float | None = None
    device: str = "cpu"

    def resolve(self, X: Any, weights: Array) -> tuple[KernelChoice, Any]:
        """The kernel with its `gamma` worked out, and the rows in the form that it reads."""
        if callable(self.kernel):
            return self.kernel, X
        if self.kernel == "precomputed":
            return "precomputed", X
        table = X if isinstance(X, Table) else Table.of(X)
        check_domain(self.kernel, table.values)
        if self.kernel == "linear":
            return KernelFunction("linear"), table
        gamma = self.gamma
        if isinstance(gamma, str):
            gamma = scale_gamma(self.kernel, table, weights) if gamma == "scale" else 1 / table.width
        return KernelFunction(self.kernel, float(gamma), float(self.coef0), int(self.degree)), table


def check_domain(kernel: Any, values: Array) -> None:
    if kernel == "chi2" and values.min(initial=0) < 0:
        raise ValueError("Negative values in data passed to the chi2 kernel, which is for counts and histograms.")


class Data(NamedTuple):
    """Rows, with real targets `y` or class `codes` (−1 for a row without weight) and a weight for each class."""

    X: Any
    weights: Array
    y: Array | None = None
    codes: Array | None = None
    class_weight: Array | None = None

    def tasks(self, by_class: bool = True) -> Tasks:
        if self.codes is None:
            return Tasks.single(np.ones(len(self.weights)) if self.y is None else self.y, self.weights)
        factors = self.class_weight[self.codes] if by_class and self.class_weight is not None else 1.0
        return Tasks.pairs(self.codes, self.weights * factors)

    @property
    def segments(self) -> Array:
        """Each row's class, with those that are left out in one of their own."""
        if self.codes is None:
            return np.where(self.weights == 0, 1, 0)
        return np.where(self.codes < 0, self.codes.max() + 1, self.codes)


class Trained(NamedTuple):
    model: Model
    tasks: Tasks
    fits: Fits


def train(
    form: Formulation,
    data: Data,
    settings: Settings,
    control: Control,
    start: Model | None = None,
    calibration_seed: int | None = None,
) -> Trained:
    """Fit, from the multipliers of `start` if it has as many classes. With a seed, fit probabilities too."""
    tasks = data.tasks()
    kernel, source = kernel_source(data, settings, tasks)
    fitter = Fitter(source, control, settings.shrinking)
    fits = fitter.fit(form, tasks, None if start is None else coefficients(start, data, tasks))
    model = assemble(kernel, data, tasks, fits)
    model = replace(model, certificates=fits.certificates(source.is_definite(tasks.rows[: tasks.offsets[1]])))
    if calibration_seed is not None and data.codes is not None:
        folds = calibration.stratified_folds(data.codes, calibration_seed)
        decisions = calibration.held_out_decisions(fitter, form, tasks, folds, fits)
        model = replace(model, sigmoids=calibration.fit_sigmoids(data.tasks(by_class=False), decisions))
    return Trained(model, tasks, fits)


def kernel_source(data: Data, settings: Settings, tasks: Tasks) -> tuple[KernelChoice, Source]:
    if isinstance(data.X, RemoteRows):
        if settings.device != "cpu":
            raise ValueError("device='cuda' needs the rows in memory, and these are on a cluster. Use device='cpu'.")
        return data.X.kernel_source(settings, data.weights)
    kernel, rows = settings.resolve(data.X, data.weights)
    return kernel, Source.of(kernel, rows, data.segments, int(tasks.sizes.max()), settings.cache_size, settings.device)


def coefficient_rows(data: Data, tasks: Tasks) -> Array:
    """For each entry, the row of `Model.coef` that holds its coefficient."""
    if data.codes is None or len(tasks.offsets) == 2:
        return np.zeros(len(tasks.rows), np.intp)
    i, j = class_pairs(data.codes.max() + 1)
    return np.where(tasks.y > 0, tasks.spread(j - 1), tasks.spread(i))


def assemble(kernel: KernelChoice, data: Data, tasks: Tasks, fits: Fits) -> Model:
    used = np.flatnonzero(fits.coef)
    support = np.flatnonzero(np.bincount(tasks.rows[used], minlength=len(data.weights)))
    counts = np.array([len(support)])
    if data.codes is not None:
        support = support[np.argsort(data.codes[support], kind="stable")]
        counts = np.bincount(data.codes[support], minlength=data.codes.max() + 1)
    place = np.empty(len(data.weights), np.intp)
    place[support] = np.arange(len(support))
    coef = np.zeros((max(1, len(counts) - 1), len(support)))
    coef[coefficient_rows(data, tasks)[used], place[tasks.rows[used]]] = fits.coef[used]
    if isinstance(kernel, KernelFunction):
        vectors = data.X[support].astype(np.float64, copy=False)
    else:
        vectors = data.X if callable(kernel) else None
    return Model(kernel, vectors, support, counts, coef, fits.bias)


def coefficients(model: Model, data: Data, tasks: Tasks) -> Array | None:
    """Each entry's coefficient in a model, or None if it cannot have been fitted to these rows."""
    if len(model.intercept) != len(tasks.sizes) or model.support.max(initial=0) >= count_rows(data.X):
        return None
    everything = np.zeros((len(model.coef), count_rows(data.X)))
    everything[:, model.support] = model.coef
    found: Array = everything[coefficient_rows(data, tasks), tasks.rows]
    return found
