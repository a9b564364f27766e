"""Keeps one problem's count of iterations and best answer, and says when to stop."""

from __future__ import annotations

import math
from typing import NamedTuple

from widemargin.machine.arrays import Array
from widemargin.machine.threads import stop_if_abandoned
from widemargin.solvers.certificate import Certificate, Status
from widemargin.solvers.control import Control
from widemargin.solvers.linear.algebra import OVERFLOW

PATIENCE = 30  # iterations that improve nothing, after which float64 is taken to be exhausted
RESOLUTION = 1e-14


class Solution(NamedTuple):
    """The weights, with the bias feature's last, and how close they are to the optimum."""

    weights: Array
    certificate: Certificate


class Watch:
    """`tol` bounds the duality gap as a fraction of the objective, or of `floor` if the objective is nearer zero.

    The certificate states the solver's objective times `unit`.
    """

    def __init__(self, control: Control, floor: float = 0.0, unit: float = 1.0) -> None:
        self.control, self.floor, self.unit = control, max(floor, 1e-300), unit
        self.n_iter = self.last_gain = 0
        self.status: Status = "max_iter"
        self.weights: Array
        self.primal, self.dual, self.gap = math.inf, -math.inf, math.inf
        self.least_gap = math.inf

    @property
    def violation(self) -> float:
        return self.gap / max(abs(self.primal), self.floor) if self.primal < math.inf else math.inf

    def allowed_gap(self, primal: float) -> float:
        return self.control.tol * max(abs(primal), self.floor)

    def is_met_by(self, primal: float, gap: float) -> bool:
        """Such a point's scores must be computed afresh before it is noted, since those kept step by step drift."""
        return min(gap, primal - self.dual) <= self.allowed_gap(primal)

    def note_gain(self, gain: float, scale: float) -> None:
        """A step lowered a softer objective, of about this scale, by so much."""
        if gain > RESOLUTION * scale:
            self.last_gain = self.n_iter

    def stops_at(self, weights: Array, primal: float, gap: float, is_final: bool = True) -> bool:
        """Note a point, whose array must not change later. Unless it `is_final`, only a limit stops the solver."""
        if not math.isfinite(primal) or math.isnan(gap):
            raise ValueError(OVERFLOW)
        stop_if_abandoned()
        gap, noise = max(gap, 0.0), RESOLUTION * abs(primal)
        dual = primal - gap - noise  # the rounding of an early, huge objective can be more than the optimum's whole gap
        if primal < self.primal - noise or dual > self.dual + noise or gap < self.least_gap / 2:
            self.last_gain, self.least_gap = self.n_iter, min(gap, self.least_gap)
        self.dual = max(self.dual, dual)
        if gap <= self.allowed_gap(primal) or primal <= self.primal:
            self.weights, self.primal, self.gap = weights, primal, gap
        if self.primal - self.dual > noise:  # otherwise the difference has no digits
            self.gap = min(self.gap, self.primal - self.dual)

        control = self.control
        if control.progress.bar is not None:
            done = math.log(max(self.violation, control.tol)) / math.log(min(control.tol, 0.5))
            control.progress.report(self, min(max(done, 0.0), 1.0), self.violation)
        if self.gap <= self.allowed_gap(self.primal) and (is_final or gap == 0):
            self.status = "converged"
        elif self.n_iter >= control.max_iter:
            self.status = "max_iter"
        elif control.seconds_left <= 0:
            self.status = "max_time"
        elif self.n_iter - self.last_gain >= PATIENCE:
            self.status = "converged" if self.violation <= control.tol else "precision"
        else:
            self.n_iter += 1
            return False
        return True

    def solution(self) -> Solution:
        self.control.progress.report(self, 1.0, self.violation)
        primal, gap = self.primal * self.unit, self.gap * self.unit
        return Solution(self.weights, Certificate(self.status, self.violation, primal, primal - gap, gap, self.n_iter))
