"""The record of a search: the candidates that it has tried, and how each did."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import nullcontext
from typing import Any

import numpy as np

from widemargin.estimators.reporting import TrivialModelWarning
from widemargin.kernels.custom import count_rows
from widemargin.machine.arrays import Array
from widemargin.selection.notices import ignoring, progress_of
from widemargin.selection.scoring import Scoring
from widemargin.selection.spreading import run_anywhere
from widemargin.selection.study import Outcome, Split, Study
from widemargin.selection.units import Outcomes, plan


class Trials:
    """`outcomes` has an entry for each split, candidate after candidate. The `search` gives the options."""

    def __init__(self, search: Any, study: Study, scoring: Scoring, splits: list[Split]) -> None:
        self.search, self.study, self.scoring, self.splits = search, study, scoring, splits
        self.candidates: list[dict[str, Any]] = []
        self.outcomes: list[Outcome] = []

    def add(self, settings: Iterable[dict[str, Any]]) -> None:
        candidates, folds = list(settings), len(self.splits)
        if not candidates:
            raise ValueError("No fits were performed. Were there no candidates?")
        ruled_out = self.screen(candidates)
        kept = {c: place for place, c in enumerate(c for c in range(len(candidates)) if c not in ruled_out)}
        if self.search.verbose:
            print(f"Fitting {folds} folds for each of {len(kept)} candidates, totalling {folds * len(kept)} fits")
        outcomes = self.cross_validate([candidates[c] for c in kept], self.splits)
        self.candidates += candidates
        self.outcomes += [
            outcomes[kept[c], s] if c in kept else ruled_out[c] for c in range(len(candidates)) for s in range(folds)
        ]
        if not any(each.verdicts or each.error for each in self.outcomes):
            raise ValueError(
                f"max_support_fraction={self.search.max_support_fraction} rules out every candidate: the smallest "
                f"share of support vectors is {min(each.support_fraction for each in self.outcomes):.3g}."
            )
        if not any(each.verdicts for each in self.outcomes):
            self.scoring.records(self.outcomes)  # raises their errors

    def cross_validate(self, candidates: list[dict[str, Any]], splits: list[Split]) -> Outcomes:
        search = self.search
        with (
            ignoring(category=TrivialModelWarning),  # any wide grid has such corners; the refit may warn
            progress_of(len(candidates) * len(splits), search.verbose) as advance,
        ):
            units = plan(self.study, search.estimator, candidates, splits)
            return run_anywhere(self.study, units, search.n_jobs, advance, search.pre_dispatch)

    def screen(self, candidates: list[dict[str, Any]]) -> dict[int, Outcome]:
        """Those that have too many support vectors when fitted to all the rows. Nothing else is kept of these fits."""
        if (limit := self.search.max_support_fraction) is None:
            return {}
        fits = self.cross_validate(candidates, [Split(np.arange(count_rows(self.study.X)), None)])
        return {c: fit for (c, _), fit in fits.items() if fit.support_fraction > limit}

    def means(self, values: list[float]) -> Array:
        """For each candidate, from a value for each outcome."""
        means: Array = np.reshape(values, (-1, len(self.splits))).mean(axis=1)
        return means

    @property
    def metrics(self) -> list[str] | None:
        """Their names, if the scorer gives several."""
        example = next(each.verdicts[0] for each in self.outcomes if each.verdicts)
        return list(example) if isinstance(example, dict) else None

    @property
    def deciding_metric(self) -> str:
        """The one that `refit` names, or else the first."""
        if (names := self.metrics) is None:
            return "score"
        self.search._check_refit_for_multimetric(names)
        return self.search.refit if self.search.refit in names else names[0]

    def best_after(self, settings: Iterable[dict[str, Any]]) -> dict[str, Any]:
        """Try more candidates, and return the best of all so far."""
        self.add(settings)
        metric = self.deciding_metric
        verdicts = (each.verdicts[0] if each.verdicts else np.nan for each in self.outcomes)
        means = self.means([each[metric] if isinstance(each, dict) else each for each in verdicts])
        return self.candidates[np.nan_to_num(means, nan=-np.inf).argmax()]

    def results(self) -> dict[str, Any]:
        """In the form of `cv_results_`."""
        records = self.scoring.records(self.outcomes)
        more = {"mean_support_fraction": self.means([each.support_fraction for each in self.outcomes])}
        is_sound = not any(each.error for each in self.outcomes) and np.isfinite(scores_of(self.outcomes)).all()
        is_noisy = is_sound and self.search.max_support_fraction is not None  # the ruled out have no scores
        with ignoring(message="One or more of the .* scores are non-finite") if is_noisy else nullcontext():
            return dict(self.search._format_results(self.candidates, len(self.splits), records, more))


def scores_of(outcomes: list[Outcome]) -> list[float]:
    verdicts = (verdict for each in outcomes for verdict in each.verdicts)
    return [score for each in verdicts for score in (each.values() if isinstance(each, dict) else [each])]
