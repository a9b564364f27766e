"""From class pairs to classes, against counting votes one by one."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from widemargin.training import voting


def counted(decisions, classes):
    votes = np.zeros((len(decisions), classes))
    for values, (i, j) in zip(decisions.T, combinations(range(classes), 2), strict=True):
        votes[np.arange(len(votes)), np.where(values > 0, i, j)] += 1
    return votes.argmax(axis=1)


@pytest.mark.parametrize("classes", [2, 3, 7, 60])
def test_a_pair_is_the_sum_of_its_halves(classes):
    sums = np.random.default_rng(classes).normal(size=(500, classes, classes - 1))
    expected = [sums[:, i, j - 1] + sums[:, j, i] for i, j in combinations(range(classes), 2)]
    assert_array_equal(voting.by_pair(sums), np.transpose(expected))


@pytest.mark.parametrize("classes", [2, 3, 7, 60])
def test_a_winner_is_named_only_where_no_error_could_change_it(classes):
    rng, pairs = np.random.default_rng(classes), classes * (classes - 1) // 2
    decisions, mass = rng.normal(size=(500, pairs)).round(2), rng.uniform(0.5, 2, pairs)
    assert_array_equal(voting.winners(decisions, classes, np.zeros(500), mass), counted(decisions, classes))
    error = rng.uniform(0, 0.3 / classes, 500)
    found = voting.winners(decisions, classes, error, mass)
    assert 0 < np.mean(found < 0) < 0.9
    for signs in rng.choice([-0.999, 0.999], (10, pairs)):
        assert_array_equal(found[found >= 0], counted(decisions + error[:, None] * mass * signs, classes)[found >= 0])
