"""Times the linear estimators beside scikit-learn's, and LIBLINEAR if it is installed, on generated data.

python benchmarks/linear.py [PART OF A CASE'S NAME ...]

Each time is the best of the runs that fit in a second, after a warm-up. A fit's lead is over the fastest peer whose
objective is within 0.1% of ours. The lead over a faster peer that stopped further away is in brackets.
"""

import importlib.util
import sys
import warnings
from functools import partial

import numpy as np
import scipy.sparse as sp
import sklearn.svm
from compare import Case, best_times, clusters, table, text
from sklearn.datasets import make_regression
from sklearn.preprocessing import scale

import widemargin

CLOSE = 1.001
HINGE, L1, JOINT = {"loss": "hinge"}, {"penalty": "l1"}, {"multi_class": "crammer_singer"}
SQUARED = {"loss": "squared_epsilon_insensitive"}


def classes(rows, count):
    X, y = clusters(rows, count)
    return scale(X), y


def unscaled(rows, count):
    X, y = clusters(rows, count)
    return (X + 20) * np.logspace(-2, 2, X.shape[1]), y


def topics(rows, count):
    """Text whose classes follow from random weights on its words."""
    X, _ = text(rows)
    return X, (X @ np.random.default_rng(0).normal(size=(X.shape[1], count))).argmax(axis=1)


def indicators(rows):
    """A dense array of which one entry in twenty is not zero."""
    X, y = table(rows, 10)
    return (np.floor(4 * X)[:, :, None] == np.arange(-10, 10)).reshape(rows, -1).astype(float), y


def line(rows, features=20):
    X, y = make_regression(rows, features, noise=50, random_state=0)
    return X, scale(y)


svc, svr = partial(Case, estimator="LinearSVC"), partial(Case, estimator="LinearSVR")
CASES = {
    "60 rows": svc(partial(table, 60)),
    "60 rows, hinge": svc(partial(table, 60), HINGE),
    "60 rows, L1": svc(partial(table, 60), L1),
    "60 rows, regression": svr(partial(line, 60)),
    "150 rows, 3 classes": svc(partial(classes, 150, 3)),
    "150 rows, 3 classes, hinge": svc(partial(classes, 150, 3), HINGE),
    "150 rows, 3 classes, L1": svc(partial(classes, 150, 3), L1),
    "150 rows, 3 classes, Crammer-Singer": svc(partial(classes, 150, 3), JOINT),
    "500 rows, 10 classes": svc(partial(classes, 500, 10)),
    "1,000 rows": svc(partial(table, 1000)),
    "one row to predict": svc(partial(table, 3000), rows=1),
    "200,000 rows": svc(partial(table, 200_000), rows=200_000),
    "100 classes": svc(partial(classes, 5000, 100)),
    "unequal classes": svc(partial(table, 50_000, weights=[0.99])),
    "500 features": svc(partial(table, 5000, 500)),
    "20,000 features": svc(partial(table, 300, 20_000)),
    "unscaled": svc(partial(unscaled, 10_000, 2)),
    "mostly zeros": svc(partial(indicators, 30_000)),
    "float32": svc(partial(table, 50_000, dtype=np.float32), rows=50_000),
    "weights": svc(partial(table, 50_000), weighted=True),
    "tiny C": svc(partial(table, 50_000), {"C": 1e-5}),
    "huge C": svc(partial(table, 50_000), {"C": 1e4}),
    "hinge": svc(partial(table, 20_000), HINGE),
    "hinge, tiny C": svc(partial(table, 50_000), HINGE | {"C": 1e-4}),
    "hinge, huge C": svc(partial(table, 5000), HINGE | {"C": 1e3}),
    "L1": svc(partial(table, 5000, 50), L1),
    "L1, 5,000 features": svc(partial(table, 300, 5000), L1 | {"C": 0.1}),
    "Crammer-Singer": svc(partial(classes, 5000, 10), JOINT),
    "Crammer-Singer, 50 classes": svc(partial(classes, 2000, 50), JOINT | {"C": 0.1}),
    "text": svc(partial(text, 20_000)),
    "text, one row to predict": svc(partial(text, 500), rows=1),
    "text, 20 classes": svc(partial(topics, 5000, 20)),
    "text, hinge": svc(partial(text, 20_000), HINGE),
    "text, huge C": svc(partial(text, 5000), {"C": 1e3}),
    "text, L1": svc(partial(text, 10_000), L1),
    "text, Crammer-Singer": svc(partial(topics, 5000, 20), JOINT),
    "text, regression": svr(partial(text, 10_000)),
    "regression": svr(partial(line, 20_000)),
    "regression, squared": svr(partial(line, 50_000), SQUARED),
}


