"""Every objective against an independent convex solver, and on the data that defeats simpler methods."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from linear.problems import KINDS, assert_certified, fit, interior_point, name, objectives, sample, value

from widemargin.solvers.control import Control
from widemargin.solvers.linear import directions, lasso
from widemargin.solvers.linear.watch import Watch
from widemargin.training.linear import Objective

FREE = [replace(each, free_bias=True) for each in objectives(C=0.7) if each.loss not in ("crammer_singer", "one_class")]


def optimum(X, y, objective, weight, classes=2):
    return value(interior_point(X, y, objective, weight, classes), X, y, objective, weight)


def assert_brackets(model, best):
    slack = 1e-7 * abs(best) + 1e-8
    assert sum(each.dual for each in model.certificates) - slack <= best
    assert best <= sum(each.primal for each in model.certificates) + slack


@pytest.mark.parametrize(("rows", "features", "classes"), [(80, 6, 2), (60, 5, 3), (20, 55, 2)])
@pytest.mark.parametrize(
    "objective", [*objectives(C=2.0, epsilon=0.3, nu=0.3, bias=3.0), *objectives(bias=0.0), *FREE], ids=name
)
def test_certificates_hold_the_optimum_at_every_stage(objective, rows, features, classes):
    X, y = sample(objective, rows, features, classes, density=0.6)
    weight = np.random.default_rng(1).integers(4, size=rows) / 2
    best = optimum(X, y, objective, weight, classes)
    for data, tol in [(X, 1e-4), (sp.csr_array(X), 1e-4), (X, 1e-10)]:
        model = fit(data, y, objective, tol, sample_weight=weight)
        assert_certified(model, X, y, objective, weight, tol)
        assert_brackets(model, best)
    for limit in (0, 1, 2, 4):
        model = fit(X, y, objective, 1e-10, limit, sample_weight=weight)
        assert max(each.n_iter for each in model.certificates) <= limit
        assert_brackets(model, best)
        assert sum(each.primal for each in model.certificates) == pytest.approx(value(model, X, y, objective, weight))


@pytest.mark.parametrize("C", [1e-4, 1.0, 1e4])
@pytest.mark.parametrize("objective", objectives(epsilon=0.1), ids=name)
def test_columns_a_million_times_apart(objective, C):
    objective = replace(objective, C=C)
    X, y = sample(objective, 1500, 7, classes=3)
    X = (X + 3) * np.logspace(-2, 4, 7)
    assert_certified(fit(X, y, objective), X, y, objective)


@pytest.mark.parametrize(("rows", "features", "density"), [(400, 30, 1.0), (120, 400, 1.0), (300, 3000, 0.02)])
@pytest.mark.parametrize("objective", objectives(C=1e4), ids=name)
def test_margins_that_are_nearly_hard(objective, rows, features, density):
    X, y = sample(objective, rows, features, 3 if objective.loss == "crammer_singer" else 2, density, noise=0.0)
    X = 20 * X if density == 1 else sp.csr_array(20 * np.abs(X))
    assert_certified(fit(X, y, objective), X, y, objective)


@pytest.mark.parametrize("objective", [*objectives(C=0.1), *FREE], ids=name)
def test_data_that_is_tall_and_wide(objective, monkeypatch):
    """As if on far more data, where a Hessian is dear and no working set holds every weight."""
    monkeypatch.setattr(directions, "FEWEST_STEPS", 2)
    monkeypatch.setattr(lasso, "LARGEST_MATRIX", 100)
    X, y = sample(objective, 2500, 210, density=0.5)
    assert_certified(fit(X, y, objective), X, y, objective)


@pytest.mark.parametrize("loss", ["squared_hinge", "logistic"])
def test_l1_with_more_weights_than_any_matrix_holds(loss):
    rng = np.random.default_rng(0)
    words = (20_000 ** rng.random((12_000, 20))).astype(np.int32)
    X = sp.csr_array((np.ones(words.size), words.ravel(), np.arange(0, words.size + 1, 20, dtype=np.int32)))
    y, objective = rng.integers(2, size=12_000), Objective(loss, "l1", C=1.0 if loss == "squared_hinge" else 3.0)
    model = fit(X, y, objective)
    assert_certified(model, X, y, objective)
    assert np.count_nonzero(model.coef) > lasso.LARGEST_MATRIX


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    kind=st.sampled_from(KINDS),
    shape=st.tuples(st.integers(4, 40), st.integers(1, 12), st.integers(2, 4)),
    powers=st.tuples(st.integers(-4, 4), st.integers(-2, 2)),
    bias=st.sampled_from([0.0, 1.0, 100.0]),
    seed=st.integers(0, 1000),
)
def test_repeated_rows_and_empty_columns(kind, shape, powers, bias, seed):
    objective = Objective(*kind, C=10.0 ** powers[0], bias=bias)
    X, y = sample(objective, *shape, density=0.4, seed=seed)
    X = X.round() * 10.0 ** powers[1]
    assert_certified(fit(X, y, objective), X, y, objective)


@pytest.mark.parametrize("objective", objectives(), ids=name)
def test_a_tol_below_rounding_stops_promptly(objective):
    X, y = sample(objective, 200, 5, classes=3)
    for certificate in fit(X * 100, y, objective, tol=1e-300).certificates:
        assert certificate.status in ("converged", "precision")
        assert certificate.n_iter < 300
        assert certificate.violation < 1e-8


def test_the_rounding_of_a_huge_objective_certifies_nothing():
    """The optimum is 1. The first point's gap is right to its last digit, which is worth more than the second's."""
    watch, w = Watch(Control(1e-6)), np.zeros(1)
    assert not watch.stops_at(w, 2.0**40, 2.0**40 - 1 - 2.0**-13)
    assert not watch.stops_at(w, 1 + 2.0**-13 + 1e-7, 2.0**-13 + 1e-7)
    assert watch.solution().certificate.dual <= 1 + 1e-15


@pytest.mark.parametrize("seed", range(10))
def test_a_free_bias_fits_constant_targets(seed):
    rng, objective = np.random.default_rng(seed), Objective("squared_epsilon_insensitive", free_bias=True)
    model = fit(rng.normal(size=(3, 2)), np.full(3, 1e4), objective, 1e-8, sample_weight=10 ** rng.uniform(-3, 3, 3))
    assert model.certificates[0].converged
    assert model.intercept[0] == pytest.approx(1e4, rel=1e-12)


@pytest.mark.parametrize("rows", [30, 100])
@pytest.mark.parametrize("loss", ["hinge", "crammer_singer"])
def test_a_far_start_leaves_no_rounding_in_the_certificate(loss, rows):
    objective = Objective(loss, C=100.0, free_bias=loss == "hinge" and rows == 100)
    X, y = sample(objective, rows, 3, 2 if loss == "hinge" else 3, noise=0.0)
    near = fit(X, y, objective)
    model = fit(X, y, objective, 1e-10, start=replace(near, coef=-1e9 * near.coef))
    assert model.certificates[0].primal == pytest.approx(value(model, X, y, objective), rel=1e-11)
    assert_certified(model, X, y, objective, tol=1e-10)


@pytest.mark.parametrize("seed", range(20))
def test_a_free_bias_under_a_wide_hard_margin(seed):
    rng, y = np.random.default_rng(seed), np.arange(7) % 2
    X = rng.normal(size=(7, 400)) + 5 * rng.normal(size=(5, 400))[np.arange(7) % 5]
    objective = Objective("squared_hinge", C=1e6, free_bias=True)
    assert_certified(fit(X, y, objective), X, y, objective)


def test_a_free_bias_beside_long_wide_rows():
    X = 25 + np.random.default_rng(0).normal(size=(3, 320))
    objective = Objective("one_class", nu=1e-4)
    assert fit(X, None, objective, max_iter=50, start=fit(X, None, objective, max_iter=50)).certificates[0].converged


@pytest.mark.parametrize("centre", [0.0, 3.0])
@pytest.mark.parametrize("unit", [0.0, 1e-9])
def test_one_class_on_features_far_smaller_than_the_bias(unit, centre):
    X = unit * (np.random.default_rng(0).normal(size=(270, 5)) + centre)
    assert fit(X, None, Objective("one_class", nu=0.05), 1e-8).certificates[0].converged


@pytest.mark.parametrize(("rows", "features", "density"), [(2000, 10, 1.0), (300, 3000, 0.02)])
@pytest.mark.parametrize("objective", objectives(), ids=name)
def test_a_warm_start_reaches_the_same_optimum(objective, rows, features, density):
    X, y = sample(objective, rows, features, 3, density)
    X = X if density == 1 else sp.csr_array(X / 8)
    start = fit(X, y, replace(objective, C=0.5, nu=0.4))
    coef = start.coef.copy()
    warm, cold = fit(X, y, objective, start=start), fit(X, y, objective)
    assert_certified(warm, X, y, objective)
    assert value(warm, X, y, objective) == pytest.approx(value(cold, X, y, objective), rel=2e-4)
    np.testing.assert_array_equal(start.coef, coef)


@pytest.mark.parametrize("nu", [0.01, 0.5, 1.0])
@pytest.mark.parametrize("centre", [0.0, 5.0])
def test_one_class_at_the_extremes(nu, centre):
    X = np.random.default_rng(0).normal(size=(300, 3)) + centre
    objective = Objective("one_class", nu=nu)
    model = fit(X, None, objective)
    assert model.certificates[0].converged
    assert value(model, X, None, objective) == pytest.approx(optimum(X, X[:, 0], objective, np.ones(300)), 1e-4, 1e-5)


@pytest.mark.parametrize(
    "options",
    [{"loss": "hinge", "penalty": "l1"}, {"loss": "hinge", "C": 0}, {"loss": "hinge", "bias": 0, "free_bias": True}],
)
def test_objectives_that_make_no_sense_are_refused(options):
    with pytest.raises(ValueError, match=r"penalty|finite|bias"):
        Objective(**options)
