"""Large fits, with no peer: time, peak memory, and the gain from threads.

python benchmarks/large.py [million] [threads] [crowded] [linear] [probability]
"""

import resource
import sys
import time

import numpy as np
from sklearn.datasets import make_classification
from sklearn.preprocessing import scale

from widemargin import SVC, SVR


def table(rows, features=20, **options):
    X, y = make_classification(rows, features, n_informative=10, random_state=0, **options)
    return scale(X), y


def seconds(model, X, y):
    model.fit(X[:33_000], y[:33_000])  # compiles
    start = time.perf_counter()
    model.fit(X, y)
    assert model.fit_status_ == 0
    return time.perf_counter() - start


def million():
    elapsed = seconds(model := SVC(), *table(1_000_000))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"1,000,000 × 20: {elapsed:.1f} s, {peak:.2f} GB at the peak, {len(model.support_):,} support vectors")


def threads():
    for rows in (150_000, 300_000):
        runs = [[seconds(SVC(n_jobs=count), *table(rows)) for count in (1, 2)] for _ in range(3)]
        one, two = map(min, zip(*runs, strict=True))
        print(f"{rows:,} × 20: {one:.2f} s on one thread and {two:.2f} s on two, or {one / two:.2f}x")


def crowded():
    """More free rows than a block holds."""
    model = SVC(C=100)
    took = seconds(model, *table(30_000, flip_y=0.1))
    print(f"30,000 × 20, noisy, C=100: {took:.1f} s, {(abs(model.dual_coef_) < 100).sum():,} free support vectors")


def linear():
    X, y = table(300_000, 130)
    for name, rows in (("standardised", X), ("unscaled", (X + 1) * np.geomspace(0.1, 300, 130))):
        times = (seconds(estimator(kernel="linear"), rows, y) for estimator in (SVC, SVR))
        print("300,000 × 130, linear kernel, {}: SVC {:.1f} s, SVR {:.1f} s".format(name, *times))


def probability():
    for shape in ((200, 20), (3000, 20), (30_000, 20), (5000, 500)):
        plain, calibrated = (min(seconds(SVC(probability=p), *table(*shape)) for _ in "abc") for p in (False, True))
        print(f"{shape[0]:,} × {shape[1]}: probability=True costs {calibrated / plain:.1f} plain fits")


if __name__ == "__main__":
    for name in sys.argv[1:] or ["million", "threads", "crowded", "linear", "probability"]:
        {case.__name__: case for case in (million, threads, crowded, linear, probability)}[name]()
