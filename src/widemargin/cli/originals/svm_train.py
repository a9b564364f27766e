"""`svm-train`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from widemargin.cli.originals.arguments import Arguments, command
from widemargin.cli.originals.scores import Score, warn_if_short
from widemargin.cli.originals.svm_probability import density_marks, laplace_notice, laplace_scale
from widemargin.cli.originals.svm_problem import ARITY, Options, Problem
from widemargin.cli.originals.svm_validation import held_out_predictions
from widemargin.formats.columns import widened
from widemargin.formats.files import atomic_write
from widemargin.formats.libsvm_model import LibsvmModel, write_model
from widemargin.machine.arrays import Array
from widemargin.solvers.control import Control, progress_bar
from widemargin.training.model import Model
from widemargin.training.train import Trained, train

USAGE = """\
Usage: widemargin svm-train [options] training_set_file [model_file]
options:
-s svm_type : 0 C-SVC (default), 1 nu-SVC, 2 one-class SVM, 3 epsilon-SVR, 4 nu-SVR
-t kernel_type : 0 linear, 1 polynomial, 2 radial basis function (default), 3 sigmoid, 4 precomputed
-d degree : of the polynomial kernel (default 3)
-g gamma : of the polynomial, radial and sigmoid kernels (default 1 / the highest feature index)
-r coef0 : of the polynomial and sigmoid kernels (default 0)
-c cost : C, for -s 0, 3 and 4 (default 1)
-n nu : for -s 1, 2 and 4 (default 0.5)
-p epsilon : half the width of the tube, for -s 3 (default 0.1)
-m megabytes : a ceiling on stored kernel values (default: as needed, up to a quarter of the free memory)
-e tolerance : the largest violation of the optimality conditions to accept (default 0.001)
-h 0|1 : set aside the rows that have settled (default 1)
-b 0|1 : fit probabilities too (default 0)
-w<label> weight : multiply C by this for one class, for -s 0
-v n : print an n-fold cross-validation score, and write no model
-q : print nothing but that score
examples:
  widemargin svm-train -c 8 -g 0.5 train.scale
  widemargin svm-train -w1 10 -w-1 1 -v 5 train.scale"""


@command(USAGE)
def main(argv: list[str]) -> None:
    arguments = Arguments(argv, ARITY, 1, 2)
    options, folds = Options.of(arguments), arguments.folds()
    if folds:
        problem, options = Problem.read(arguments.files[0], options)
        score = Score().add(cross_validated(problem, options, folds), problem.rows.labels)
        print(score.of_validation(options.is_regression))
        return
    with atomic_write(arguments.model_file, arguments.files[0]) as file:
        write_model(file, fit(*Problem.read(arguments.files[0], options), arguments))


def cross_validated(problem: Problem, options: Options, folds: int) -> Array:
    return dict(held_out_predictions(problem, [options], folds))[0]


def fit(problem: Problem, options: Options, arguments: Arguments) -> LibsvmModel:
    data, labels = problem.data(problem.X, slice(None), options)
    sigma = marks = None
    if len(labels) == 1:
        arguments.inform("WARNING: training data in only one class.")
        kernel, nothing = options.settings.resolve(data.X, data.weights)[0], np.empty(0, np.int64)
        sigmoids = np.empty((2, 0)) if options.probability else None
        model = Model(kernel, data.X[:0], nothing, np.array([0]), np.empty((1, 0)), nothing, (), sigmoids)
    else:
        with progress_bar("svm-train", len(labels) * (len(labels) - 1) // 2 or 1, arguments.shows_progress) as progress:
            control = Control(options.tol, progress=progress)
            trained = train(options.form, data, options.settings, control, calibration_seed=options.calibration_seed)
        model = trained.model
        arguments.inform("\n".join(summaries(trained, options)))
        warn_if_short(model.certificates, options.tol)
    if len(labels):
        arguments.inform(f"Total nSV = {len(model.support)}")
    elif options.probability and options.is_regression:
        sigma = laplace_scale(problem.rows.labels - cross_validated(problem, options, 5))
        arguments.inform(laplace_notice(f" {sigma:g}"))
    elif options.probability:
        marks = density_marks(model.decisions(data.X)[:, 0])

    if problem.serials is not None:
        model = replace(model, support=problem.serials[model.support] - 1)
    elif problem.columns is not None:
        model = replace(model, vectors=widened(model.vectors, problem.columns, problem.rows.width))
    return LibsvmModel(options.svm_type, model, labels if len(labels) else None, sigma, marks, problem.rows.first_index)


def summaries(trained: Trained, options: Options) -> Iterator[str]:
    """LIBSVM's lines for each problem. Its `nu`, `C` and `epsilon` are the other formulation's equivalent settings."""
    _, tasks, fits = trained
    mass, support = tasks.total(np.abs(fits.coef)), tasks.total((fits.coef != 0).astype(np.int64))
    objectives = mass - fits.dual if options.svm_type == "nu_svc" else -fits.dual
    weights = tasks.weight[tasks.offsets[:-1]], tasks.weight[tasks.offsets[1:] - 1]
    for b, size in enumerate(tasks.sizes):
        yield f"*\noptimization finished, #iter = {fits.steps[b]}"
        if options.svm_type == "nu_svc":
            yield f"C = {mass[b] / (options.nu * size):f}"
        elif options.svm_type == "nu_svr":
            misses = np.abs(tasks.y - fits.f - fits.bias[b])
            yield f"epsilon = {np.quantile(np.r_[0, misses], 1 - options.nu):f}"
        elif options.svm_type != "one_class" and weights[0][b] == weights[1][b]:
            yield f"nu = {mass[b] / (options.C * weights[0][b] * size):f}"
        yield f"obj = {objectives[b]:f}, rho = {0.0 - fits.bias[b]:f}"
        yield f"nSV = {support[b]}, nBSV = {support[b] - fits.free[b]}"
