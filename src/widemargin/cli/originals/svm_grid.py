"""`svm-grid`, which is LIBSVM's `grid.py`."""

from __future__ import annotations

import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from importlib.util import find_spec
from itertools import chain, product, zip_longest
from pathlib import Path
from typing import TypeAlias

from tqdm import tqdm

from widemargin.cli.originals import svm_problem
from widemargin.cli.originals.arguments import Arguments, command, is_option, require, to_real
from widemargin.cli.originals.scores import Score
from widemargin.cli.originals.svm_problem import Options, Problem
from widemargin.cli.originals.svm_validation import held_out_predictions
from widemargin.formats.files import atomic_write, refuse_overwrite
from widemargin.formats.lines import FormatError
from widemargin.machine import extras

USAGE = """\
Usage: widemargin svm-grid [grid_options] [svm-train's options] dataset
grid_options:
-log2c begin,end,step|null : the powers of two to try for C (default -5,15,2)
-log2g begin,end,step|null : the same for gamma (default 3,-15,-2)
-v n : the number of folds (default 5)
-out file|null : where to keep the rates (default dataset.out)
-resume [file] : skip the points whose rates are in this file (default dataset.out)
-png file : where to draw them, which needs matplotlib (default dataset.png)
-gnuplot null : draw nothing. Other values of -gnuplot and -svmtrain are accepted, and not needed.
The rate is the accuracy, or a regression's mean squared error, for which the lowest is best.
example:
  widemargin svm-grid -log2c -1,9,2 -log2g 1,-9,-2 train.scale"""

Point: TypeAlias = tuple[float | None, float | None]
"""log2 of C and of gamma, or None for one that is not searched."""

ARITY = svm_problem.ARITY | dict.fromkeys(["-log2c", "-log2g", "-svmtrain", "-gnuplot", "-out", "-png", "-resume"], 1)
MOST_VALUES = 200  # along an axis
FARTHEST_POWER = 300
LARGEST_RECORD = 2**24  # bytes
SECONDS_BETWEEN_SAVES = 5


@command(USAGE)
def main(argv: list[str]) -> None:
    if "-resume" in argv[:-1] and ((after := argv.index("-resume") + 1) == len(argv) - 1 or is_option(argv[after])):
        argv = [*argv[:after], "", *argv[after:]]
    arguments = Arguments(argv, ARITY, 1, 1)
    options, folds = Options.of(arguments), arguments.folds(5)
    points = coarse_to_fine(axis(arguments, "c", "-5,15,2"), axis(arguments, "g", "3,-15,-2"))
    require(points != [(None, None)], "-log2c and -log2g should not be null simultaneously")
    record, picture = arguments.text("-out", arguments.file_beside(".out")), picture_file(arguments, points)
    earlier = arguments.text("-resume") or arguments.file_beside(".out")
    refuse_overwrite(record, arguments.files[0])
    refuse_overwrite(picture, arguments.files[0], earlier, record)
    resumed = read_rates(earlier, points[0]) if "-resume" in arguments else {}
    kept = read_record(record) if "-resume" in arguments and record != "null" and Path(record).is_file() else ""
    problem, options = Problem.read(arguments.files[0], options)
    wanted = [point for point in points if point not in resumed]
    found: dict[Point, float] = {}

    def save() -> None:
        if found and record != "null":
            lines = [record_line(point, found[point]) for point in wanted if point in found]
            with atomic_write(record) as file:
                file.write("".join(f"{line}\n" for line in [*kept.splitlines(), *lines]).encode())

    rates = tqdm(search(problem, options, wanted, folds), "svm-grid", len(wanted), leave=False, disable=None)
    collect(rates, found, save)
    best = announce(resumed, {point: found[point] for point in wanted}, options.is_regression)
    if picture:
        draw(picture, arguments.file_beside(""), points, resumed | found, best, options.is_regression)


def axis(arguments: Arguments, letter: str, default: str) -> list[float | None]:
    flag, text = f"-log2{letter}", arguments.text(f"-log2{letter}", default)
    if text == "null":
        return [None]
    require(f"-{letter}" not in arguments, f"Use -log2c and -log2g. To fix -{letter}, add {flag} null.")
    require(text.count(",") == 2, f"{flag} should be begin,end,step or null, not {text!r}")
    value, end, step = (to_real(flag, word) for word in text.split(","))
    require(step and (end - value) * step >= 0, f"the step of {flag} should lead from {value} to {end}")
    require(max(abs(value), abs(end)) <= FARTHEST_POWER, f"{flag} should stay within ±{FARTHEST_POWER}")
    values: list[float | None] = []
    while (end - value) * step >= 0:
        require(len(values) < MOST_VALUES, f"{flag} has more than the limit of {MOST_VALUES} values")
        values.append(value)
        value += step  # summed as grid.py sums it, so that the points in its files match ours
    return values


def middle_first(values: list[float | None]) -> list[float | None]:
    if len(values) < 2:
        return values
    middle = len(values) // 2
    halves = zip_longest(middle_first(values[:middle]), middle_first(values[middle + 1 :]))
    return [values[middle], *(value for value in chain(*halves) if value is not None)]


