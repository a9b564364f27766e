"""Fits the same tasks under several formulations, each C starting from the solution at the C below."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from concurrent.futures import Future
from dataclasses import replace
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from widemargin.kernels.measures import ResidentKernel
from widemargin.machine.arrays import Array
from widemargin.machine.threads import parallel_map
from widemargin.solvers.control import NO_LIMIT
from widemargin.solvers.dual.loop import solve
from widemargin.solvers.dual.resident import ResidentState
from widemargin.training.fitting import Fitter
from widemargin.training.formulations import Formulation, NuTube, SoftMargin, Tube
from widemargin.training.tasks import Fits, Tasks

CHAIN_ENTRIES = 2**14
LONG_STEP = 8  # as a ratio of Cs
LONG_TASK = 1500  # entries: long enough to hide Python's overhead on its own


class Reached(NamedTuple):
    """A solution at some C. A resident one keeps all its multipliers, and a bound on the error of each f."""

    C: float
    fits: Fits
    beta: Array | None = None
    error: Array | None = None


def fit_paths(fitter: Fitter, forms: Sequence[Formulation], tasks: Tasks) -> list[Fits | ValueError]:
    """The fits under each form, or the error with which it refused the tasks. `Formulation.check` is the caller's."""
    order = sorted(range(len(forms)), key=lambda n: getattr(forms[n], "C", 0.0))
    latest: dict[Hashable, int] = {}
    before = {}
    # A fit that may be cut short starts cold, or its score would be that of a better model than the refit.
    for n in order if fitter.control.max_iter == NO_LIMIT else ():
        if isinstance(form := forms[n], SoftMargin | Tube | NuTube) and np.isfinite(form.C):
            before[n], latest[replace(form, C=1.0)] = latest.get(replace(form, C=1.0)), n

    is_resident = isinstance(fitter.source.kernels.rough, ResidentKernel) and not repeats_a_row(tasks)
    chains = cut_into_chains(tasks) if is_resident else [tasks]
    steps: dict[tuple[int, int], Future[Reached | ValueError]] = {
        step: Future() for step in product(order, range(len(chains)))
    }

    def take(step: tuple[int, int]) -> None:
        """Steps are claimed in order, so the one that this waits for is already under way."""
        n, chain = step
        try:
            earlier = None if (below := before.get(n)) is None else steps[below, chain].result()
            reach = reach_resident if is_resident else reach_by_blocks
            steps[step].set_result(
                reach(fitter, forms[n], chains[chain], earlier if isinstance(earlier, Reached) else None)
            )
        except ValueError as error:
            steps[step].set_result(error)
        finally:
            steps[step].cancel()  # if it failed, so that no other waits for ever

    if is_resident:
        parallel_map(take, steps)
    else:  # the fitter has its own use for the threads
        for step in steps:
            take(step)

    def gathered(n: int) -> Fits | ValueError:
        results = [steps[n, chain].result() for chain in range(len(chains))]
        errors = [each for each in results if isinstance(each, ValueError)]
        return errors[0] if errors else Fits.joined([each.fits for each in results if isinstance(each, Reached)])

    return [gathered(n) for n in range(len(forms))]


def repeats_a_row(tasks: Tasks) -> bool:
    """As a bootstrap sample does, whose rows then cannot each have a place of their own in the matrix."""
    keys = tasks.spread(np.arange(len(tasks.sizes))) * (tasks.rows.max() + 1) + tasks.rows
    return not np.diff(np.sort(keys, kind="stable")).all()


def cut_into_chains(tasks: Tasks) -> list[Tasks]:
    sizes = tasks.sizes
    cuts = np.flatnonzero(np.diff(tasks.offsets[:-1] // CHAIN_ENTRIES) | (sizes[1:] >= LONG_TASK)) + 1
    return [tasks.between(*ends) for ends in pairwise([0, *cuts.tolist(), len(sizes)])]


def best_scale(form: Formulation, tasks: Tasks, earlier: Reached) -> Array:
    """For each task, the multiple of an earlier solution to start from: tᵀβ / βᵀKβ, as far as the larger box allows."""
    fits, ratio = earlier.fits, getattr(form, "C", 1.0) / earlier.C
    if isinstance(form, NuTube):  # the sums that it holds fixed grow with C
        return np.full(len(fits.dual), ratio)
    curvature = tasks.total(fits.coef * fits.f)
    best = np.divide(fits.dual, curvature, out=np.full(len(curvature), ratio), where=curvature > 0) + 0.5
    support = tasks.total((fits.coef != 0).astype(int))
    # Free multipliers hardly change with C. Where they are the most, scaling them would undo more than it gains.
    # Bounded ones that cannot follow a long step in C must mostly be taken back, which is more work than a cold start.
    is_outgrown = (ratio >= LONG_STEP) & (4 * fits.free < support) & (2 * best < ratio)
    return np.select([2 * fits.free > support, is_outgrown], [1.0, 0.0], np.clip(best, 1, ratio))


def is_final(form: Formulation, earlier: Reached) -> bool:
    """A solution with no multiplier at its upper bound is the solution for every larger C too."""
    fits = earlier.fits
    return not isinstance(form, NuTube) and not fits.status.any() and np.count_nonzero(fits.coef) == fits.free.sum()


def reach_by_blocks(fitter: Fitter, form: Formulation, tasks: Tasks, earlier: Reached | None) -> Reached:
    start = None if earlier is None else earlier.fits.coef * tasks.spread(best_scale(form, tasks, earlier))
    return Reached(getattr(form, "C", 1.0), fitter.fit(form, tasks, start))


def reach_resident(fitter: Fitter, form: Formulation, tasks: Tasks, earlier: Reached | None) -> Reached:
    """The earlier f scales with its multipliers, so the start costs no kernel values."""
    if earlier is not None and is_final(form, earlier):
        fits, widening = earlier.fits, getattr(form, "C", 1.0) - earlier.C
        gap = fits.gap + widening * tasks.total(tasks.weight) * fits.violation  # at most
        return earlier._replace(C=getattr(form, "C", 1.0), fits=fits._replace(gap=gap, steps=0 * fits.steps))
    duals, known = form.pose(tasks), None
    if earlier is not None and earlier.beta is not None and earlier.error is not None:
        scale = tasks.spread(best_scale(form, tasks, earlier))
        beta = earlier.beta * scale[:, None]
        bound = duals.lo + duals.hi  # one of them is zero
        duals = replace(duals, beta=np.where(beta / bound > 1 - 1e-15, bound, beta))
        known = earlier.fits.f * scale, earlier.error * scale
    state = ResidentState(fitter.source.kernels, duals, fitter.source.workspace, known)
    solved = solve(state, fitter.control)
    return Reached(getattr(form, "C", 1.0), form.read(tasks, solved), solved.beta, state.error + state.tolerated)
