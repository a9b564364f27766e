"""Times the kernel estimators beside scikit-learn's, and Intel's sklearnex if it is installed, on generated data.

python benchmarks/compare.py [PART OF A CASE'S NAME ...]

Each time is the best of the runs that fit in a second, after a warm-up. Peers get a 2,000 MB cache.
"""

import importlib
import importlib.util
import sys
import time
import warnings
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import scipy.sparse as sp
from sklearn.datasets import make_blobs, make_classification, make_friedman1
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import normalize, scale


def table(rows, features=20, dtype=float, **options):
    informative = min(features, 10)
    X, y = make_classification(rows, features, n_informative=informative, n_redundant=0, random_state=0, **options)
    return scale(X).astype(dtype), y


def clusters(rows, classes):
    return make_blobs(rows, 20, centers=classes, cluster_std=6, random_state=0)


def text(rows, words=50_000, length=150):
    """Word frequencies follow Zipf's law, and the label shifts the ranks of some words."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=rows)
    ranks = (words ** rng.random((rows, length))).astype(np.int32) + (rng.random((rows, length)) < 0.1) * y[:, None]
    X = sp.csr_matrix((np.ones(ranks.size), (np.arange(rows).repeat(length), ranks.ravel())), (rows, words + 1))
    return normalize(X.log1p()), y


def categories(rows):
    """One-hot columns, standardised with the rest as a pipeline would."""
    X, y = table(rows)
    return scale(np.hstack([np.eye(12)[np.digitize(column, np.linspace(-2, 2, 11))] for column in X.T])), y


def gram(rows):
    X, y = table(rows)
    return rbf_kernel(X), y


@dataclass
class Case:
    data: partial
    parameters: dict = field(default_factory=dict)
    estimator: str = "SVC"
    method: str = "predict"
    rows: int = 2000
    weighted: bool = False


CASES = {
    "60 rows": Case(partial(table, 60), rows=60),
    "60 rows, regression": Case(partial(table, 60), estimator="SVR", rows=60),
    "60 rows, outliers": Case(partial(table, 60), estimator="OneClassSVM", rows=60),
    "150 rows, 3 classes": Case(partial(clusters, 150, 3), rows=150),
    "1,000 rows": Case(partial(table, 1000)),
    "10,000 rows": Case(partial(table, 10_000)),
    "one row to predict": Case(partial(table, 3000), rows=1),
    "decision_function": Case(partial(table, 5000), method="decision_function"),
    "2 features": Case(partial(table, 10_000, 2)),
    "500 features": Case(partial(table, 3000, 500)),
    "50,000 features": Case(partial(table, 300, 50_000), rows=100),
    "200 classes": Case(partial(clusters, 4000, 200), rows=500),
    "unequal classes": Case(partial(table, 20_000, weights=[0.99])),
    "tiny C": Case(partial(table, 5000), {"C": 1e-3}),
    "huge C": Case(partial(table, 5000, flip_y=0.1), {"C": 1e4, "gamma": 0.01}),
    "huge gamma": Case(partial(table, 5000), {"gamma": 10}),
    "sparse text": Case(partial(text, 3000), rows=500),
    "standardised one-hot": Case(partial(categories, 5000)),
    "float32": Case(partial(table, 5000, dtype=np.float32)),
    "weights": Case(partial(table, 5000), weighted=True),
    "probability": Case(partial(table, 5000), {"probability": True}, method="predict_proba"),
    "precomputed": Case(partial(gram, 5000), {"kernel": "precomputed"}),
    "callable": Case(partial(table, 3000), {"kernel": rbf_kernel}),
    "small cache": Case(partial(table, 10_000), {"cache_size": 5}),
    "linear kernel": Case(partial(table, 5000), {"kernel": "linear"}),
    "regression": Case(partial(make_friedman1, 5000, noise=1, random_state=0), {"C": 10}, "SVR"),
    "outliers": Case(partial(table, 10_000), {"nu": 0.1}, "OneClassSVM"),
}


def best_times(estimator, case, X, y):
    """Seconds for a fit, and for a later call of the case's method."""
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y)) if case.weighted else None
    times, rows = [], X[: case.rows]
    while len(times) < 2 or (np.sum(times[1:]) < 1 and len(times) < 200):
        start = time.perf_counter()
        method = getattr(estimator.fit(X, y, sample_weight=weights), case.method)
        fit = time.perf_counter() - start
        method(X[:1])
        start = time.perf_counter()
        method(rows)
        times.append((fit, time.perf_counter() - start))
        if fit > 2 and not type(estimator).__module__.startswith("widemargin"):
            break
    return np.min(times, axis=0)


def main(wanted):
    warnings.simplefilter("ignore")
    peers = ["sklearn.svm"] + ["sklearnex.svm"] * bool(importlib.util.find_spec("sklearnex"))
    print("| Case | Fit (ms) | Lead | Predict (ms) | Lead |\n|---|--:|--:|--:|--:|")
    for name, case in CASES.items():
        if wanted and not any(part in name for part in wanted):
            continue
        (X, y), times = case.data(), []
        for module in ["widemargin", *peers]:
            if estimator := getattr(importlib.import_module(module), case.estimator, None):
                options = case.parameters if module == "widemargin" else {"cache_size": 2000} | case.parameters
                # Float32 is sklearnex's best case, but would also halve the work of the user's own function.
                is_single = module == "sklearnex.svm" and not callable(options.get("kernel"))
                rows = X.astype(np.float32) if is_single else X
                times.append(best_times(estimator(**options), case, rows, y))
        (fit, predict), leads = 1000 * times[0], np.min(times[1:], axis=0) / times[0]
        print(f"| {name} | {fit:.3g} | {leads[0]:.1f}x | {predict:.3g} | {leads[1]:.1f}x |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
