"""Times fits and predictions on the GPU beside the CPU, with transfers included and compilation warm.

python benchmarks/gpu.py [--mnist FOLDER] [CASE ...]
"""

import argparse
import gzip
import statistics
import time
from pathlib import Path

import cupy
import numpy as np
from sklearn.datasets import make_classification, make_friedman1
from sklearn.preprocessing import scale

from widemargin import SVC, SVR, GridSearchCV
from widemargin.machine.threads import core_count


def mnist(folder, rows=60_000):
    def read(name, header):
        return np.frombuffer(gzip.decompress((folder / f"train-{name}-ubyte.gz").read_bytes()), np.uint8, offset=header)

    return read("images-idx3", 16).reshape(-1, 784)[:rows] / 255, read("labels-idx1", 8)[:rows].astype(int)


def standardised(X, y):
    return scale(X), y


def classification(rows, features=20, informative=10):
    return standardised(*make_classification(rows, features, n_informative=informative, random_state=0))


GRID = {"C": [0.1, 1, 10, 100], "gamma": [0.003, 0.01, 0.03]}
CASES = {
    "mnist": (mnist, lambda device: SVC(C=10, device=device)),
    "mnist-search": (lambda folder: mnist(folder, 10_000), lambda device: GridSearchCV(SVC(device=device), GRID)),
    "million": (lambda _: classification(1_000_000), lambda device: SVC(device=device)),
    "wide": (lambda _: classification(50_000, 500, 50), lambda device: SVC(device=device)),
    "regression": (
        lambda _: standardised(*make_friedman1(200_000, noise=1, random_state=0)),
        lambda device: SVR(device=device),
    ),
    "small": (lambda _: classification(5_000), lambda device: SVC(device=device)),
}


def median_seconds(function, repeats):
    """After one call that is not timed, and so compiles."""
    function()
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        function()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def measure(model, X, y, repeats):
    return median_seconds(lambda: model.fit(X, y), repeats), median_seconds(lambda: model.predict(X[:10_000]), repeats)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)}; by default all")
    parser.add_argument("--mnist", type=Path, help="a folder with MNIST's gzipped IDX files, for the cases that use it")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    card = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.get_device_id())["name"].decode()
    print(f"{card} beside {core_count()} cores. Seconds to fit, and to predict 10,000 rows.")
    print(f"{'':14}{'GPU fit':>9}{'CPU fit':>9}{'lead':>7}{'GPU pred':>10}{'CPU pred':>10}{'lead':>7}")
    for name in options.cases or [name for name in CASES if options.mnist or "mnist" not in name]:
        load, make = CASES[name]
        X, y = load(options.mnist)
        gpu, cpu = (measure(make(device), X, y, options.repeats) for device in ("cuda", "cpu"))
        fit = f"{gpu[0]:9.3f}{cpu[0]:9.3f}{cpu[0] / gpu[0]:6.1f}x"
        print(f"{name:14}{fit}{gpu[1]:10.4f}{cpu[1]:10.4f}{cpu[1] / gpu[1]:6.1f}x", flush=True)


if __name__ == "__main__":
    main()