def coarse_to_fine(cs: list[float | None], gs: list[float | None]) -> list[Point]:
    """The order of grid.py, on which its choice among equal rates depends: the axes take turns to gain a value."""
    cs, gs = middle_first(cs), middle_first(gs)
    places = product(range(len(cs)), range(len(gs)))
    order = sorted(places, key=lambda ij: (max((ij[0] / len(cs), 1), (ij[1] / len(gs), 0)), ij))
    return [(cs[i], gs[j]) for i, j in order]


def search(problem: Problem, options: Options, points: list[Point], folds: int) -> Iterator[tuple[Point, float]]:
    settings = [
        replace(options if g is None else options.with_gamma(2**g), C=options.C if c is None else 2**c)
        for c, g in points
    ]
    for number, predicted in held_out_predictions(problem, settings, folds) if points else ():
        score = Score().add(predicted, problem.rows.labels)
        yield points[number], float(f"{score.mean_squared_error if options.is_regression else score.accuracy:g}")


def collect(rates: Iterable[tuple[Point, float]], found: dict[Point, float], save: Callable[[], None]) -> None:
    """Save now and then, and when interrupted, so that `-resume` has something to go on."""
    saved_at = time.monotonic()
    try:
        for point, rate in rates:
            found[point] = rate
            if time.monotonic() - saved_at > SECONDS_BETWEEN_SAVES:
                save()
                saved_at = time.monotonic()
    finally:
        save()


def announce(resumed: dict[Point, float], found: dict[Point, float], lowest_is_best: bool) -> Point:
    """Print each rate with the best so far. A tie goes to the smaller C at the same gamma, else to the earlier."""
    rates = resumed | found
    best = next(iter(rates))
    for point, rate in rates.items():
        is_better = rate < rates[best] if lowest_is_best else rate > rates[best]
        if is_better or (rate == rates[best] and point[1] == best[1] and (point[0] or 0) < (best[0] or 0)):
            best = point
        so_far = ", ".join([*(f"{name}={2**power}" for name, power in named(best)), f"rate={rates[best]}"])
        source = "[resumed]" if point in resumed else "[local]"
        print(source, *(power for _, power in named(point)), rate, f"(best {so_far})")
    print(*(2**power for _, power in named(best)), rates[best])
    return best


def named(point: Point) -> list[tuple[str, float]]:
    return [(name, power) for name, power in zip("cg", point, strict=True) if power is not None]


def record_line(point: Point, rate: float) -> str:
    return " ".join([*(f"log2{name}={power}" for name, power in named(point)), f"rate={rate}"])


def read_record(path: str) -> str:
    with Path(path).open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(LARGEST_RECORD + 1)
    require(len(text) <= LARGEST_RECORD, f"{path} is above the limit of {LARGEST_RECORD >> 20} MiB for a file of rates")
    return text


def read_rates(path: str, like: Point) -> dict[Point, float]:
    """The rates of an earlier search over the same axes."""
    pattern = r"\s+".join([*(rf"log2{name}=(?P<{name}>\S+)" for name, _ in named(like)), r"rate=(?P<rate>\S+)"])
    rates: dict[Point, float] = {}
    for number, line in enumerate(read_record(path).splitlines(), 1):
        if "rate=" in line:
            if not (match := re.fullmatch(pattern, line.strip())):
                raise FormatError(path, number, f"this search needs lines like {record_line(like, 80.0)!r}")
            values = {key: to_real(f"line {number} of {path}", word) for key, word in match.groupdict().items()}
            point = values.get("c"), values.get("g")
            if any(abs(power) > FARTHEST_POWER for _, power in named(point)):
                raise FormatError(path, number, f"the powers should stay within ±{FARTHEST_POWER}")
            rates[point] = values["rate"]
    return rates


def picture_file(arguments: Arguments, points: list[Point]) -> str:
    """Where to draw, or nothing. Without matplotlib, only a picture that was asked for by name is an error."""
    if arguments.text("-gnuplot") == "null" or min(len(set(powers)) for powers in zip(*points, strict=True)) < 2:
        return ""
    if "-png" in arguments:
        extras.require("matplotlib", "-png")
    elif not find_spec("matplotlib"):
        print("matplotlib is not installed, so no picture is drawn.", file=sys.stderr)
        return ""
    return arguments.text("-png", arguments.file_beside(".png"))


def draw(path: str, title: str, points: list[Point], rates: dict[Point, float], best: Point, is_error: bool) -> None:
    cs, gs = (sorted(set(powers)) for powers in zip(*points, strict=True))
    figure = extras.require("matplotlib.figure", "-png").Figure(layout="constrained")
    ax = figure.subplots(subplot_kw={"xlabel": "log2(C)", "ylabel": "log2(gamma)"})
    mesh = ax.pcolormesh(cs, gs, [[rates[c, g] for c in cs] for g in gs], cmap="viridis_r" if is_error else "viridis")
    figure.colorbar(mesh, label="mean squared error" if is_error else "accuracy (%)")
    ax.plot(*best, "k*", markersize=14)
    ax.set_title(f"{title}\nbest: {record_line(best, rates[best])}", parse_math=False)
    with atomic_write(path) as file:
        figure.savefig(file, format="png")
