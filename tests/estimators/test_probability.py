import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.metrics import log_loss

from widemargin import SVC, NuSVC
from widemargin.training.calibration import fit_sigmoids, probabilities
from widemargin.training.tasks import Tasks, class_pairs

pytestmark = pytest.mark.filterwarnings("ignore::widemargin.TrivialModelWarning")


@pytest.mark.parametrize("separation", [0.5, 3, 30])
def test_sigmoid_maximises_platts_likelihood(separation):
    rng = np.random.default_rng(0)
    y, weights = np.repeat([1.0, -1.0], [60, 400]), rng.integers(1, 4, 460) * 1.0
    f = rng.normal(size=460) + separation * y + 5
    positives, negatives = weights[y > 0].sum(), weights[y < 0].sum()
    wanted = np.where(y > 0, (positives + 1) / (positives + 2), 1 / (negatives + 2))

    def loss(parameters):
        z = parameters[0] * f + parameters[1]
        return weights @ (np.logaddexp(0, z) - (1 - wanted) * z)

    found = fit_sigmoids(Tasks.single(y, weights), f)[:, 0]
    assert loss(found) <= minimize(loss, [0, 0], method="Nelder-Mead", tol=1e-10).fun + 1e-8


def test_coupling_recovers_consistent_probabilities():
    p = np.random.default_rng(0).dirichlet(np.ones(5), 20)
    i, j = class_pairs(5)
    assert_allclose(probabilities(np.log(p[:, i] / p[:, j]), np.array([[-1.0], [0.0]]), 5), p, atol=1e-9)


@pytest.mark.parametrize("class_weight", [None, {1: 5}])
def test_probabilities_are_calibrated_to_the_data(class_weight):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 2))
    truth = expit(2 * X[:, 0] - 1.5)
    y = rng.random(4000) < truth
    model = SVC(kernel="linear", probability=True, class_weight=class_weight, random_state=0).fit(X[:2000], y[:2000])
    assert np.abs(model.predict_proba(X[2000:])[:, 1] - truth[2000:]).mean() < 0.03


def test_noise_gets_no_confidence():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1000, 30)), rng.integers(2, size=1000)
    model = SVC(C=100, probability=True, random_state=0).fit(X[:500], y[:500])
    assert log_loss(y[500:], model.predict_proba(X[500:])) < np.log(2) + 0.02


@pytest.mark.parametrize("estimator", [SVC, NuSVC])
@pytest.mark.parametrize("sizes", [(1, 1), (1, 3), (2, 2), (3, 4), (2, 2, 2)])
def test_a_handful_of_rows_slopes_the_right_way(estimator, sizes):
    y = np.repeat(range(len(sizes)), sizes)
    X = 3.0 * y[:, None] + np.linspace(0, 0.5, len(y))[:, None]
    model = estimator(probability=True, random_state=0).fit(X, y)
    assert np.all(model.probA_ < -0.1)
    assert model.predict_proba(X[:1])[0, 0] > model.predict_proba(X[-1:])[0, 0] + 0.1


@pytest.mark.parametrize("classes", [2, 3])
def test_predict_maximises_weight_times_probability(classes):
    X, y = blobs(150, classes, spread=1.5)
    model, rows = SVC(probability=True, class_weight={0: 3}, random_state=0).fit(X, y), blobs(2000, seed=1)[0]
    assert_array_equal(model.predict(rows), (model.predict_proba(rows) * model.class_weight_).argmax(axis=1))


def test_the_seed_decides_the_folds():
    X, y = blobs(150, spread=1.5)
    first, again, other = (SVC(probability=True, random_state=seed).fit(X, y).probA_ for seed in (0, 0, 1))
    assert first == again != other
