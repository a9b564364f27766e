"""Times searches and cross-validation beside scikit-learn's, over its estimators and over sklearnex's if installed.

python benchmarks/selection.py [--peers FILE] [PART OF A CASE'S NAME ...]

Each time is the best of the runs that fit in a second, after a warm-up. Peers get all cores and a 2,000 MB cache, and
if they are quick they also run on one core. `--peers` keeps their times in a file, from which later runs take them.
"""

import argparse
import importlib
import importlib.util
import json
import os
import time
import warnings
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from compare import clusters, gram, table, text
from scipy.stats import loguniform
from sklearn import model_selection
from sklearn.datasets import make_friedman1
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import widemargin

C = {"C": [0.1, 1, 10, 100]}
GAMMA = {"gamma": [0.003, 0.01, 0.03, 0.1]}
GRID = C | GAMMA
RANDOM = {"C": loguniform(0.1, 100), "gamma": loguniform(0.003, 0.1)}


def curve(rows):
    return make_friedman1(rows, noise=1, random_state=0)


def documents(rows):
    X, y = text(rows)
    return [" ".join(f"w{word}" for word in row.indices) for row in X], y


def grid_search(grid, search="GridSearchCV", **options):
    def run(tools, model, X, y, n_jobs):
        prefix = "svm__" * isinstance(model, Pipeline)
        named = {name if "__" in name else prefix + name: values for name, values in grid.items()}
        getattr(tools, search)(model, named, n_jobs=n_jobs, **options).fit(X, y)

    return run


def function(name, **options):
    return lambda tools, model, X, y, n_jobs: getattr(tools, name)(model, X, y, n_jobs=n_jobs, **options)


def leave_one_out(tools, model, X, y, n_jobs):
    if tools is widemargin:
        return tools.leave_one_out(model, X, y)
    return tools.cross_val_predict(model, X, y, cv=tools.LeaveOneOut(), n_jobs=n_jobs)


@dataclass
class Case:
    data: partial
    run: object
    estimator: str = "SVC"
    parameters: dict = field(default_factory=dict)
    steps: tuple = ()


SCALER, REDUCER = ("scale", StandardScaler()), ("pca", PCA())
CASES = {
    "search, 150 rows": Case(partial(clusters, 150, 3), grid_search(GRID)),
    "search, 500 rows": Case(partial(table, 500), grid_search(GRID)),
    "search, 3,000 rows": Case(partial(table, 3000), grid_search(GRID)),
    "search, 15,000 rows": Case(partial(table, 15_000), grid_search({"C": [1, 10]}, cv=3)),
    "search, 30 classes": Case(partial(clusters, 1500, 30), grid_search(C | {"gamma": [0.0001, 0.001]})),
    "search, sparse text": Case(partial(text, 800), grid_search(C | {"gamma": [0.3, 1]})),
    "search, precomputed": Case(partial(gram, 3000), grid_search(C), parameters={"kernel": "precomputed"}),
    "search, linear kernel": Case(
        partial(table, 1500), grid_search({"C": [0.01, 0.1, 1]}), "SVC", {"kernel": "linear"}
    ),
    "search, three scorers": Case(
        partial(table, 500), grid_search(GRID, scoring=["f1", "roc_auc", "balanced_accuracy"], refit="f1")
    ),
    "search, probabilities": Case(
        partial(table, 1000), grid_search(GRID, scoring="neg_log_loss"), parameters={"probability": True}
    ),
    "search, NuSVC": Case(partial(table, 2000), grid_search(GAMMA | {"nu": [0.2, 0.4, 0.6]}), "NuSVC"),
    "search, SVR, 150 rows": Case(partial(curve, 150), grid_search(GRID), "SVR"),
    "search, SVR, 2,000 rows": Case(partial(curve, 2000), grid_search(C | {"gamma": [0.03, 0.1, 0.3]}), "SVR"),
    "search, LinearSVC, 150 rows": Case(partial(clusters, 150, 3), grid_search(C), "LinearSVC"),
    "search, LinearSVC, 3,000 rows": Case(partial(table, 3000), grid_search(C), "LinearSVC"),
    "search, LinearSVC, 100,000 rows": Case(partial(table, 100_000), grid_search(C), "LinearSVC"),
    "search, LinearSVC, sparse text": Case(partial(text, 10_000), grid_search(C), "LinearSVC"),
    "search, LinearSVR": Case(partial(curve, 5000), grid_search(C), "LinearSVR"),
    "search, scaler, 150 rows": Case(partial(clusters, 150, 3), grid_search(GRID), steps=(SCALER,)),
    "search, scaler, 2,000 rows": Case(partial(table, 2000), grid_search(GRID), steps=(SCALER,)),
    "search, scaler and PCA": Case(
        partial(table, 1000, 100), grid_search(C | {"pca__n_components": [10, 20, 40]}), steps=(SCALER, REDUCER)
    ),
    "random search, 150 rows": Case(
        partial(clusters, 150, 3), grid_search(RANDOM, "RandomizedSearchCV", n_iter=16, random_state=0)
    ),
    "random search, 2,000 rows": Case(
        partial(table, 2000), grid_search(RANDOM, "RandomizedSearchCV", n_iter=16, random_state=0)
    ),
    "cross_val_score, 150 rows": Case(partial(clusters, 150, 3), function("cross_val_score")),
    "cross_val_score, 5,000 rows": Case(partial(table, 5000), function("cross_val_score")),
    "cross_val_score, scaler, 150 rows": Case(partial(clusters, 150, 3), function("cross_val_score"), steps=(SCALER,)),
    "cross_val_score, scaler, 2,000 rows": Case(partial(table, 2000), function("cross_val_score"), steps=(SCALER,)),
    "cross_val_score, LinearSVC": Case(partial(table, 3000), function("cross_val_score"), "LinearSVC"),
    "cross_val_score, tf-idf": Case(
        partial(documents, 10_000), function("cross_val_score"), "LinearSVC", steps=(("words", TfidfVectorizer()),)
    ),
    "permutations": Case(
        partial(table, 100, 5000), function("permutation_test_score"), parameters={"kernel": "linear"}
    ),
    "leave-one-out, 150 rows": Case(partial(clusters, 150, 3), leave_one_out),
    "leave-one-out, 700 rows": Case(partial(table, 700), leave_one_out),
}


