"""Cross-validation of kernel models, for one setting or for many that share their kernel values."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from widemargin.cli.originals.classes import draw_folds
from widemargin.cli.originals.svm_predict import from_decisions
from widemargin.cli.originals.svm_problem import Options, Problem
from widemargin.machine.arrays import Array
from widemargin.training.folds import Fold, Job, fit_jobs


def held_out_predictions(problem: Problem, settings: Sequence[Options], folds: int) -> Iterator[tuple[int, Array]]:
    """As each setting finishes, its number and each row's prediction by the fit that did not see it."""
    targets = problem.rows.labels
    assigned = draw_folds(len(targets), folds, None if problem.classes is None else problem.classes.codes)
    if problem.classes is not None and len(problem.classes.labels) > 1:
        # A nu must be feasible for all the rows. Folds then make the best of it.
        settings[0].form.pose(problem.data(problem.X, slice(None), settings[0])[0].tasks())
    certain, splits = np.empty(len(targets)), []
    for fold in np.unique(assigned):
        training, testing = np.flatnonzero(assigned != fold), np.flatnonzero(assigned == fold)
        data, labels = problem.data(training, training, settings[0])
        if len(labels) == 1:
            certain[testing] = labels[0]
        else:
            splits.append((Fold(data), labels, testing))
    if not splits:
        yield from ((number, certain) for number in range(len(settings)))
        return

    jobs = [
        Job(fold, each.form.lenient(), each.settings, each.tol, calibration_seed=each.calibration_seed)
        for each in settings
        for fold, _, _ in splits
    ]
    predicted: dict[int, Array] = {}
    finished = [0] * len(settings)
    for job, fit in fit_jobs(problem.X, jobs):
        if isinstance(fit, Exception):
            raise fit
        number, (_, labels, testing) = job // len(splits), splits[job % len(splits)]
        found = from_decisions(fit.decisions(testing), settings[number].svm_type, labels, fit.sigmoids)
        predicted.setdefault(number, certain.copy())[testing] = found if found.ndim == 1 else found[:, 0]
        finished[number] += 1
        if finished[number] == len(splits):
            yield number, predicted.pop(number)
