"""What a solver can prove about its answer."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

Status: TypeAlias = Literal["converged", "max_iter", "max_time", "precision", "no_margin"]


@dataclass(frozen=True, slots=True)
class Certificate:
    """How close one problem's solution is to the optimum.

    Attributes
    ----------
    status : {"converged", "max_iter", "max_time", "precision", "no_margin"}
        Why the solver stopped. "precision" means that float64 cannot resolve `tol` on this problem, and
        "no_margin" that two classes overlap too much for `nu` to leave a margin between them.
    violation : float
        The quantity that `tol` bounds, in float64: for a kernel model, the largest violation of the KKT conditions.
    primal, dual : float or None
        The two objectives, between which the optimum lies. `primal` is None for an indefinite kernel.
    gap : float or None
        `primal` − `dual`, summed from its own terms so that it keeps its digits. None for an indefinite kernel.
    n_iter : int
        The solver's steps.
    """

    status: Status
    violation: float
    primal: float | None
    dual: float
    gap: float | None
    n_iter: int

    @property
    def converged(self) -> bool:
        """Whether `tol` was met."""
        return self.status == "converged"
