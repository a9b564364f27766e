"""Scores fitted models with scikit-learn's scorers, and keeps the scores as its searches do."""

from __future__ import annotations

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics._scorer import _MultimetricScorer, _PassthroughScorer, _Scorer
from sklearn.model_selection._validation import _score, _warn_or_raise_about_fit_failures

from widemargin.selection.fits import SVMS
from widemargin.selection.metrics import Answers, plain_score
from widemargin.selection.study import Outcome


class Scoring(NamedTuple):
    """Judges by one of scikit-learn's scorers, several of them, or the user's own function."""

    scorer: Any
    error_score: float | str

    @property
    def is_blind(self) -> bool:
        scorers = self.scorer._scorers.values() if isinstance(self.scorer, _MultimetricScorer) else [self.scorer]
        return all(type(scorer) in (_Scorer, _PassthroughScorer) for scorer in scorers)

    def __call__(self, estimator: Any, X: Any, y: Any, params: dict[str, Any]) -> Any:
        if type(estimator) in SVMS and not params:
            with suppress(Exception):  # whatever is not plain, scikit-learn has its own way to treat
                answers = Answers(estimator, X, np.asarray(y))
                if isinstance(self.scorer, _MultimetricScorer):
                    return {name: plain_score(each, answers) for name, each in self.scorer._scorers.items()}
                return plain_score(self.scorer, answers)
        return _score(estimator, X, y, self.scorer, params, self.error_score)

    def records(self, outcomes: list[Outcome]) -> list[dict[str, Any]]:
        """The outcomes as scikit-learn's searches keep them. Warns of failed fits, and raises if none succeeded."""
        _warn_or_raise_about_fit_failures(
            [{"fit_error": each.error} for each in outcomes if each.verdicts or each.error], self.error_score
        )
        example = next(each.verdicts[0] for each in outcomes if each.verdicts)

        def record(outcome: Outcome) -> dict[str, Any]:
            missing = self.error_score if outcome.error else np.nan
            scores = outcome.verdicts or [dict.fromkeys(example, missing) if isinstance(example, dict) else missing]
            times = {"fit_time": outcome.fit_time, "score_time": outcome.score_time}
            return {"test_scores": scores[0], "train_scores": scores[-1], **times}

        return [record(each) for each in outcomes]
