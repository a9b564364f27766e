"""`widemargin compile`: small fits that between them reach the compiled code of real ones."""

from __future__ import annotations

import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import click
import numpy as np
import scipy.sparse as sp
from sklearn.datasets import dump_svmlight_file
from tqdm import tqdm

from widemargin.analysis.held_out import leave_one_out
from widemargin.cli.console import on_terminal, print_json
from widemargin.estimators.classifiers import SVC, NuSVC
from widemargin.estimators.linear import LinearSVC, LinearSVR
from widemargin.estimators.outliers import OneClassSVM
from widemargin.estimators.regressors import SVR, NuSVR
from widemargin.machine.arrays import Array, Matrix
from widemargin.machine.compiler import cache_folders
from widemargin.selection.search import GridSearchCV

ROWS, FEW_ROWS = 1200, 90  # on either side of the sizes at which the solvers change method
WIDEST = 5000
GRID = {"C": [0.5, 1], "gamma": ["scale", "auto"]}


def run(kernels: tuple[str, ...], json: bool) -> None:
    began = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):  # these models are not meant to be good
        for step in tqdm(list(steps(kernels)), "Compiling", unit="step", leave=False, disable=not on_terminal()):
            step()
    filled = [folder for folder in cache_folders() if any(folder.glob("*.nbc"))]
    if not filled:
        raise ValueError("No folder could take the compiled code. Set NUMBA_CACHE_DIR to one that can be written.")
    seconds = time.perf_counter() - began
    if json:
        print_json({"folders": [str(folder) for folder in filled], "seconds": seconds})
    else:
        click.echo(f"Compiled in {seconds:.0f} s. The code is in {' and '.join(map(str, filled))}.")


def tables() -> Iterator[Matrix]:
    """One for each way in which rows are stored."""
    random = np.random.default_rng(0)
    yield (narrow := random.random((ROWS, 8)))
    yield narrow.astype(np.float32)
    yield np.vstack([narrow[1:], 1000 * narrow[:1]])  # with a far row
    yield random.random((ROWS, 300))
    yield random.integers(0, 256, (ROWS, 900)).astype(float)  # pixels, whose kernel values are worth storing
    for width, density in ((400, 0.15), (WIDEST, 0.01)):
        yield (sparse := sp.random_array((ROWS, width), density=density, format="csr", random_state=random))
        yield sparse.ceil()  # indicators
    yield random.random((ROWS, 400)) * (random.random((ROWS, 400)) < 0.1)  # an array that is mostly zeros


def steps(kernels: tuple[str, ...]) -> Iterator[Callable[[], Any]]:
    for place, X in enumerate(tables()):
        target = X @ np.cos(np.arange(X.shape[1]))
        target = np.argsort(np.argsort(target)) / ROWS
        two, three = (target > 0.5).astype(int), (3 * target).astype(int)
        for kernel in kernels:
            yield partial(use, SVC(kernel=kernel), X, two)
            yield partial(use, SVC(kernel=kernel), X[:FEW_ROWS], three[:FEW_ROWS])
            yield partial(use, GridSearchCV(SVC(kernel=kernel), GRID, cv=2), X, three)
        yield partial(use, SVC(kernel=kernels[0], probability=True), X, three)
        for linear in (LinearSVC(), LinearSVC(loss="hinge"), LinearSVC("l1"), LinearSVC(multi_class="crammer_singer")):
            yield partial(use, linear, X, three)
        yield partial(use, LinearSVR(), X, target)
        if not place or X.shape[1] == WIDEST:
            yield partial(use_originals, X, three)
        if not place:
            yield partial(leave_one_out, SVC(kernel=kernels[0]), X[:FEW_ROWS], three[:FEW_ROWS])
            yield partial(use, SVC(kernel="precomputed"), X @ X.T, three)
            for classifier in (SVC(C=1e4, tol=1e-8), NuSVC()):
                yield partial(use, classifier.set_params(kernel=kernels[0]), X, three)
            for other in (SVR(), NuSVR(), OneClassSVM()):
                yield partial(use, other.set_params(kernel=kernels[0]), X, target)


def use(estimator: Any, X: Matrix, y: Array) -> None:
    estimator.fit(X, y).predict(X)
    for method in ("decision_function", "predict_proba"):
        if hasattr(estimator, method):
            getattr(estimator, method)(X)


def use_originals(X: Matrix, y: Array) -> None:
    with tempfile.TemporaryDirectory() as folder:
        data, model, output = (str(Path(folder, name)) for name in ("data", "model", "output"))
        dump_svmlight_file(X, y, data, zero_based=False)
        commands = [
            ("svm_scale", "-l", "0", data),
            ("svm_train", "-v", "2", data),
            ("svm_train", "-b", "1", data, model),
            ("svm_predict", "-b", "1", data, model, output),
            ("svm_predict", data, model, output),
            ("liblinear_train", data, model),
            ("liblinear_train", "-s", "0", data, model),
            ("liblinear_predict", data, model, output),
        ]
        with Path(folder, "printed").open("w") as printed, redirect_stdout(printed):
            for name, *arguments in commands:
                import_module(f"widemargin.cli.originals.{name}").main(arguments)
