"""The worked example: sixteen points, and what three kernels make of them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from sklearn.model_selection import cross_val_score

from widemargin.estimators.classifiers import SVC
from widemargin.machine.arrays import Array, read_only

CLASS_0 = [(0.4, -0.7), (-1.5, -1), (-1.4, -0.9), (-1.3, -1.2), (-1.1, -0.2), (-1.2, -0.4), (-0.5, 1.2), (-1.5, 2.1)]
CLASS_1 = [(1, 1), (1.3, 0.8), (1.2, 0.5), (0.2, -2), (0.5, -2.4), (0.2, -2.3), (0, -2.7), (1.3, 2.1)]
X, y = read_only(np.array(CLASS_0 + CLASS_1)), read_only(np.repeat([0, 1], 8))


class Panel(NamedTuple):
    kernel: str
    model: SVC
    """Fitted to all sixteen points."""
    scores: Array
    """The accuracy on each of five stratified folds."""

    @property
    def accuracy(self) -> str:
        return f"5-fold accuracy {self.scores.mean():.2f} ± {self.scores.std():.2f}"


def worked_example() -> list[Panel]:
    models = {
        "Linear: x·x′": SVC(C=1, kernel="linear"),
        "Polynomial: (5 + 10 x·x′)³": SVC(C=1, kernel="poly", coef0=5, gamma=10, degree=3),
        "RBF: exp(−2‖x − x′‖²)": SVC(C=1, kernel="rbf", gamma=2),
    }
    return [Panel(name, model.fit(X, y), cross_val_score(model, X, y, cv=5)) for name, model in models.items()]
