"""Notices a classifier that has learned nothing, and finds the likely cause."""

from __future__ import annotations

import numpy as np

from widemargin.training.tasks import class_pairs
from widemargin.training.train import Data, Trained

UNEQUAL = 3  # times the weight of the next class


def may_be_trivial(trained: Trained) -> bool:
    """Whether some class takes all the rows of at least half of its pairs. This costs no kernel values."""
    model, tasks, fits = trained
    values, starts, classes = fits.f + tasks.spread(fits.bias), tasks.offsets[:-1], len(model.counts)
    if model.sigmoids is not None:  # the sigmoids move the boundaries
        values = -(values * tasks.spread(model.sigmoids[0]) + tasks.spread(model.sigmoids[1]))
    first, second = np.minimum.reduceat(values, starts) > 0, np.maximum.reduceat(values, starts) <= 0
    if not (first | second).any():
        return False
    i, j = class_pairs(classes)
    return bool(2 * np.bincount(np.r_[i[first], j[second]]).max() >= classes - 1)


def why_trivial(trained: Trained, data: Data) -> str:
    assert data.codes is not None and data.class_weight is not None
    totals = np.sort(np.bincount(data.codes + 1, data.weights)[1:] * data.class_weight)
    if np.abs(trained.fits.f).max() < 0.5:
        cause = "Its decision function is nearly constant: C or gamma is probably too small for the features' scale."
    else:
        cause = "C is probably too small for the rows of the other classes to be worth fitting."
    if totals[-1] >= UNEQUAL * totals[-2]:
        return f"{cause} The classes are also very unequal, so try class_weight='balanced'."
    return f"{cause} Standardise the features, and search over C and gamma."
