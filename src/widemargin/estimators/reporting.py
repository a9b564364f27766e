"""What a fit tells its user: warnings, and the parameters that control stopping and progress."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any

from sklearn.exceptions import ConvergenceWarning
from sklearn.utils._param_validation import Interval

from widemargin.machine.threads import threads
from widemargin.solvers.certificate import Certificate
from widemargin.solvers.control import NO_LIMIT, Control, deadline_after, progress_bar

CONTROL_CONSTRAINTS: dict[str, list[Any]] = {
    "tol": [Interval(Real, 0, None, closed="neither")],
    "verbose": ["verbose"],
    "max_time": [Interval(Real, 0, None, closed="right"), None],
    "n_jobs": [Interval(Integral, 1, None, closed="left"), Interval(Integral, None, -1, closed="right"), None],
    "warm_start": ["boolean"],
}
RESCALE = "Consider pre-processing your data with StandardScaler or MinMaxScaler."


class TrivialModelWarning(UserWarning):
    """A fitted classifier predicts the same class for every one of its training rows."""


@contextmanager
def controlled(estimator: Any, problems: int) -> Iterator[Control]:
    """Apply an estimator's `n_jobs`, `verbose`, `tol`, `max_iter` and `max_time` to a fit of some problems."""
    max_iter = NO_LIMIT if estimator.max_iter < 0 else min(int(estimator.max_iter), NO_LIMIT)
    with threads(estimator.n_jobs), progress_bar(type(estimator).__name__, problems, estimator.verbose) as progress:
        yield Control(float(estimator.tol), max_iter, deadline_after(estimator.max_time), progress)


def warn_if_unconverged(estimator: Any, certificates: Sequence[Certificate], at_max_iter: str = "") -> None:
    """One warning for each reason that problems stopped short. `at_max_iter` replaces that reason's wording."""
    causes = {
        "max_iter": at_max_iter or f"Solver terminated early (max_iter={estimator.max_iter}).  {RESCALE}",
        "max_time": f"Solver ran out of time (max_time={estimator.max_time}), and returns its best model so far.",
        "precision": f"Solver stopped because float64 cannot resolve tol={estimator.tol} on this problem.  {RESCALE}",
        "no_margin": "No margin is left between some of the classes, whose pair then votes at random. Raise nu.",
    }
    for status, cause in causes.items():
        if violations := [each.violation for each in certificates if each.status == status]:
            share = f" in {len(violations)} of {len(certificates)} problems" if len(certificates) > 1 else ""
            message = f"{cause} The violation{share} is up to {max(violations):.2g}; see certificate_."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)


def warn_of_trivial_model(estimator: Any, label: Any, cause: str) -> None:
    message = f"This {type(estimator).__name__} predicts class {label} for every training row. {cause}"
    warnings.warn(message, TrivialModelWarning, stacklevel=3)
