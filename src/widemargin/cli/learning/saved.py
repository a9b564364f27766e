"""A saved model, whether `train` or Python saved it, as a model of the table at hand."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.pipeline import Pipeline

from widemargin.persistence.features import Columns
from widemargin.persistence.model_files import load
from widemargin.persistence.rows import Rows
from widemargin.persistence.table_model import TableModel, Target


def svm_of(saved: Any) -> Any:
    """The estimator behind any preprocessing."""
    if isinstance(saved, TableModel):
        return svm_of(saved.estimator)
    return saved[-1] if isinstance(saved, Pipeline) else saved


def load_on(path: str, device: str) -> Any:
    """A saved model that predicts on this device, wherever it was fitted."""
    saved = load(path)
    if hasattr(svm := svm_of(saved), "device"):
        svm.device = device
    elif device != "cpu":
        raise ValueError(f"{path} is a linear model, which runs on the CPU only. Leave out --device.")
    return saved


def as_table_model(saved: Any, rows: Rows, target: str | None) -> TableModel:
    """A model that was saved from Python takes its columns by name if it has names, and else in the file's order."""
    target = None if target is None else rows.require(target)
    if isinstance(saved, TableModel):
        return replace(saved, target=replace(saved.target, name=target or saved.target.name))
    if rows.matrix is not None:
        raise ValueError("LIBSVM text may count from 0 or 1. Write this model with save_libsvm, and use svm-predict.")
    names = list(getattr(saved, "feature_names_in_", [name for name in rows.columns if name != target]))
    if len(names) != (width := saved.n_features_in_):
        raise ValueError(
            f"The model takes {width} unnamed features, but {rows.name} has {len(names)} besides --target."
        )
    warnings.filterwarnings("ignore", "X does not have valid feature names")  # they are matched here
    task: Any = "classification" if is_classifier(saved) else "regression" if is_regressor(saved) else "outliers"
    labels = tuple(getattr(saved, "classes_", np.empty(0)).astype(str).tolist())
    return TableModel(Columns(names, allows_empty=False), Target(task, target, labels), saved)
