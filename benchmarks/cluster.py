"""One kernel fit on two one-thread workers beside two threads in one process, and what its rounds cost.

python benchmarks/cluster.py [--rows 100000 300000] [--table flights.csv.gz --target arr_delay]

Of a table, the columns of numbers are standardised, and the class is whether the target is positive.
"""

from __future__ import annotations

import argparse
import pickle
import sys
import time
from collections import Counter
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
from distributed import Client, Future, LocalCluster, wait

from widemargin import SVC
from widemargin.cluster.parts import Parts, sending_freely
from widemargin.solvers.dual import smo

SLOWEST = 1.5  # times the time in one process, at the largest size
WARM_UP = 10_000


def data(rows: int, table: str | None, target: str | None) -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    if table is None:
        X = rng.normal(size=(rows, 6))
        return X, np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + rng.normal(size=rows) > 0
    frame = pd.read_csv(table).dropna()
    chosen = rng.permutation(len(frame))[:rows]
    y, X = frame.pop(target).to_numpy()[chosen] > 0, frame.select_dtypes("number").to_numpy(float)[chosen]
    return (X - X.mean(axis=0)) / X.std(axis=0), y


def pickled_size(values: Any) -> int:
    buffers: list[pickle.PickleBuffer] = []
    return len(pickle.dumps(values, 5, buffer_callback=buffers.append)) + sum(each.raw().nbytes for each in buffers)


def meter() -> Counter[str]:
    """Adds up every exchange with the workers from now on."""
    totals: Counter[str] = Counter()
    gather, solve_blocks = Parts.gather, smo.solve_blocks

    def metered(parts: Parts, function: Any, *arguments: Any) -> list[Any]:
        began, name = time.perf_counter(), function.__name__
        results = gather(parts, function, *arguments)
        totals[f"{name} seconds"] += time.perf_counter() - began
        totals[name] += 1
        totals[f"{name} in"] += pickled_size(results)
        totals[f"{name} out"] += sum(pickled_size(x) for each in arguments for x in each if not isinstance(x, Future))
        if name == "products":
            moved, targets = len(arguments[1][0].weights), sum(map(len, results))
            totals.update(moved=moved, targets=targets, values=moved * targets)
        return results

    def solving(*arguments: Any) -> None:
        began = time.perf_counter() - totals["take seconds"]
        solve_blocks(*arguments)
        totals["solving seconds"] += time.perf_counter() - totals["take seconds"] - began

    Parts.gather, smo.solve_blocks = metered, solving  # type: ignore[method-assign, assignment]
    return totals


def timed(X: Any, y: Any) -> tuple[float, Any]:
    began = time.perf_counter()
    model = SVC(n_jobs=2).fit(X, y)
    return time.perf_counter() - began, model


def compare(X: Any, y: Any, totals: Counter[str]) -> float:
    with sending_freely():
        wait(spread := da.from_array(X, chunks=(25_000, -1)).persist())
    alone, expected = timed(X, y)
    totals.clear()
    together, found = timed(spread, y)
    [ours], [theirs], rounds = found.certificate_, expected.certificate_, totals["products"]
    assert ours.converged and abs(ours.dual - theirs.dual) <= max(ours.gap, theirs.gap) + 1e-6 * theirs.dual
    passes = together - sum(seconds for name, seconds in totals.items() if name.endswith("seconds"))
    lines = {
        "rows × features": f"{X.shape[0]:,} × {X.shape[1]}",
        "support vectors": f"{len(found.support_):,}",
        "two threads": f"{alone:.1f} s",
        "two workers": f"{together:.1f} s, {together / alone:.2f} times as long",
        "rounds on the workers": f"{rounds}, and {totals['take']} fetches of rows",
        "rows a round": f"{totals['moved'] / rounds:,.0f} moved, {totals['targets'] / rounds:,.0f} updated",
        "bytes a round, out": f"{(totals['products out'] + totals['take out']) / rounds:,.0f}",
        "bytes a round, in": f"{(totals['products in'] + totals['take in']) / rounds:,.0f}",
        "kernel values on the workers": f"{totals['values']:.3g} in {totals['products seconds']:.1f} s",
        "a fetch": f"{1e3 * totals['take seconds'] / totals['take']:.0f} ms",
        "the driver, on working sets": f"{totals['solving seconds']:.1f} s",
        "the driver, on all else": f"{passes:.1f} s",
    }
    print(*(f"{name:30}{value}" for name, value in lines.items()), "", sep="\n", flush=True)
    return together / alone


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 300_000])
    parser.add_argument("--table")
    parser.add_argument("--target")
    options, totals = parser.parse_args(), meter()
    with LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0") as cluster, Client(cluster):
        X, y = data(WARM_UP, options.table, options.target)
        timed(X, y), timed(da.from_array(X), y)
        ratios = [compare(*data(rows, options.table, options.target), totals) for rows in sorted(options.rows)]
    return int(ratios[-1] > SLOWEST)


if __name__ == "__main__":
    sys.exit(main())
