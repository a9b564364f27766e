"""The dual state in memory: multipliers, residuals, and the rows that are set aside."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from widemargin.kernels.base import Kernel, Kernels, Spans
from widemargin.machine.arrays import Array, scattered
from widemargin.machine.threads import parallel_ranges
from widemargin.solvers.dual.blocks import Workspace, solve_round
from widemargin.solvers.dual.loop import ROUGH_AIM, Outcome, Round
from widemargin.solvers.dual.problem import UNBOUNDED, Duals, Solutions
from widemargin.solvers.dual.selection import Active, Survey, row_weights, take_survey

SHRINK_SHARE = 0.4  # of the active rows, which must be idle for packing the rest anew to pay
FEWEST_TO_SHRINK = 256
LOOSE = 10  # times the aim: an error bound this wide takes in many rows besides the free ones
LOOSE_AIM, TIGHT_AIM = 0.02, 2e-5
PROBES, SAFETY = 128, 16


class Shelf(NamedTuple):
    """The active rows as they were before some were set aside, with the β that the f of those is for."""

    before: Active
    kept: Array
    mass: Array


class MemoryState:
    """Implements `loop.State`."""

    def __init__(self, kernels: Kernels, duals: Duals, workspace: Workspace, shrinking: bool = True) -> None:
        self.kernels, self.shrinking, self.workspace = kernels, shrinking, workspace
        # Float32 holds the multipliers of a product. Those of a hard margin are bounded by their sums.
        in_range = 1e-15 < (duals.beta if duals.by_margin else duals.hi).max() < 1e15
        self.kernel: Kernel = kernels.rough if kernels.rough and in_range else kernels.exact
        self.sizes, self.by_margin = duals.sizes, duals.by_margin
        rows, width = duals.target.shape
        flat = [array.reshape(-1) for array in (duals.target, duals.lo, duals.hi, duals.group, duals.beta.copy())]
        per_row = [duals.rows, kernels.exact.scale[duals.rows], np.zeros(rows)]
        self.active = Active._make([duals.offsets, *per_row, *flat, width - 1])
        self.shelves: list[Shelf] = []
        self.shelved_mass = np.zeros((len(duals), 2))
        self.latest = Survey.empty(len(duals))
        self.idle = np.zeros(len(duals), np.int64)
        """About how many of each problem's rows are in no violating pair."""
        self.error = np.zeros(rows)
        self.travel = np.zeros(len(duals))
        """Σ|Δβ| since `error`, the bound on each row's f, was last brought up to date."""
        if duals.beta.any():
            self.travel += np.add.reduceat(np.abs(self.weights), duals.offsets[:-1])
            self.add_change(Spans.between(duals.rows, duals.offsets), self.weights, self.active.f)

    @property
    def dtype(self) -> np.dtype[np.floating]:
        return self.kernel.dtype

    @property
    def weights(self) -> Array:
        return row_weights(self.active)

    def by_row(self, array: Array) -> Array:
        return array.reshape(-1, 1 << self.active.shift)

    def add_products(self, targets: Spans, sources: Spans, weights: Array, out: Array) -> None:
        if len(jobs := (targets.sizes * sources.sizes).nonzero()[0]):
            self.kernel.add_products(targets.jobs(jobs), sources.jobs(jobs), weights, out)

    def add_change(self, targets: Spans, change: Array, out: Array) -> None:
        """Add K · change, given for all the active rows."""
        used = change != 0
        self.add_products(targets, Spans.selected(used, self.active.rows, self.active.offsets), change[used], out)

    def survey(self, problems: Array) -> Survey:
        active, survey = self.active, self.latest
        cycles = 6 * len(active.beta) / len(self.sizes)
        parallel_ranges(lambda start, stop: take_survey(active, problems[start:stop], survey), len(problems), cycles)
        if self.shelves:
            survey.mass[problems, :2] += self.shelved_mass[problems]
        return survey

    def advance(self, plan: Round) -> Outcome:
        return solve_round(self.kernel, self.active, self.latest, plan, self.workspace, self.idle, self.travel)

    def shrink(self, problems: Array) -> None:
        active, idle = self.active, self.idle[problems]
        if not self.shrinking or idle.max() < FEWEST_TO_SHRINK:
            return
        sizes = np.diff(active.offsets)
        least = np.full(len(sizes), np.inf)
        least[problems] = np.maximum(SHRINK_SHARE * sizes[problems], FEWEST_TO_SHRINK)
        if (ripe := self.idle >= least).any():
            keep = self.within(self.latest.bottom, self.latest.top, 0.0)
            ripe &= np.add.reduceat(~keep, active.offsets[:-1], dtype=np.int64) >= least
            self.idle[self.idle >= least] = 0
            if ripe.any():
                self.shelve(keep | np.repeat(~ripe, sizes))

    def within(self, low: Array, high: Array, error: Array | float) -> Array:
        """The rows with a variable that can rise from above its group's `low`, or fall from below its `high`."""
        active = self.active
        which = np.repeat(2 * np.arange(len(low)), np.diff(active.offsets) << active.shift) + active.group
        upper, lower = ((self.by_row(active.target) - (active.f + e)[:, None]).reshape(-1) for e in (-error, error))
        inside = (active.beta < active.hi) & (upper >= low.take(which))
        inside |= (active.beta > active.lo) & (lower <= high.take(which))
        rows: Array = inside[::2] | inside[1::2] if active.shift else inside
        return rows

    def shelve(self, keep: Array) -> None:
        before, kept = self.active, np.flatnonzero(keep)
        self.shelves.append(Shelf(before, kept, self.shelved_mass))
        per_row = (array[kept] for array in before[1:4])
        per_variable = (self.by_row(array).take(kept, axis=0).reshape(-1) for array in before[4:9])
        self.active = Active._make([kept.searchsorted(before.offsets), *per_row, *per_variable, before.shift])
        mass = np.abs(row_weights(before)) * before.scale
        mass[kept] = 0
        sums = np.add.reduceat(np.column_stack([mass, mass * mass]), before.offsets[:-1])
        self.shelved_mass = self.shelved_mass + sums

    def unshelve(self) -> Array:
        """Bring all rows back, adding to each what has changed since it left. Returns the problems that had any."""
        shrunk = np.flatnonzero(np.diff(self.active.offsets) < self.sizes)
        while self.shelves:
            before, kept, self.shelved_mass = self.shelves.pop()
            settled = row_weights(before)
            before.f[kept] = self.active.f
            self.by_row(before.beta)[kept] = self.by_row(self.active.beta)
            self.active, away = before, np.ones(len(before.rows), bool)
            away[kept] = False
            f = before.f[away]
            self.add_change(Spans.selected(away, before.rows, before.offsets), self.weights - settled, f)
            before.f[away] = f
        self.idle[:] = self.sizes
        return shrunk

    def verify(self, aim: Array) -> Array:
        if self.shelves and len(shrunk := self.unshelve()):
            return shrunk
        active, starts = self.active, self.active.offsets[:-1]
        survey = self.survey(np.arange(len(self.sizes)))
        self.error += self.kernel.error[active.rows] * np.repeat(self.travel, self.sizes)
        self.travel[:] = 0
        was_rough, self.kernel = self.kernel is not self.kernels.exact, self.kernels.exact

        # Recompute the rows whose error matters, and might put them on the wrong side of a threshold.
        # A fit as loose as a calibration fold's has room under its tol for float32's error.
        tiny = 0.0 if was_rough else np.maximum(1e-6 * aim, survey.noise(self.dtype))
        negligible = np.where(
            (aim > LOOSE_AIM) & (survey.violation <= aim * (1.0 if was_rough else ROUGH_AIM)), aim / 30, tiny
        )
        doubtful = self.error > np.repeat(negligible, self.sizes)
        if not doubtful.any():
            return np.arange(len(aim) if was_rough else 0)
        low, high = np.minimum(survey.top, survey.bottom), np.maximum(survey.top, survey.bottom)
        if was_rough and (loose := np.maximum.reduceat(self.error, starts) > LOOSE * aim).any():
            self.tighten(np.repeat(loose, self.sizes), self.within(low, high, 0.0))
            doubtful &= self.error > 0
        # At a small tol the objectives need more digits than float32 gives the bounded support vectors.
        doubtful &= self.within(low, high, self.error) | (np.repeat(aim < TIGHT_AIM, self.sizes) & (self.weights != 0))
        return np.flatnonzero(self.recompute(doubtful) + was_rough)

    def tighten(self, rows: Array, at_margin: Array) -> None:
        """The float32 bound adds every rounding with one sign, and in a large sum is loose a thousandfold.

        Measure the error at the margin and at an even sample of other rows, and allow `SAFETY` times the worst.
        """
        active, starts = self.active, self.active.offsets[:-1]
        place = np.arange(len(rows)) - np.repeat(starts, self.sizes)
        measured = rows & (at_margin | (place % np.repeat(self.sizes // PROBES + 1, self.sizes) == 0))
        rough, bound = active.f.copy(), self.error.copy()
        self.recompute(measured)
        with np.errstate(invalid="ignore", divide="ignore"):
            worst = np.fmax.reduceat(np.abs(active.f - rough) / bound, starts)
        factor = np.repeat(np.clip(SAFETY * worst, 1e-3, 1.0), self.sizes)
        self.error = np.where(rows & ~measured, bound * factor, self.error)

    def recompute(self, rows: Array) -> Array:
        """Work f out from β for these rows. Returns how many each problem had."""
        active, weights = self.active, self.weights
        targets = Spans.selected(rows, active.rows, active.offsets)
        if len(targets.rows):
            # Summed a class at a time, the terms would pile up before they cancel, and so would their rounding.
            used = np.flatnonzero(weights)
            owner = active.offsets.searchsorted(used, side="right") - 1
            used = used[np.argsort(owner + scattered(used - active.offsets[owner]) / 2)]
            sources = Spans.between(active.rows[used], owner.searchsorted(np.arange(len(active.offsets))))
            f = np.zeros(len(targets.rows))
            self.add_products(targets, sources, weights[used], f)
            active.f[rows], self.error[rows] = f, 0.0
        return targets.sizes

    def solutions(self, survey: Survey, steps: Array, status: Array) -> Solutions:
        active, threshold = self.active, survey.threshold
        starts, counts = active.offsets[:-1] << active.shift, self.sizes << active.shift
        f = np.repeat(active.f, 1 << active.shift)
        excess = active.target - f - threshold.take(np.repeat(2 * np.arange(len(starts)), counts) + active.group)
        room = np.where(excess > 0, active.hi, active.lo) - active.beta
        if (unbounded := np.abs(room) > UNBOUNDED / 2).any():  # any box that holds β strictly gives the same problem
            largest = np.repeat(np.maximum.reduceat(np.abs(active.beta), starts), counts)
            room = np.where(unbounded, np.sign(room) * largest, room)
        dual, gap = (np.add.reduceat(terms, starts) for terms in (active.beta * (active.target - f / 2), room * excess))
        noise, violation = survey.noise(self.dtype), survey.joint_violation if self.by_margin else survey.violation
        error = 8 * np.maximum.reduceat(self.kernel.error[active.rows] * (self.weights != 0), active.offsets[:-1])
        error *= np.add.reduceat(np.abs(active.beta), starts)
        beta, inside = self.by_row(active.beta), self.by_row((active.beta > active.lo) & (active.beta < active.hi))
        free = np.add.reduceat(
            (inside[:, 0] | inside[:, -1]) & (self.weights != 0), active.offsets[:-1], dtype=np.int64
        )
        return Solutions(beta, active.f, threshold, violation, noise, error, dual, gap, free, steps, status)
