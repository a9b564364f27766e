"""LIBSVM's model files."""

from __future__ import annotations

from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from widemargin.formats.columns import csr
from widemargin.formats.files import FileName, open_input, shown
from widemargin.formats.header import Header, storable, write_header
from widemargin.formats.libsvm_data import Rows
from widemargin.formats.lines import refuse
from widemargin.formats.printing import Pairs, write_lines
from widemargin.kernels.functions import KernelFunction
from widemargin.kernels.table import tidied
from widemargin.machine.arrays import Array
from widemargin.training.model import Model

SVM_TYPES = ("c_svc", "nu_svc", "one_class", "epsilon_svr", "nu_svr")
"""In the order of `-s`."""
CLASSIFIERS, REGRESSORS = SVM_TYPES[:2], SVM_TYPES[3:]
KERNELS = {
    "linear": ("linear", ()),
    "polynomial": ("poly", ("degree", "gamma", "coef0")),
    "rbf": ("rbf", ("gamma",)),
    "sigmoid": ("sigmoid", ("gamma", "coef0")),
    "precomputed": ("precomputed", ()),
}
"""Each `kernel_type`, in the order of `-t`, with our name for it and its parameters."""
KEYS = ("svm_type", "kernel_type", "degree", "gamma", "coef0", "nr_class", "total_sv", "rho", "label", "nr_sv")
PROBABILITY_KEYS = ("probA", "probB", "prob_density_marks")
MARKS = 10
MOST_CLASSES = 3000
HIGHEST_DEGREE = 1000


@dataclass(frozen=True)
class LibsvmModel:
    """What a model file holds.

    Attributes
    ----------
    svm_type : One of `SVM_TYPES`.
    model : When read, its vectors are as wide as they need. For a precomputed kernel, `support` holds
        the serial numbers less one. With a single class it has no pairs, and nothing to decide.
    labels : A classifier's labels, in the order of the model's classes.
    sigma : The scale of a regression's errors, from `-b 1`.
    marks : A one-class model's deciles of the decision value, from `-b 1`.
    first_index : The feature index of the vectors' column 0.
    """

    svm_type: str
    model: Model
    labels: Array | None = None
    sigma: float | None = None
    marks: Array | None = None
    first_index: int = 1

    @property
    def has_probabilities(self) -> bool:
        return not (self.model.sigmoids is None and self.sigma is None and self.marks is None)


def read_model(path: FileName, first_index: int | None = None) -> LibsvmModel:
    """Features count from 1 unless the file has a feature 0, or `first_index` says otherwise."""
    with open_input(path) as file:
        header = Header(file, shown(path), "LIBSVM", KEYS + PROBABILITY_KEYS, "SV")
        svm_type = header.choice("svm_type", SVM_TYPES)
        name, parameters = KERNELS[header.choice("kernel_type", KERNELS)]
        values = {key: header.real(key) for key in parameters}
        if values.get("gamma", 0) < 0:
            raise header.fault("gamma", "is negative")
        degree = header.integer("degree", most=HIGHEST_DEGREE) if "degree" in values else 3
        classes = header.integer("nr_class", *((1, MOST_CLASSES) if svm_type in CLASSIFIERS else (2, 2)))
        total, pairs = header.integer("total_sv"), classes * (classes - 1) // 2
        intercept = -header.reals("rho", pairs, finite=False)  # LIBSVM's rho is infinite at nu = 1
        labels, counts, sigmoids, sigma, marks = None, np.array([total]), None, None, None
        if svm_type in CLASSIFIERS:
            labels, counts = header.labels(classes), header.integers("nr_sv", classes)
            if counts.sum() != total:
                raise header.fault("nr_sv", f"sums to {counts.sum()}, but total_sv is {total}")
            if "probA" in header or "probB" in header:
                sigmoids = np.array([header.reals("probA", pairs), header.reals("probB", pairs)])
        elif svm_type in REGRESSORS and "probA" in header:
            sigma = header.real("probA")
        elif svm_type == "one_class" and "prob_density_marks" in header:
            marks = header.reals("prob_density_marks", MARKS)
        lines = header.body(max(classes - 1, 1)).whole(total)

    coef, first_index = lines.heads.T.copy(), lines.first_index if first_index is None else first_index
    if name == "precomputed":
        cause = "a support vector of a precomputed kernel should be 0:serial_number"
        refuse(header.name, lines.numbers, lines.sizes != 1, cause)
        refuse(header.name, lines.numbers, (lines.indices != 0) | ~are_serial_numbers(lines.values), cause)
        model = Model("precomputed", None, lines.values.astype(np.int64) - 1, counts, coef, intercept, (), sigmoids)
    else:
        kernel = KernelFunction(name, values.get("gamma", 0.0), values.get("coef0", 0.0), degree)
        rows = Rows(lines, first_index, header.name)
        vectors = rows.dense(rows.width) if rows.suit_array(rows.width) else rows.X
        model = Model(kernel, vectors, np.arange(total), counts, coef, intercept, (), sigmoids)
    return LibsvmModel(svm_type, model, labels, sigma, marks, first_index)


def are_serial_numbers(values: Array, most: int = 2**31 - 1) -> Array:
    valid: Array = (values == np.rint(values)) & (values >= 1) & (values <= most)
    return valid


def write_model(file: BinaryIO, saved: LibsvmModel) -> None:
    """The support vectors keep all their digits, where LIBSVM keeps eight."""
    model, kernel = saved.model, saved.model.kernel
    name = kernel.name if isinstance(kernel, KernelFunction) else "callable" if callable(kernel) else kernel
    kernel_type = next((key for key, (ours, _) in KERNELS.items() if ours == name), None)
    if kernel_type is None:
        raise ValueError(f"LIBSVM has no {name} kernel, so its model files cannot hold this model.")
    total, is_classifier = len(model.support), saved.svm_type in CLASSIFIERS
    slopes, levels = (saved.sigma, None) if model.sigmoids is None else model.sigmoids
    entries = {
        "svm_type": saved.svm_type,
        "kernel_type": kernel_type,
        **{key: getattr(kernel, key) for key in KERNELS[kernel_type][1]},
        "nr_class": len(model.counts) if is_classifier else 2,
        "total_sv": total,
        "rho": 0.0 - model.intercept,
        "label": storable(saved.labels),
        **dict(zip(PROBABILITY_KEYS, (slopes, levels, saved.marks), strict=True)),
        "nr_sv": model.counts if is_classifier else None,
        "SV": (),
    }
    if name == "precomputed":
        pairs = Pairs(np.arange(total + 1), np.zeros(total, np.int64), model.support + 1)
    elif isinstance(model.vectors, np.ndarray):
        rows, columns = model.vectors.nonzero()
        pairs = Pairs(
            rows.searchsorted(np.arange(total + 1)), columns + saved.first_index, model.vectors[rows, columns]
        )
    else:
        vectors = tidied(csr(model.vectors))
        pairs = Pairs(vectors.indptr, vectors.indices + saved.first_index, vectors.data)
    write_header(file, entries)
    write_lines(file, model.coef.T, pairs)
