"""The outer loop of the decomposition, over a state that may live in memory, on a GPU or on a cluster.

Each round solves a small block of every unfinished problem and updates its residuals. The loop decides when to stop
and which method to use; it sees a few numbers for each problem, and never an array as long as the data. No decision
about one problem depends on the others in its batch.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from widemargin.machine.arrays import Array
from widemargin.machine.threads import stop_if_abandoned
from widemargin.solvers.control import Control
from widemargin.solvers.dual.problem import STATUSES, Solutions, margin
from widemargin.solvers.dual.survey import Survey

ROUGH_AIM = 0.9  # of tol, so that float64 seldom has anything to add
POLISHED = 1e-11  # of the first violation
PATIENCE = 12  # SMO steps for each row before pivoting is tried, if it can afford all the free variables
LONG_PATIENCE = 35  # before it is tried anyway, in the hope of a low rank
PIVOT_WORK = 2000  # pivoting with a basis of size F takes about as long as F³ / PIVOT_WORK steps of SMO
ROUND_STEPS = 100  # what a round itself costs, which is all the cost of one that dithers in the rounding
WHOLE = 6144  # rows: a problem this small can be one block, and compute no kernel value twice in a round
WHOLE_PIVOT_WORK = 20  # there one basis is enough, and a step costs more as F grows, which makes it F² / this


class Round(NamedTuple):
    """What to do with some problems. A `basis` of zero asks for SMO, and any other for pivoting with at most that."""

    problems: Array
    aim: Array
    most_steps: Array
    basis: Array
    deadline: Array
    """On `time.monotonic`'s clock. Only a round of pivoting can be long enough to need it."""


class Outcome(NamedTuple):
    steps: Array
    moved: Array
    outgrown: Array


def in_bundles(advance: Callable[..., Outcome], keys: Array, plan: Round, *columns: Array) -> Outcome:
    """Call `advance` on each part of the plan, and of any more `columns`, whose problems have equal keys."""
    if len(keys) == 1 or (keys == keys[0]).all():
        return advance(plan, *columns)
    outcome = Outcome(np.zeros(len(keys), np.int64), *np.zeros((2, len(keys)), bool))
    for which in (keys == key for key in np.unique(keys)):
        part = advance(Round(*(field[which] for field in plan)), *(column[which] for column in columns))
        for field, values in zip(outcome, part, strict=True):
            field[which] = values
    return outcome


class State(Protocol):
    """The multipliers and residuals of a batch of problems."""

    sizes: Array
    by_margin: bool

    @property
    def dtype(self) -> np.dtype[np.floating]:
        """The precision of the kernel in use."""

    def survey(self, problems: Array) -> Survey:
        """Bring these problems' entries up to date, over their active rows."""

    def shrink(self, problems: Array) -> None:
        """Set aside rows that are unlikely to move, if there are enough of them."""

    def advance(self, plan: Round) -> Outcome:
        """Choose and solve a block of each problem, and update the residuals."""

    def verify(self, aim: Array) -> Array:
        """Take one step towards residuals that are complete and right in float64: bring back the rows set aside,
        change to the float64 kernel, or recompute what is in doubt. Returns the problems to look at again."""

    def solutions(self, tol: float, steps: Array, status: Array) -> Solutions: ...


def solve(state: State, control: Control, polish: bool = False, is_near: bool = False) -> Solutions:
    """Solve to `control.tol`. `polish` goes on to the exact optimum, which small ones can.

    If the start `is_near` the optimum, few rows have to move, and pivoting need not wait for SMO to visit them all.
    """
    run = Run(state, control, np.minimum(state.sizes, 100) if is_near else state.sizes)
    everything = np.arange(len(state.sizes))
    survey = run.converge(everything, eager=polish)
    if polish:
        aim = np.maximum(4 * survey.noise, POLISHED * run.first_violation)
        if (rough := survey.violation > aim).any() and len(
            problems := np.flatnonzero(rough & run.accepted(survey) & (run.steps < control.max_iter))
        ):
            sizes = state.sizes[problems]
            run.advance(problems, aim[problems], np.minimum(8 * sizes, run.steps_left[problems]), 2 * sizes)
            survey = run.converge(problems)
    out_of = STATUSES.index("max_time" if control.seconds_left <= 0 else "precision")
    failure = np.where(run.steps >= control.max_iter, STATUSES.index("max_iter"), out_of)
    status = np.where(run.accepted(survey), STATUSES.index("converged"), failure)
    return state.solutions(control.tol, run.steps, status)


