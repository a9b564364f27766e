"""Exact leave-one-out predictions of a C-SVC, from one fit and only the refits that cannot be proved needless.

In a pair of classes with a positive semidefinite kernel, take a row with multiplier α and margin m = y·f(x).

- If α = 0, the other multipliers are still optimal without the row, and so is the bias if one of them is free.
- If α > 0, leaving the row out can only lower m. So a row that was wrong stays wrong.
- It lowers m by at most α·D², where D is the row's greatest distance from another in feature space, provided that the
  free support vectors have room to take over α. This is Joachims' ξα bound; without that room the bias can jump.

Where these leave a sign open that could change the row's vote, the pair is solved without the row: by following the
optimum from the full fit (see `removal`), and where that fails by the ordinary solver.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from widemargin.kernels.base import Spans, running_total
from widemargin.kernels.custom import evaluate, take_rows
from widemargin.kernels.functions import KernelFunction
from widemargin.kernels.fused import FusedKernel
from widemargin.machine.arrays import Array
from widemargin.solvers.control import Control, Progress
from widemargin.training import voting
from widemargin.training.fitting import Fitter
from widemargin.training.formulations import Formulation, bounds
from widemargin.training.model import VALUES_AT_A_TIME
from widemargin.training.removal import LARGEST_CORE, Optimum
from widemargin.training.sources import KernelChoice, Source
from widemargin.training.tasks import Tasks, class_pairs
from widemargin.training.train import Data, Settings, assemble

ENTRIES_AT_A_TIME = 2**19
FINER = 1 / 8  # of tol, for the full fit, which leaves the rest of tol to the paths from it
DOUBT = 4  # times tol: how far from zero a margin must be for its sign to count as known
LOST = 1e-300  # the margin by which a class loses its pairs once its only row is gone, which breaks no tie


class LeaveOneOut:
    """The full fit. `solved` counts the pairs solved without a row, and `certificates` are the ordinary solver's."""

    def __init__(self, form: Formulation, C: float, data: Data, settings: Settings, control: Control) -> None:
        self.form, self.data, self.progress = form, data, control.progress
        kernel, rows = settings.resolve(data.X, data.weights)
        self.tasks = tasks = data.tasks()
        source = Source.of(kernel, rows, data.segments, int(tasks.sizes.max()), settings.cache_size, settings.device)
        self.fitter = Fitter(source, replace(control, progress=Progress()), settings.shrinking)
        self.fits, self.definite = self.fitter.fit(form, tasks), source.is_definite(np.unique(tasks.rows))
        self.certificates = list(self.fits.certificates(self.definite))
        self.shortcuts = self.definite and all(each.converged for each in self.certificates)
        if self.shortcuts:
            finer = replace(self.fitter, control=replace(self.fitter.control, tol=FINER * control.tol))
            refined = finer.fit(form, tasks, self.fits.coef)
            self.fits = refined if refined.violation.max() <= control.tol else self.fits
        self.model = assemble(kernel, data, tasks, self.fits).on(settings.device)
        self.bound, self.block, self.solved = bounds(tasks, C), blocks_of(kernel, rows), 0
        self.pair = tasks.spread(np.arange(len(tasks.sizes)))
        self.side = 2 * self.pair + (tasks.y < 0)
        self.fall = self.greatest_fall() if self.shortcuts else np.full(len(self.pair), np.inf)

    def greatest_fall(self) -> Array:
        """For each entry, the most that its margin can fall when it is left out."""
        tasks, alpha, bound, kernel = self.tasks, np.abs(self.fits.coef), self.bound, self.model.kernel
        scale = self.fitter.source.kernels.exact.scale[tasks.rows]
        largest = tasks.spread(np.maximum.reduceat(scale, tasks.offsets[:-1]))
        never_negative = isinstance(kernel, KernelFunction) and kernel.measure.difference is not None
        reach = scale**2 + largest**2 if never_negative else (scale + largest) ** 2

        # A row's α is taken over by those of its own class that can rise, and those of the other that can fall.
        free = (alpha > 0) & (alpha < bound)
        rise, fall = (np.minimum(room, alpha.max()) * free for room in (bound - alpha, alpha))
        room = np.bincount(self.side, rise)[self.side] - rise + np.bincount(self.side, fall)[self.side ^ 1]
        # With no free row the bias is midway between two rows, and of those with α = 0 only the nearest can be one.
        level = np.where(alpha == 0, tasks.y * self.fits.f, np.inf)
        nearest = np.minimum.reduceat(level, np.flatnonzero(np.diff(self.side, prepend=-1)))[self.side]
        idle = level > nearest + DOUBT * self.fitter.control.tol
        return np.where((room > alpha * (1 + 1e-9)) | ((alpha == 0) & idle), alpha * reach, np.inf)

    def codes(self, break_ties: bool) -> Array:
        """The class of each row by the model that is fitted to all the others."""
        rows, step = len(self.data.weights), max(1, VALUES_AT_A_TIME // len(self.model.intercept))
        parts = (slice(top, min(top + step, rows)) for top in range(0, rows, step))
        return np.concatenate([self.vote(part, break_ties and len(self.model.counts) > 2) for part in parts])

    def vote(self, part: slice, break_ties: bool) -> Array:
        tasks, classes, doubt = self.tasks, len(self.model.counts), DOUBT * self.fitter.control.tol
        decisions = self.model.decisions(take_rows(self.data.X, part))
        entries = np.flatnonzero((tasks.rows >= part.start) & (tasks.rows < part.stop))
        row, pair, y, fall = tasks.rows[entries] - part.start, self.pair[entries], tasks.y[entries], self.fall[entries]
        alone = np.bincount(self.side)[self.side[entries]] == 1
        decisions[row[alone], pair[alone]] = -LOST * y[alone]
        margin, changes = y * decisions[row, pair], (fall > 0) & ~alone
        stays_wrong = (margin < -doubt) & (self.fits.coef[entries] != 0) & self.shortcuts
        unknown = changes & ~stays_wrong & (margin - fall <= doubt)

        signs = np.where(decisions > 0, 2.0, -2.0)
        signs[row[unknown], pair[unknown]] = 0
        if break_ties:  # only a class that wins all its pairs is safe from a tie, which the values themselves settle
            i, j = class_pairs(classes)
            wins = [(signs[:, i == code] > 0).all(1) & (signs[:, j == code] < 0).all(1) for code in range(classes)]
            open_rows = ~np.any(wins, axis=0)
        else:
            open_rows = voting.winners(signs, classes, np.ones(len(signs)), np.ones(signs.shape[1])) < 0
        needed = np.flatnonzero(open_rows[row] & (changes if break_ties else unknown))

        found = self.margins_without(entries[needed], -np.inf if break_ties else -doubt, part)
        decisions[row[needed], pair[needed]] = y[needed] * found
        if break_ties:
            codes: Array = voting.one_against_rest(decisions, classes).argmax(axis=1)
            return codes
        return voting.winners(decisions, classes, np.zeros(len(decisions)), self.model.mass).astype(np.intp)

    def margins_without(self, entries: Array, enough: float, part: slice) -> Array:
        """Each entry's margin once it is left out. One that is below `enough` may be lower still."""
        margins, self.solved = np.full(len(entries), np.nan), self.solved + len(entries)
        share, whole = (part.stop - part.start) / max(len(entries), 1), len(self.data.weights)
        largest_core = min(LARGEST_CORE, int(self.fitter.source.workspace.most_values**0.5))

        def report() -> None:
            done = part.start + share * np.count_nonzero(~np.isnan(margins))
            self.progress.report(self, done / whole, self.certificates[-1].violation)

        for pair in np.unique(self.pair[entries]) if self.shortcuts else ():
            optimum, members = self.optimum(pair), np.flatnonzero(self.pair[entries] == pair)
            for batch in np.array_split(members, -(-len(members) // max(1, largest_core // 4))):
                if self.fitter.control.seconds_left > 0:
                    places = entries[batch] - self.tasks.offsets[pair]
                    margins[batch] = optimum.margins_without(places, enough, largest_core)
                    report()
        rest, step = np.flatnonzero(np.isnan(margins)), max(1, ENTRIES_AT_A_TIME // int(self.tasks.sizes.max()))
        for batch in (rest[first : first + step] for first in range(0, len(rest), step)):
            margins[batch] = self.tasks.y[entries[batch]] * self.refit(entries[batch])
            report()
        return margins

    def optimum(self, pair: int) -> Optimum:
        task, entries = self.tasks.between(pair, pair + 1), slice(*self.tasks.offsets[pair : pair + 2])
        beta, limit, g = self.fits.coef[entries], task.y * self.bound[entries], self.fits.bias[pair] - task.y
        self.add_values(Spans.between(task.rows, task.offsets), task, beta, g)
        lo, hi, tol = np.minimum(limit, 0), np.maximum(limit, 0), self.fitter.control.tol
        return Optimum(lambda i, j: self.block(task.rows[i], task.rows[j]), task.y, lo, hi, beta, g, tol)

    def refit(self, entries: Array) -> Array:
        """Each entry's decision value, by its pair fitted without it."""
        tasks, pairs = self.tasks, self.pair[entries]
        spans = Spans(tasks.rows, tasks.offsets[pairs], tasks.offsets[pairs + 1])
        kept = spans.positions()
        kept = kept[kept != np.repeat(entries, spans.sizes)]
        others = Tasks(tasks.rows[kept], running_total(spans.sizes - 1), tasks.y[kept], tasks.weight[kept])
        # An indefinite kernel has many local optima, and only a cold start finds the one that `fit` would.
        fits = self.fitter.fit(self.form, others, self.fits.coef[kept] if self.shortcuts else None)
        self.certificates += fits.certificates(self.definite)
        values = fits.bias.copy()
        self.add_values(Spans.between(tasks.rows[entries], np.arange(len(entries) + 1)), others, fits.coef, values)
        return values

    def add_values(self, targets: Spans, tasks: Tasks, coef: Array, out: Array) -> None:
        sources = Spans.selected(coef != 0, tasks.rows, tasks.offsets)
        self.fitter.source.kernels.exact.add_products(targets, sources, coef[coef != 0], out)


def blocks_of(kernel: KernelChoice, rows: Any) -> Callable[[Array, Array], Array]:
    """A function that gives K[I, J] in float64."""
    if callable(kernel):
        return lambda i, j: evaluate(kernel, take_rows(rows, i), take_rows(rows, j)).copy()
    if not isinstance(kernel, KernelFunction):
        return lambda i, j: rows[np.ix_(i, j)].astype(np.float64, copy=False)
    fused = FusedKernel(kernel, rows)

    def block(i: Array, j: Array) -> Array:
        tiles = fused.cross_tiles(*(Spans.between(each, np.array([0, len(each)])) for each in (i, j)))
        return np.ascontiguousarray(tiles.matrix(0, len(i))[:, : len(j)])

    return block
