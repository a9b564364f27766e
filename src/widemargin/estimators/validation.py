"""Checks of rows, targets and weights that all the estimators share. The caller's arrays are never changed."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from widemargin.machine.arrays import Array, Matrix
from widemargin.training.remote import RemoteRows

FLOATS = (np.float64, np.float32)


def on_host(array: Any) -> Any:
    """A CuPy array or sparse matrix as NumPy's or SciPy's, and anything else as it is."""
    return array.get() if type(array).__module__.startswith("cupy") else array


def check_rows(estimator: Any, X: Any, *, fitting: bool) -> Matrix:
    """X as a finite array or CSR matrix of floats. Fitting records its width and names; after, they must match."""
    # scikit-learn's own check takes longer than a small prediction, so the commonest input skips it.
    if (
        type(X) is np.ndarray
        and X.ndim == 2
        and X.size
        and X.dtype in FLOATS
        and "feature_names_in_" not in vars(estimator)
    ):
        with np.errstate(over="ignore", invalid="ignore"):
            finite = np.isfinite(X.sum())
        if finite and (fitting or X.shape[1] == getattr(estimator, "n_features_in_", None)):
            if fitting:
                estimator.n_features_in_ = X.shape[1]
            return X
    if isinstance(X, RemoteRows):
        check_rows(estimator, X.blank, fitting=fitting)
        return X
    return validate_data(estimator, on_host(X), reset=fitting, accept_sparse="csr", dtype=FLOATS)


def check_column(estimator: Any, y: Any, rows: int) -> Array:
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    y = on_host(y)
    column: Array = y if type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "iuf" else column_or_1d(y, warn=True)
    if len(column) != rows:
        check_consistent_length(range(rows), column)
    return column


def check_targets(estimator: Any, y: Any, rows: int) -> Array:
    """A regressor's targets, in float64."""
    targets = check_column(estimator, y, rows)
    if not (np.can_cast(targets.dtype, np.float64) and np.isfinite(targets).all()):
        targets = check_array(targets, ensure_2d=False, dtype=np.float64, input_name="y")
    return targets.astype(np.float64, copy=False)


def check_weights(sample_weight: Any, rows: int) -> Array:
    """A weight for each row. A negative one counts as zero, which leaves its row out."""
    if sample_weight is None:
        return np.ones(rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(rows, sample_weight)
    weights = check_array(on_host(sample_weight), ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {rows} rows.")
    if not (weights > 0).any():
        raise ValueError("Invalid input - all samples have zero or negative weights. Some weight must be above zero.")
    clipped: Array = np.maximum(weights, 0.0)
    return clipped


class Labels(NamedTuple):
    classes: Array
    codes: Array
    """Each row's index into `classes`, or −1 where its weight is zero."""
    class_weight: Array
    """One for each class."""


def check_labels(estimator: Any, y: Any, weights: Array, class_weight: Any = None) -> Labels:
    """Number the classes, as if the rows without weight, their own or their class's, had been left out."""
    y = check_column(estimator, y, len(weights))
    # Files give labels as whole floats, and scikit-learn's check of those is much of a quick fit.
    if y.dtype.kind not in "iu" and not (y.dtype.kind == "f" and ((y == y.round()) & (np.abs(y) < 2**15)).all()):
        check_classification_targets(check_array(y, ensure_2d=False, dtype=None, input_name="y"))
    classes = np.unique(y)
    if len(classes) < 2:
        raise ValueError(f"The number of classes has to be greater than one; got {len(classes)} class")
    codes = classes.searchsorted(y)
    totals = np.bincount(codes, weights, len(classes))
    if class_weight is None:
        factors = np.ones(len(classes))
    elif class_weight == "balanced":
        factors = totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
    else:
        factors = compute_class_weight(class_weight, classes=classes, y=y)
        if not (np.isfinite(factors) & (factors >= 0)).all():
            raise ValueError(f"Class weights must be finite and not negative; got {class_weight}.")
    present = totals * factors > 0
    if present.sum() < 2:
        raise ValueError(
            "Invalid input - all samples with positive weights belong to the same class"
            + (", so the specified nu is infeasible." if hasattr(estimator, "nu") else ".")
        )
    if not (present.all() and weights.all()):
        codes = np.where(present[codes] & (weights > 0), present.cumsum()[codes] - 1, -1)
    return Labels(classes[present], codes, factors[present])