class Run:
    def __init__(self, state: State, control: Control, movers: Array) -> None:
        self.state, self.control, self.movers = state, control, movers
        self.steps, self.rounds, self.give_up_at = np.zeros((3, len(state.sizes)), np.int64)
        self.pivot_from = PATIENCE * movers + 1000
        self.pivoting, self.on_trial = np.zeros((2, len(state.sizes)), bool)
        self.best, self.deadline = np.full(len(state.sizes), np.inf), np.full(len(state.sizes), control.deadline)
        self.first_violation = np.empty(0)

    @property
    def steps_left(self) -> Array:
        return self.control.max_iter - self.steps

    def converge(self, problems: Array, eager: bool = False) -> Survey:
        """With `eager`, the first round goes as far as it can, whatever `tol` is."""
        state, control = self.state, self.control
        while len(problems):
            stop_if_abandoned()
            survey = state.survey(problems)
            violation, noise = survey.violation, survey.noise
            aim = self.aim(survey)
            if not len(self.first_violation):
                self.first_violation = violation.copy()
            self.report(violation, aim)
            unfinished = (violation > aim) & (self.steps < control.max_iter)
            basis = self.basis_allowed(survey)
            if is_rough := state.dtype == np.float32:
                unfinished &= (basis == 0) | self.on_trial  # pivoting needs float64's residuals to finish
            if is_rough or unfinished.any():
                unfinished &= self.improving(violation, noise)
            problems = problems[unfinished[problems]] if control.seconds_left > 0 else problems[:0]
            if len(problems):
                state.shrink(problems)
                problems = self.advance(
                    problems, aim[problems] * (not eager), self.steps_left[problems], basis[problems]
                )
                eager = False
            if not len(problems):
                problems = state.verify(aim)
        return survey

    def basis_allowed(self, survey: Survey) -> Array:
        """Zero while SMO is to go on; after that, as large a basis as costs about what SMO has cost so far.

        One that may be too small is `on_trial` for a round, so that SMO can go on in float32 if it is outgrown.
        """
        due = self.steps >= self.pivot_from
        if not due.any():
            return np.zeros(len(self.steps), np.int64)
        whole = np.sqrt(WHOLE_PIVOT_WORK * self.steps) * (self.state.sizes <= WHOLE)
        size = np.maximum(np.cbrt(PIVOT_WORK * self.steps), whole).astype(np.int64)
        is_enough = size >= survey.free.sum(axis=1)
        self.on_trial |= due & ~is_enough & ~self.pivoting & (self.steps >= LONG_PATIENCE * self.movers)
        self.pivoting |= (due & is_enough) | self.on_trial
        allowed: Array = size * self.pivoting
        return allowed

    def advance(self, problems: Array, aim: Array, most_steps: Array, basis: Array) -> Array:
        """Returns the problems that may yet make progress."""
        outcome = self.state.advance(Round(problems, aim, most_steps, basis, self.deadline[problems]))
        self.steps[problems] += outcome.steps
        self.rounds[problems] += 1
        self.on_trial[problems] = False
        if outcome.outgrown.any():  # back to SMO, until a larger basis is worth its cost
            outgrown = problems[outcome.outgrown]
            self.pivot_from[outgrown], self.pivoting[outgrown] = 3 * self.steps[outgrown], False
        going: Array = problems[outcome.moved | outcome.outgrown]
        return going

    def improving(self, violation: Array, noise: Array) -> Array:
        """False where the violation is near the rounding level and has long stopped falling."""
        better = (violation < self.best / 2) | (violation > 1e3 * noise)
        self.best = np.where(better, violation, self.best)
        effort = self.steps + ROUND_STEPS * self.rounds
        self.give_up_at = np.where(better, 2 * effort + LONG_PATIENCE * self.movers, self.give_up_at)
        improving: Array = effort <= self.give_up_at
        return improving

    def aim(self, survey: Survey) -> Array:
        """The violation to stop at: a little under `tol`, but not under what rounding lets one see."""
        tol, noise = self.control.tol, survey.noise
        wanted: Array | float = tol
        if self.state.by_margin:
            width = margin(survey.threshold)
            # Once the margin is known to be lost in the noise, there is nothing left to find.
            wanted, noise = (
                tol * np.clip(width / 2, 0, 1),
                np.maximum(noise, np.minimum(noise / tol, 1e3 * noise) - width),
            )
        aim: Array = np.maximum(ROUGH_AIM * wanted if self.state.dtype == np.float32 else wanted - noise, noise)
        return aim

    def accepted(self, survey: Survey) -> Array:
        violation = survey.violation
        allowed: Array | float = self.control.tol
        if self.state.by_margin:
            violation, allowed = survey.joint_violation, allowed * margin(survey.threshold)
        accepted: Array = violation + survey.noise <= allowed
        return accepted

    def report(self, violation: Array, aim: Array) -> None:
        """Progress is how far the violation has fallen, on a logarithmic scale."""
        if self.control.progress.bar is None:
            return
        aim = np.maximum(aim, self.control.tol * 1e-6)
        left, whole = (np.log(np.maximum(value / aim, 1.0)) for value in (violation, self.first_violation))
        self.control.progress.report(self, np.clip(1 - left / np.maximum(whole, 1e-9), 0, 1).sum(), violation.max())
