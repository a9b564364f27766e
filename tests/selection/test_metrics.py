"""The scorers' formulas against scikit-learn's scorers, on plain targets and on awkward ones."""

import warnings

import numpy as np
import pytest
from sklearn.metrics import f1_score, get_scorer, make_scorer

from widemargin import SVC, SVR
from widemargin.selection.metrics import FORMULAS, Answers, plain_score

pytestmark = pytest.mark.filterwarnings("ignore")
LABELS = [[0, 1], [1, 2], [False, True], [-1.0, 1.0], ["a", "b"], [3, 5], [0, 1, 2], np.array(list("abc"), object)]


def cases():
    """Few rows, so that a class is often missing, and whole numbers, so that decision values tie."""
    rng = np.random.default_rng(0)
    X = rng.integers(3, size=(40, 2))
    for labels in map(np.array, LABELS):
        y = labels[(X[:, 0] + rng.integers(2, size=40)) % len(labels)]
        model = SVC(C=10, probability=True, random_state=0).fit(X, y)
        yield from ((model, X[:rows], y[:rows]) for rows in (1, 3, 40))
        yield model, X[:3], np.array([*y[:2], max(labels) * 7])
    y = X[:, 0] + rng.normal(size=40)
    model = SVR().fit(X, y)
    awkward = (np.float32(y), y.astype(int), 0 * y, y[:, None], np.r_[np.nan, y[1:]])
    yield from ((model, X, targets) for targets in (y, *awkward))
    yield model, X[:1], y[:1]


with warnings.catch_warnings(action="ignore"):
    CASES = list(cases())


@pytest.mark.parametrize("name", FORMULAS)
def test_a_formula_gives_scikit_learns_score_or_none(name):
    scorer, scored = get_scorer(name), 0
    for model, X, y in CASES:
        try:
            score = plain_score(scorer, Answers(model, X, y))
        except (AttributeError, LookupError, TypeError, ValueError):
            continue
        assert score == pytest.approx(scorer(model, X, y), rel=1e-12)
        scored += 1
    assert scored >= 3


def test_a_scorer_with_other_options_has_no_formula():
    with pytest.raises(LookupError):
        plain_score(make_scorer(f1_score, pos_label=0), Answers(*CASES[2]))
