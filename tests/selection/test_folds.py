"""Fits on a stored Gram matrix, held to the KKT conditions and to ordinary fits."""

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.metrics.pairwise import rbf_kernel

from widemargin.kernels.measures import ResidentKernel
from widemargin.machine.threads import threads
from widemargin.solvers.control import Control
from widemargin.training.folds import Fold, Job, fit_jobs
from widemargin.training.formulations import HardMargin, NuMargin, NuTube, OneClass, SoftMargin, Tube
from widemargin.training.train import Data, Settings, train

X, LABELS = make_classification(600, 120, n_informative=6, n_classes=3, flip_y=0.1, random_state=0)
GAMMAS = (0.0005, 0.01)


def folds(kind, seed=0):
    """Rows with weights, some of them zero, in order and not. With an odd seed, the second fold has repeats."""
    random = np.random.default_rng(seed)
    for rows in (np.sort(random.permutation(600)[:500]), random.choice(600, 500, replace=seed % 2)):
        weights = random.choice([0, 0.3, 1, 1, 2], 500)
        if kind == "classes":
            yield Fold(Data(rows, weights, codes=np.where(weights > 0, LABELS[rows], -1)))
        else:
            yield Fold(Data(rows, weights, np.sin(X[rows, 0]) + LABELS[rows] if kind == "targets" else None))


def jobs_of(kind, forms, tol, seed=0):
    return [Job(fold, form, Settings(gamma=g), tol) for fold in folds(kind, seed) for form in forms for g in GAMMAS]


@pytest.mark.parametrize(("seed", "tol"), [(0, 1e-3), (1, 1e-3), (2, 1e-5), (3, 1e-9), (4, 1e-9)])
def test_every_fit_along_a_path_meets_tol_in_float64(seed, tol):
    jobs, grams = jobs_of("classes", [SoftMargin(C) for C in (3, 0.03, 0.1, 1000, 30)], tol, seed), {}
    done = []
    for n, fit in fit_jobs(X, jobs):
        assert isinstance(fit.fitter.source.kernels.rough, ResidentKernel)
        if fit.kernel not in grams:
            grams[fit.kernel] = rbf_kernel(X, gamma=fit.kernel.gamma)
        for b in range(3):
            task = fit.tasks.between(b, b + 1)
            beta, bound = fit.fits.coef[fit.tasks.offsets[b] :][: len(task.y)], jobs[n].form.C * task.weight * task.y
            lo, hi = np.minimum(bound, 0), np.maximum(bound, 0)
            residual = task.y - grams[fit.kernel][np.ix_(task.rows, task.rows)] @ beta
            assert ((lo <= beta) & (beta <= hi)).all()
            assert abs(beta.sum()) < 1e-11 * np.abs(beta).sum()
            assert residual[beta < hi].max() - residual[beta > lo].min() <= tol + 1e-11
        done.append(n)
    assert sorted(done) == list(range(len(jobs)))


@pytest.mark.parametrize(
    ("kind", "forms"),
    [
        ("classes", [NuMargin(0.3), NuMargin(0.6), HardMargin()]),
        ("targets", [Tube(0.3, 0.1), Tube(3, 0.1), Tube(3, 0.0), NuTube(0.3, 0.4), NuTube(3, 0.4)]),
        ("none", [OneClass(0.1), OneClass(0.5), OneClass(0.9)]),
    ],
)
@pytest.mark.parametrize("seed", [0, 1], ids=["distinct rows", "repeats"])
def test_each_form_gives_the_model_of_an_ordinary_fit(kind, forms, seed):
    jobs = jobs_of(kind, forms, 1e-4, seed)
    for n, fit in fit_jobs(X, jobs):
        fold, form, settings = jobs[n][:3]
        expected = train(form, fold.data._replace(X=X[fold.rows]), settings, Control(1e-7)).model.decisions(X)
        assert isinstance(fit.fitter.source.kernels.rough, ResidentKernel)
        assert not fit.fits.status.any()
        np.testing.assert_allclose(fit.decisions(np.arange(600)), expected, atol=2e-3)
        np.testing.assert_allclose(fit.model.decisions(X), expected, atol=2e-3)


@pytest.mark.parametrize("rows", [100, 600], ids=["every C at once", "kernels side by side"])
def test_fits_that_store_no_values_are_ordinary_ones_on_any_number_of_threads(rows):
    narrow, fold = X[:, :5].copy(), Fold(Data(np.arange(rows), np.ones(rows), codes=LABELS[:rows] % 2))
    jobs = [Job(fold, SoftMargin(C), Settings(gamma=g), 1e-5) for g in np.geomspace(0.1, 1, 9) for C in (0.3, 3)]

    def decisions(n_jobs):
        with threads(n_jobs):
            found = {n: fit.decisions(np.arange(600)) for n, fit in fit_jobs(narrow, jobs)}
        return [found[n] for n in range(len(jobs))]

    alone = [train(job.form, fold.data._replace(X=narrow[:rows]), job.settings, Control(1e-7)).model for job in jobs]
    np.testing.assert_allclose(decisions(2), [model.decisions(narrow) for model in alone], atol=1e-3)
    np.testing.assert_array_equal(decisions(2), decisions(1))


def test_the_number_of_threads_changes_no_bit():
    def decisions(n_jobs):
        with threads(n_jobs):
            jobs = jobs_of("classes", [SoftMargin(1), SoftMargin(100)], 1e-3)
            return [fit.decisions(np.arange(600)) for _, fit in fit_jobs(X, jobs)]

    np.testing.assert_array_equal(decisions(1), decisions(3))
