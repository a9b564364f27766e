"""Time and memory of the linear models as rows and features grow. Both should stay level for each stored entry.

python benchmarks/linear_scaling.py [--largest 0.1]
"""

from __future__ import annotations

import argparse
import sys
import time
import tracemalloc
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from widemargin import LinearSVC

MODELS = {"squared hinge": {}, "hinge": {"loss": "hinge"}, "l1": {"penalty": "l1", "C": 0.1}}
SHARES = (0.1, 0.3, 1.0)
LEEWAY = 3  # from the smallest size to the largest, in the cost of an entry; caches favour the smallest
WORDS = 40


def labels(X: Any, weights: Any, rng: np.random.Generator) -> Any:
    scores = X @ weights
    return scores + scores.std() / 2 * rng.normal(size=len(scores)) > np.median(scores)


def table(share: float) -> tuple[Any, Any]:
    """Up to 3 million rows of 20 columns, whose scales are a million times apart."""
    rng, scales = np.random.default_rng(0), np.logspace(-2, 4, 20)
    X = rng.normal(size=(int(3_000_000 * share), 20))
    X *= scales
    return X, labels(X, rng.normal(size=20) / scales, rng)


def text(share: float) -> tuple[Any, Any]:
    """Up to 200,000 documents over a million words, whose frequencies follow Zipf's law."""
    rng, rows, features = np.random.default_rng(0), int(200_000 * share), int(1_000_000 * share)
    words = (features ** rng.random(rows * WORDS)).astype(np.int32)
    values, starts = np.full(len(words), WORDS**-0.5), np.arange(rows + 1, dtype=np.int32) * WORDS
    X = sp.csr_array((values, words, starts), shape=(rows, features))
    X.sum_duplicates()
    return X, labels(X, rng.normal(size=features), rng)


def measure(options: dict[str, Any], X: Any, y: Any) -> tuple[float, int, int]:
    """Seconds, peak bytes beyond the data, and iterations."""
    tracemalloc.start()
    start = time.perf_counter()
    model = LinearSVC(**options).fit(X, y)
    seconds, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    if not model.certificate_[0].converged:
        sys.exit(f"{model} did not converge")
    return seconds, peak, model.n_iter_


def grows_linearly(make: Callable[[float], tuple[Any, Any]], largest: float) -> bool:
    costs: dict[str, list[Any]] = {name: [] for name in MODELS}
    for options in MODELS.values():  # compile
        LinearSVC(**options).fit(*make(largest * SHARES[0]))
    for share in SHARES:
        X, y = make(largest * share)
        for name, options in MODELS.items():
            seconds, peak, iterations = measure(options, X, y)
            costs[name].append(np.array([seconds, peak]) / X.size)
            print(
                f"{X.shape[0]:>10,} {X.shape[1]:>10,}  {name:14}{seconds:8.2f}{peak / 2**20:8.0f}{iterations:7}"
                f"{seconds / X.size * 1e9:11.1f}{peak / X.size:13.1f}",
                flush=True,
            )
    return all((each[-1] <= LEEWAY * each[0]).all() for each in costs.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--largest", type=float, default=1.0, help="a fraction of the full sizes")
    largest = parser.parse_args().largest
    print(
        f"{'rows':>10} {'features':>10}  {'model':14}{'s':>8}{'MB':>8}{'steps':>7}{'ns/entry':>11}{'bytes/entry':>13}"
    )
    verdicts = [grows_linearly(make, largest) for make in (table, text)]
    print("Growth is linear." if all(verdicts) else f"The cost of an entry grew more than {LEEWAY} times.")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
