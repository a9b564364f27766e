"""LIBLINEAR's model files."""

from __future__ import annotations

from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from widemargin.formats.files import FileName, open_input, shown
from widemargin.formats.header import Header, storable, write_header
from widemargin.formats.printing import NUMBERS_IN_A_BLOCK, write_lines
from widemargin.machine.arrays import Array
from widemargin.training.linear import LIBLINEAR_TYPES, LinearModel, Objective

SOLVERS = {
    "L2R_LR": 0,
    "L2R_L2LOSS_SVC_DUAL": 1,
    "L2R_L2LOSS_SVC": 2,
    "L2R_L1LOSS_SVC_DUAL": 3,
    "MCSVM_CS": 4,
    "L1R_L2LOSS_SVC": 5,
    "L1R_LR": 6,
    "L2R_LR_DUAL": 7,
    "L2R_L2LOSS_SVR": 11,
    "L2R_L2LOSS_SVR_DUAL": 12,
    "L2R_L1LOSS_SVR_DUAL": 13,
    "ONECLASS_SVM": 21,
}
"""Each `solver_type` with its `-s`."""
KEYS = ("solver_type", "nr_class", "label", "nr_feature", "bias", "rho")
MOST_CLASSES = 2**20
MOST_WEIGHTS = 2**30


@dataclass(frozen=True)
class LiblinearModel:
    """What a model file holds.

    Attributes
    ----------
    solver : The `-s` that it was trained with.
    model : Column 0 is feature 1. With two classes its one score is positive for the second, unlike the file's.
    labels : A classifier's labels, in the order of the model's classes.
    bias : The constant feature that the intercept was the weight of; negative for none.
    """

    solver: int
    model: LinearModel
    labels: Array | None = None
    bias: float = -1.0

    @property
    def objective(self) -> Objective:
        """Its loss and penalty. The file does not keep C."""
        return Objective(*LIBLINEAR_TYPES[self.solver])


def file_columns(objective: Objective, labels: Array | None) -> Array | None:
    """With two classes, the multiple of our one score that each of the file's columns is."""
    if labels is None or len(labels) != 2:
        return None
    return np.array([-0.5, 0.5] if objective.loss == "crammer_singer" else [-1.0])


def read_model(path: FileName) -> LiblinearModel:
    with open_input(path) as file:
        header = Header(file, shown(path), "LIBLINEAR", KEYS, "w")
        solver = SOLVERS[header.choice("solver_type", SOLVERS)]
        objective = Objective(*LIBLINEAR_TYPES[solver])
        classes = header.integer("nr_class", *((1, MOST_CLASSES) if objective.is_classification else (2, 2)))
        labels = header.labels(classes) if objective.is_classification else None
        factors = file_columns(objective, labels)
        columns = 1 if labels is None else classes if factors is None else len(factors)
        features, bias = header.integer("nr_feature", most=MOST_WEIGHTS // columns), header.real("bias")
        rho = header.real("rho") if objective.loss == "one_class" else 0.0
        weights = header.body(columns).table(features + (bias >= 0)).heads
    with np.errstate(over="ignore"):
        if factors is not None:
            weights = weights[:, :1] / factors[0]
        intercept = (weights[features] * bias if bias >= 0 else np.zeros(weights.shape[1])) - rho
    return LiblinearModel(solver, LinearModel(weights[:features].T, intercept), labels, bias)


def write_model(file: BinaryIO, saved: LiblinearModel) -> None:
    coef, intercept, objective = saved.model.coef, saved.model.intercept, saved.objective
    is_one_class = objective.loss == "one_class"
    if intercept.any() and saved.bias <= 0 and not is_one_class:
        raise ValueError("A LIBLINEAR model with an intercept needs a positive bias.")
    entries = {
        "solver_type": next(name for name, solver in SOLVERS.items() if solver == saved.solver),
        "nr_class": 2 if saved.labels is None else len(saved.labels),
        "label": storable(saved.labels),
        "nr_feature": coef.shape[1],
        "bias": saved.bias,
        "rho": 0.0 - intercept if is_one_class else None,
        "w": (),
    }
    write_header(file, entries)
    factors = file_columns(objective, saved.labels)

    def write_weights(weights: Array) -> None:
        write_lines(file, (weights if factors is None else weights * factors) + 0.0)  # adding 0 turns −0 into 0

    step = max(1, 8 * NUMBERS_IN_A_BLOCK // coef.shape[0])
    for first in range(0, coef.shape[1], step):
        block = coef[:, first : first + step].T
        write_weights(block if isinstance(block, np.ndarray) else block.toarray())
    if saved.bias >= 0:
        write_weights(intercept[None] / (saved.bias or 1.0))
