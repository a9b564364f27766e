"""Leave-one-out predictions, in scikit-learn's conventions."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import clone

from widemargin.estimators.classifiers import SVC
from widemargin.estimators.reporting import controlled, warn_if_unconverged
from widemargin.machine.arrays import Array
from widemargin.training.leave_one_out import LeaveOneOut

INSTEAD = "cross_val_predict(estimator, X, y, cv=LeaveOneOut()) refits once for each row."


def leave_one_out(estimator: SVC, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Array:
    """The label of each row, as predicted by `estimator` fitted to all the other rows.

    Most rows' answers follow from one fit to all of them, and only the rest are refitted. `gamma="scale"` and
    `class_weight="balanced"` are worked out once, from all rows.

    Parameters
    ----------
    estimator : SVC
        Fitted or not; it is left unchanged. `probability` must be off. With an indefinite kernel every row is refitted.
    X, y, sample_weight
        As for `fit`. A row is left out with all its weight.

    Examples
    --------
    >>> from widemargin import SVC, leave_one_out
    >>> leave_one_out(SVC(kernel="linear"), [[0], [1], [2], [7], [8], [9], [1.5]], list("aaabbbb")).tolist()
    ['a', 'a', 'a', 'b', 'b', 'b', 'a']
    """
    if not isinstance(estimator, SVC):
        package = type(estimator).__module__.partition(".")[0]
        raise TypeError(f"leave_one_out takes widemargin's SVC, not {package}'s {type(estimator).__name__}. {INSTEAD}")
    if estimator._wants_probabilities():
        raise ValueError(
            "With probability=True, predictions depend on sigmoids that every row affects, so no row can be skipped. "
            f"Set probability=False; or {INSTEAD}"
        )
    svm = clone(estimator)
    data = svm._training_data(X, y, sample_weight)
    with controlled(svm, 1) as control:
        left_out = LeaveOneOut(svm._formulation(), svm.C, data, svm._settings(), control)
        labels: Array = svm.classes_.take(left_out.codes(svm.break_ties))
        control.progress.conclude(f"leave_one_out: {len(labels)} rows took {left_out.solved} refits")
    warn_if_unconverged(svm, left_out.certificates)
    return labels