def job(case, module, X, y):
    """A function of `n_jobs` that runs the case on the module's estimator."""
    model = getattr(importlib.import_module(module), case.estimator)(**case.parameters)
    if module != "widemargin" and "cache_size" in model.get_params():
        model.set_params(cache_size=2000)
    model = Pipeline([*case.steps, ("svm", model)]) if case.steps else model
    X = X.astype(np.float32) if module == "sklearnex.svm" else X  # its best case
    return partial(case.run, widemargin if module == "widemargin" else model_selection, model, X, y)


def best_time(run, n_jobs, patience=np.inf):
    """A first run that outlasts `patience` counts as it is."""
    times = []
    while not times or (sum(times[1:]) < 1 and times[0] < patience):
        start = time.perf_counter()
        run(n_jobs)
        times.append(time.perf_counter() - start)
    return min(times)


def fastest_peer(case, X, y):
    times = []
    for module in ["sklearn.svm"] + ["sklearnex.svm"] * bool(importlib.util.find_spec("sklearnex")):
        if hasattr(importlib.import_module(module), case.estimator):
            job(CASES["search, 150 rows"], module, *clusters(150, 3))(-1)  # starts the workers
            run = job(case, module, X, y)
            times.append(best_time(run, -1, patience=1))
            if times[-1] < 0.1:
                times.append(best_time(run, 1))
    return min(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("wanted", nargs="*")
    parser.add_argument("--peers", type=Path)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    os.environ["PYTHONWARNINGS"] = "ignore"  # for the workers
    peers = json.loads(options.peers.read_text()) if options.peers and options.peers.exists() else {}
    print("| Case | Time (ms) | Lead |\n|---|--:|--:|")
    for name, case in CASES.items():
        if options.wanted and not any(part in name for part in options.wanted):
            continue
        X, y = case.data()
        ours = best_time(job(case, "widemargin", X, y), -1)
        if name not in peers:
            peers[name] = fastest_peer(case, X, y)
            if options.peers:
                options.peers.write_text(json.dumps(peers, indent=1))
        print(f"| {name} | {1000 * ours:,.1f} | {peers[name] / ours:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
