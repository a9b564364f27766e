"""The dual state in memory: multipliers, residuals, and the rows that are set aside."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from widemargin.kernels.base import Kernel, Kernels, Spans
from widemargin.machine.arrays import Array, scattered
from widemargin.machine.segments import Segments
from widemargin.machine.threads import parallel_ranges
from widemargin.solvers.dual.blocks import Workspace, solve_round
from widemargin.solvers.dual.loop import ROUGH_AIM, Outcome, Round, in_bundles
from widemargin.solvers.dual.problem import UNBOUNDED, Duals, Solutions
from widemargin.solvers.dual.survey import Active, Survey, conclude, row_weights, take_survey

SHRINK_SHARE = 0.4  # of the active rows, which must be idle for packing the rest anew to pay
LOOSE = 10  # times the aim: an error bound this wide takes in many rows besides the free ones
LOOSE_AIM, TIGHT_AIM = 0.02, 2e-5
PROBES, SAFETY = 128, 16


class Shelf(NamedTuple):
    """The active rows as they were before some were set aside, with the β that the f of those is for."""

    before: Active
    kept: Array
    mass: Array


class MemoryState:
    """Implements `loop.State`. All but `look_over` and `advance` also serves a GPU, given its `segments`."""

    segments = Segments()
    fewest_to_shrink = 256
    batch_entries = (2**13, 2**15)
    """The fewest rows of a batch that hide a round's overhead, and the most that are of any gain."""

    def __init__(self, kernels: Kernels, duals: Duals, workspace: Workspace, shrinking: bool = True) -> None:
        self.kernels, self.shrinking, self.workspace = kernels, shrinking, workspace
        # Float32 holds the multipliers of a product. Those of a hard margin are bounded by their sums.
        in_range = 1e-15 < (duals.beta if duals.by_margin else duals.hi).max() < 1e15
        self.kernel: Kernel = kernels.rough if kernels.rough and in_range else kernels.exact
        self.sizes, self.by_margin, self.grouped = duals.sizes, duals.by_margin, duals.group.any()
        rows, width = duals.target.shape
        put, zeros = self.segments.put, self.segments.zeros
        flat = [put(array.reshape(-1)) for array in (duals.target, duals.lo, duals.hi, duals.group, duals.beta.copy())]
        per_row = [numbers := put(duals.rows), put(kernels.exact.scale)[numbers], zeros(rows)]
        self.active = Active._make([duals.offsets, *per_row, *flat, width - 1])
        self.shelves: list[Shelf] = []
        self.shelved_mass = np.zeros((len(duals), 2))
        self.latest = Survey.empty(len(duals))
        self.idle = np.zeros(len(duals), np.int64)
        """About how many of each problem's rows are in no violating pair."""
        self.error = zeros(rows)
        self.travel = np.zeros(len(duals))
        """Σ|Δβ| since `error`, the bound on each row's f, was last brought up to date."""
        if duals.beta.any():
            self.travel += self.segments.total(np.abs(self.weights), duals.offsets)
            self.add_change(Spans.between(numbers, duals.offsets), self.weights, self.active.f)

    @property
    def dtype(self) -> np.dtype[np.floating]:
        return self.kernel.dtype

    @property
    def weights(self) -> Array:
        return row_weights(self.active)

    @property
    def unit_error(self) -> Array:
        """The error of a product's entry for each active row, for a unit of Σ|weights|."""
        error: Array = self.segments.put(self.kernel.error)[self.active.rows]
        return error

    def spread(self, values: Array) -> Array:
        """From a value for each problem, one for each active row."""
        return self.segments.spread(values, self.active.offsets)

    def of_group(self, values: Array) -> Array:
        """From a value for each problem and group, one for each active variable."""
        offsets = self.active.offsets << self.active.shift
        first = self.segments.spread(values[:, 0], offsets)
        return (
            np.where(self.active.group, self.segments.spread(values[:, 1], offsets), first) if self.grouped else first
        )

    def by_row(self, array: Array) -> Array:
        return array.reshape(-1, 1 << self.active.shift)

    def add_products(self, targets: Spans, sources: Spans, weights: Array, out: Array) -> None:
        if len(jobs := (targets.sizes * sources.sizes).nonzero()[0]):
            self.kernel.add_products(targets.jobs(jobs), sources.jobs(jobs), weights, out)

    def add_change(self, targets: Spans, change: Array, out: Array) -> None:
        """Add K · change, given for all the active rows."""
        used, offsets = self.segments.select(change != 0, self.active.offsets)
        self.add_products(targets, Spans.between(self.active.rows[used], offsets), change[used], out)

    def survey(self, problems: Array) -> Survey:
        self.look_over(problems)
        conclude(self.latest, self.shelved_mass, float(np.finfo(self.dtype).eps), problems)
        return self.latest

    def look_over(self, problems: Array) -> None:
        active, survey = self.active, self.latest
        cycles = 6 * len(active.beta) / len(self.sizes)
        parallel_ranges(lambda start, stop: take_survey(active, problems[start:stop], survey), len(problems), cycles)

    def advance(self, plan: Round) -> Outcome:
        return in_bundles(self.advance_alike, plan.basis > 0, plan)

    def advance_alike(self, plan: Round) -> Outcome:
        """For problems that use one method."""
        kernel = self.kernel_for(plan)
        return solve_round(kernel, self.active, self.latest, plan, self.workspace, self.idle, self.travel)

    def kernel_for(self, plan: Round) -> Kernel:
        """A Cholesky factor needs values in float64, whatever the residuals were computed in."""
        return self.kernels.exact if plan.basis[0] else self.kernel

    def shrink(self, problems: Array) -> None:
        active, idle = self.active, self.idle[problems]
        if not self.shrinking or idle.max() < self.fewest_to_shrink:
            return
        sizes = np.diff(active.offsets)
        least = np.full(len(sizes), np.inf)
        least[problems] = np.maximum(SHRINK_SHARE * sizes[problems], self.fewest_to_shrink)
        if (ripe := self.idle >= least).any():
            keep = self.within(self.latest.bottom, self.latest.top, 0.0)
            ripe &= self.segments.total(~keep, active.offsets) >= least
            self.idle[self.idle >= least] = 0
            if ripe.any():
                self.shelve(keep | self.spread(~ripe))

    def within(self, low: Array, high: Array, error: Array | float) -> Array:
        """The rows with a variable that can rise from above its group's `low`, or fall from below its `high`."""
        active = self.active
        upper, lower = ((self.by_row(active.target) - (active.f + e)[:, None]).reshape(-1) for e in (-error, error))
        inside = (active.beta < active.hi) & (upper >= self.of_group(low))
        inside |= (active.beta > active.lo) & (lower <= self.of_group(high))
        rows: Array = inside[::2] | inside[1::2] if active.shift else inside
        return rows

    def shelve(self, keep: Array) -> None:
        before = self.active
        kept, offsets = self.segments.select(keep, before.offsets)
        self.shelves.append(Shelf(before, kept, self.shelved_mass))
        per_row = (array[kept] for array in before[1:4])
        per_variable = (self.by_row(array).take(kept, axis=0).reshape(-1) for array in before[4:9])
        self.active = Active._make([offsets, *per_row, *per_variable, before.shift])
        mass = np.abs(row_weights(before)) * before.scale
        mass[kept] = 0
        sums = np.column_stack([self.segments.total(terms, before.offsets) for terms in (mass, mass * mass)])
        self.shelved_mass = self.shelved_mass + sums

    def unshelve(self) -> Array:
        """Bring all rows back, adding to each what has changed since it left. Returns the problems that had any."""
        shrunk = np.flatnonzero(np.diff(self.active.offsets) < self.sizes)
        while self.shelves:
            before, kept, self.shelved_mass = self.shelves.pop()
            settled = row_weights(before)
            before.f[kept] = self.active.f
            self.by_row(before.beta)[kept] = self.by_row(self.active.beta)
            self.active, stayed = before, self.segments.zeros(len(before.rows), bool)
            stayed[kept] = True
            away, offsets = self.segments.select(~stayed, before.offsets)
            f = self.segments.zeros(len(away), float)
            self.add_change(Spans.between(before.rows[away], offsets), self.weights - settled, f)
            before.f[away] += f
        self.idle[:] = self.sizes
        return shrunk

    def verify(self, aim: Array) -> Array:
        if self.shelves and len(shrunk := self.unshelve()):
            return shrunk
        segments, offsets, survey = self.segments, self.active.offsets, self.latest
        self.error += self.unit_error * self.spread(self.travel)
        self.travel[:] = 0
        was_rough, self.kernel = self.kernel is not self.kernels.exact, self.kernels.exact

        # Recompute the rows whose error matters, and might put them on the wrong side of a threshold.
        # A fit as loose as a calibration fold's has room under its tol for float32's error.
        tiny = 0.0 if was_rough else np.maximum(1e-6 * aim, survey.noise)
        negligible = np.where(
            (aim > LOOSE_AIM) & (survey.violation <= aim * (1.0 if was_rough else ROUGH_AIM)), aim / 30, tiny
        )
        doubtful = self.error > self.spread(negligible)
        if not doubtful.any():
            return np.arange(len(aim) if was_rough else 0)
        low, high = np.minimum(survey.top, survey.bottom), np.maximum(survey.top, survey.bottom)
        if was_rough and (loose := segments.largest(self.error, offsets) > LOOSE * aim).any():
            self.tighten(self.spread(loose), self.within(low, high, 0.0))
            doubtful &= self.error > 0
        # At a small tol the objectives need more digits than float32 gives the bounded support vectors.
        doubtful &= self.within(low, high, self.error) | (self.spread(aim < TIGHT_AIM) & (self.weights != 0))
        return np.flatnonzero(self.recompute(doubtful) + was_rough)

    def tighten(self, rows: Array, at_margin: Array) -> None:
        """The float32 bound adds every rounding with one sign, and in a large sum is loose a thousandfold.

        Measure the error at the margin and at an even sample of other rows, and allow `SAFETY` times the worst.
        """
        active = self.active
        place = self.segments.put(np.arange(len(rows))) - self.spread(active.offsets[:-1])
        measured = rows & (at_margin | (place % self.spread(self.sizes // PROBES + 1) == 0))
        rough, bound = active.f.copy(), self.error.copy()
        self.recompute(measured)
        with np.errstate(invalid="ignore", divide="ignore"):
            worst = self.segments.largest(np.abs(active.f - rough) / bound, active.offsets)
        factor = self.spread(np.clip(SAFETY * worst, 1e-3, 1.0))
        self.error = np.where(rows & ~measured, bound * factor, self.error)

    def recompute(self, rows: Array) -> Array:
        """Work f out from β for these rows. Returns how many each problem had."""
        active, segments, weights = self.active, self.segments, self.weights
        rows, offsets = segments.select(rows, active.offsets)
        targets = Spans.between(active.rows[rows], offsets)
        if len(rows):
            # Summed a class at a time, the terms would pile up before they cancel, and so would their rounding.
            used, offsets = segments.select(weights != 0, active.offsets)
            owner, first = (
                segments.spread(each, offsets) for each in (np.arange(len(self.sizes)), active.offsets[:-1])
            )
            used = used[(owner + scattered(used - first) / 2).argsort()]
            sources, f = Spans.between(active.rows[used], offsets), segments.zeros(len(rows))
            self.add_products(targets, sources, weights[used], f)
            active.f[rows], self.error[rows] = f, 0.0
        return targets.sizes

    def solutions(self, tol: float, steps: Array, status: Array) -> Solutions:
        active, segments, survey, threshold = self.active, self.segments, self.latest, self.latest.threshold
        offsets, used = active.offsets << active.shift, self.weights != 0
        f = np.repeat(active.f, 1 << active.shift)
        excess = active.target - f - self.of_group(threshold)
        room = np.where(excess > 0, active.hi, active.lo) - active.beta
        if (unbounded := np.abs(room) > UNBOUNDED / 2).any():  # any box that holds β strictly gives the same problem
            largest = segments.spread(segments.largest(np.abs(active.beta), offsets), offsets)
            room = np.where(unbounded, np.sign(room) * largest, room)
        dual, gap = (segments.total(terms, offsets) for terms in (active.beta * (active.target - f / 2), room * excess))
        noise, violation = survey.noise, survey.joint_violation if self.by_margin else survey.violation
        error = 8 * segments.largest(self.unit_error * used, active.offsets)
        error *= segments.total(np.abs(active.beta), offsets)
        leeway = np.minimum(np.minimum(error, 8 * noise + 1e-9), np.where(status, np.inf, tol - violation))
        inside = self.by_row((active.beta > active.lo) & (active.beta < active.hi))
        free = segments.total((inside[:, 0] | inside[:, -1]) & used, active.offsets).astype(np.int64)
        beta, f = self.by_row(segments.get(active.beta)), segments.get(active.f)
        return Solutions(beta, f, threshold, violation, noise, leeway, dual, gap, free, steps, status)