class Liblinear:
    """The `liblinear-official` package on an estimator's problem, with the solver that scikit-learn would choose."""

    def __init__(self, like):
        self.like = like

    def fit(self, X, y, sample_weight):
        from liblinear.liblinearutil import train

        like, is_wide = self.like, X.shape[0] < X.shape[1]
        solver = {
            "squared_hinge": 5 if getattr(like, "penalty", "") == "l1" else 1 if is_wide else 2,
            "hinge": 3,
            "crammer_singer": 4,
            "squared_epsilon_insensitive": 12 if is_wide else 11,
            "epsilon_insensitive": 13,
        }[loss_of(like)]
        model = train(y, sp.csr_matrix(X, dtype=float), f"-s {solver} -c {like.C} -p 0 -B 1 -q")
        labels = model.get_labels() if solver < 11 else [1]
        w = np.ctypeslib.as_array(model.w, (X.shape[1] + 1, len(labels) if len(labels) > 2 else 1)).T
        w = w[np.argsort(labels)] if len(labels) > 2 else w * (1 if labels[0] else -1)
        self.coef_, self.intercept_ = w[:, :-1], w[:, -1]
        return self

    def predict(self, X):
        """Left to scikit-learn, which is far quicker."""


def loss_of(estimator):
    return "crammer_singer" if getattr(estimator, "multi_class", "") == "crammer_singer" else estimator.loss


def objective(like, model, X, y, weights):
    w = np.column_stack([np.atleast_2d(model.coef_), model.intercept_])
    scores, loss = X @ w[:, :-1].T + w[:, -1], loss_of(like)
    is_own = y[:, None] == (np.arange(len(w)) if len(w) > 1 else 1)
    if loss == "crammer_singer":
        losses = (scores + ~is_own).max(axis=1) - scores[is_own]
    else:
        excess = np.maximum(1 - np.where(is_own, scores, -scores), 0) if "hinge" in loss else abs(scores - y[:, None])
        losses = (excess ** (2 if "squared" in loss else 1)).sum(axis=1)
    penalty = abs(w).sum() if getattr(like, "penalty", "") == "l1" else (w**2).sum() / 2
    return penalty + like.C * np.sum(losses * weights)


def main(wanted):
    warnings.simplefilter("ignore")
    print("| Case | Fit (ms) | Lead | Predict (ms) | Lead |\n|---|--:|--:|--:|--:|")
    for name, case in CASES.items():
        if wanted and not any(part in name for part in wanted):
            continue
        X, y = case.data()
        weights = np.random.default_rng(0).uniform(0.5, 2, len(y)) if case.weighted else 1.0
        models = [getattr(module, case.estimator)(**case.parameters) for module in (widemargin, sklearn.svm)]
        if importlib.util.find_spec("liblinear") and not case.weighted:
            models.append(Liblinear(models[0]))
        fits, predictions = np.transpose([best_times(model, case, X, y) for model in models])
        values = np.array([objective(models[0], model, X, y, weights) for model in models])
        leads = fits[1:] / fits[0]
        close = leads[values[1:] <= CLOSE * values[0]]
        lead = [f"{close.min():.1f}x"] if len(close) else []
        lead += [f"({leads.min():.1f}x)"] * int(leads.min() not in close)
        print(
            f"| {name} | {1000 * fits[0]:.3g} | {' '.join(lead)} "
            f"| {1000 * predictions[0]:.3g} | {predictions[1] / predictions[0]:.1f}x |",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1:])
