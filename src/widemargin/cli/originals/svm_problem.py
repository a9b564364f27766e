"""What the options of `svm-train` ask for, and the rows that it is given."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from widemargin.cli.originals.arguments import Arguments, require
from widemargin.cli.originals.classes import Classes
from widemargin.formats.libsvm_data import Rows, read_data
from widemargin.formats.libsvm_model import (
    CLASSIFIERS,
    HIGHEST_DEGREE,
    KERNELS,
    MOST_CLASSES,
    REGRESSORS,
    SVM_TYPES,
    are_serial_numbers,
)
from widemargin.machine.arrays import Array, Matrix
from widemargin.training.formulations import Formulation, NuMargin, NuTube, OneClass, SoftMargin, Tube
from widemargin.training.train import Data, Settings

ARITY = {f"-{letter}": 1 for letter in "stdgrcnpmehbwv"} | {"-q": 0}


@dataclass(frozen=True)
class Options:
    svm_type: str
    settings: Settings
    C: float
    nu: float
    epsilon: float
    tol: float
    probability: bool
    weights: dict[int, float]

    @classmethod
    def of(cls, given: Arguments) -> Options:
        s, t, degree = given.integer("-s", 0), given.integer("-t", 2), given.integer("-d", 3)
        require(0 <= s < len(SVM_TYPES), "unknown svm type")
        require(0 <= t < len(KERNELS), "unknown kernel type")
        svm_type, (kernel, parameters) = SVM_TYPES[s], list(KERNELS.values())[t]
        gamma, C, nu, epsilon = given.real("-g", 0), given.real("-c", 1), given.real("-n", 0.5), given.real("-p", 0.1)
        tol, shrinking, probability = given.real("-e", 0.001), given.integer("-h", 1), given.integer("-b", 0)
        require(gamma >= 0 or "gamma" not in parameters, "gamma < 0")
        require(degree >= 0 or kernel != "poly", "degree of polynomial kernel < 0")
        require(degree <= HIGHEST_DEGREE or kernel != "poly", f"degree of polynomial kernel > {HIGHEST_DEGREE}")
        require(given.real("-m", 100) > 0, "cache_size <= 0")
        require(tol > 0, "eps <= 0")
        require(C > 0 or svm_type in ("nu_svc", "one_class"), "C <= 0")
        require(0 < nu <= 1 or svm_type in ("c_svc", "epsilon_svr"), "nu <= 0 or nu > 1")
        require(epsilon >= 0 or svm_type != "epsilon_svr", "p < 0")
        require(shrinking in (0, 1), "shrinking != 0 and shrinking != 1")
        require(probability in (0, 1), "probability != 0 and probability != 1")
        weights = given.weights if svm_type == "c_svc" else {}
        require(all(weight > 0 for weight in weights.values()), "class weight <= 0")
        cache_size, degree = given.real("-m", 0) or None, degree if kernel == "poly" else 3
        settings = Settings(kernel, gamma, given.real("-r", 0), degree, bool(shrinking), cache_size)
        return cls(svm_type, settings, C, nu, epsilon, tol, bool(probability), weights)

    @property
    def is_regression(self) -> bool:
        return self.svm_type in REGRESSORS

    @property
    def calibration_seed(self) -> int | None:
        return 0 if self.probability else None

    @property
    def form(self) -> Formulation:
        C, nu = self.C, self.nu
        forms = (SoftMargin(C), NuMargin(nu), OneClass(nu), Tube(C, self.epsilon), NuTube(C, nu))
        return forms[SVM_TYPES.index(self.svm_type)]

    def with_gamma(self, gamma: float) -> Options:
        return replace(self, settings=replace(self.settings, gamma=gamma))


@dataclass(frozen=True)
class Problem:
    """X is what is trained on: the file's `columns` if those are given, or the kernel between its `serials`."""

    rows: Rows
    X: Matrix
    classes: Classes | None
    columns: Array | None = None
    serials: Array | None = None

    @classmethod
    def read(cls, path: str, options: Options) -> tuple[Problem, Options]:
        """Also gives the options their default gamma, which depends on the file."""
        rows = read_data(path)
        classes = Classes.of(rows, options.weights, MOST_CLASSES) if options.svm_type in CLASSIFIERS else None
        highest_index = rows.width - 1 + rows.first_index
        if options.settings.kernel != "precomputed":
            X, columns = rows.compact()
            options = options.with_gamma(float(options.settings.gamma) or 1 / max(highest_index, 1))
            return cls(rows, X, classes, columns), options
        check_kernel_rows(rows, 0)
        serials = rows.parsed.values[rows.parsed.starts[:-1]]
        rows.refuse(~are_serial_numbers(serials, highest_index), "sample_serial_number out of range")
        serials = serials.astype(np.int64)
        return cls(rows, kernel_values(rows, serials), classes, serials=serials), options

    def data(self, X: Matrix, chosen: Array | slice, options: Options) -> tuple[Data, Array]:
        """The targets of the `chosen` rows, with X, and the labels of the classes that are among them."""
        y = self.rows.labels[chosen]
        if self.classes is None:
            return Data(X, np.ones(len(y)), y if options.is_regression else None), np.empty(0)
        present, codes = np.unique(self.classes.codes[chosen], return_inverse=True)
        return Data(X, np.ones(len(y)), None, codes, self.classes.weights[present]), self.classes.labels[present]


def check_kernel_rows(rows: Rows, last: int) -> None:
    """Each row of a precomputed kernel must have every index from 0 to `last`."""
    complete = rows.parsed.sizes > last
    complete[complete] = rows.parsed.indices[rows.parsed.starts[:-1][complete] + last] == last
    lack = f"a kernel row must list the values for all serial numbers up to {last}, zeros included"
    rows.refuse(~complete, lack if last else "first column must be 0:sample_serial_number")


def kernel_values(rows: Rows, serials: Array) -> Array:
    """The precomputed kernel between these rows and the training rows with those serial numbers."""
    check_kernel_rows(rows, 0)
    check_kernel_rows(rows, int(serials.max(initial=0)))
    values = np.empty((len(rows.labels), len(serials)))
    for row, start in zip(values, rows.parsed.starts, strict=False):
        row[:] = rows.parsed.values[start + serials]
    return values
