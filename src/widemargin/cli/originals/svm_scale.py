"""`svm-scale`."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from widemargin.cli.originals.arguments import Arguments, command, require, to_real, warn
from widemargin.formats.columns import distinct, locate
from widemargin.formats.files import atomic_write, open_input, shown
from widemargin.formats.lines import BLOCKS_AT_A_TIME, Lines, Reader
from widemargin.formats.printing import NUMBERS_IN_A_BLOCK, Pairs, write_lines
from widemargin.formats.ranges import Ranges, read_ranges, write_ranges
from widemargin.machine.arrays import Array
from widemargin.machine.compiler import jit

USAGE = """\
Usage: widemargin svm-scale [options] data_filename
options:
-l lower : what each feature's minimum becomes (default -1)
-u upper : what its maximum becomes (default 1)
-y lower upper : scale the labels too
-s file : save the ranges
-r file : apply saved ranges
examples:
  widemargin svm-scale -s range train > train.scale
  widemargin svm-scale -r range test > test.scale"""

MOST_NAMED = 10  # features in warnings


class Survey(NamedTuple):
    """For each feature, its index, least and greatest value and how many rows list it. Feature −1 is the label."""

    indices: Array
    lows: Array
    highs: Array
    counts: Array

    @classmethod
    def of(cls, chunks: Iterable[Lines]) -> Survey:
        total = cls(np.array([-1]), np.array([np.inf]), np.array([-np.inf]), np.array([0]))
        for lines in chunks:
            indices = np.union1d(total.indices, distinct(lines.indices))
            lows, highs = np.full(len(indices), np.inf), np.full(len(indices), -np.inf)
            earlier, places = indices.searchsorted(total.indices), locate(indices[1:], lines.indices) + 1
            counts = np.bincount(places, minlength=len(indices))
            lows[earlier], highs[earlier] = total.lows, total.highs
            counts[earlier] += total.counts
            np.minimum.at(lows, places, lines.values)
            np.maximum.at(highs, places, lines.values)
            lows[0], highs[0] = min(lows[0], lines.heads.min()), max(highs[0], lines.heads.max())
            counts[0] += len(lines.heads)
            total = cls(indices, lows, highs, counts)
        return total

    def ranges(self, limits: Array, y_limits: Array | None) -> Ranges:
        """A feature that a row leaves out is 0 there. Constant features are dropped."""
        extremes, has_gaps = np.column_stack([self.lows, self.highs]), self.counts < self.counts[0]
        extremes[has_gaps] = extremes[has_gaps].clip([-np.inf, 0], [0, np.inf])
        varies = (extremes[:, 0] < extremes[:, 1]) & (self.indices >= 0)
        y = None if y_limits is None else np.array([y_limits, extremes[0]])
        return Ranges(limits, self.indices[varies], extremes[varies], y)


@command(USAGE, format_status=255)
def main(argv: list[str]) -> None:
    arguments = Arguments(argv, {"-l": 1, "-u": 1, "-y": 2, "-s": 1, "-r": 1}, 1, 1)
    path, limits = arguments.files[0], np.array([arguments.real("-l", -1.0), arguments.real("-u", 1.0)])
    y_limits = np.array([to_real("-y", word) for word in arguments.options["-y"]]) if "-y" in arguments else None
    is_ordered = limits[0] < limits[1] and (y_limits is None or y_limits[0] < y_limits[1])
    require(is_ordered, "inconsistent lower/upper specification")
    require("-r" not in arguments or "-s" not in arguments, "cannot use -r and -s simultaneously")
    restored = read_ranges(arguments.text("-r")) if "-r" in arguments else None

    # A file is read twice, in constant memory. A pipe can be read only once, so its rows are kept.
    kept = None if path != "-" and Path(path).is_file() else list(read_lines(path))
    survey = Survey.of(read_lines(path) if kept is None else kept)
    require(survey.counts[0], f"{shown(path)} has no rows.")
    ranges = survey.ranges(limits, y_limits)
    if restored is not None:
        warn_of_unlisted(ranges.indices[locate(restored.indices, ranges.indices) < 0], path, arguments.text("-r"))
        ranges = restored._replace(y=ranges.y if restored.y is None else restored.y)
    if "-s" in arguments:
        with atomic_write(arguments.text("-s"), path) as file:
            write_ranges(file, ranges)
    with atomic_write("-", path) as output:
        before, after = survey.counts[1:].sum(), sum(scale(lines, ranges, output) for lines in kept or read_lines(path))
    if after > before:
        warn(f"original #nonzeros {before}\n       > new      #nonzeros {after}")
        print("To keep sparse, non-negative features sparse, use -l 0.", file=sys.stderr)


def read_lines(path: str) -> Iterable[Lines]:
    with open_input(path) as file:
        yield from Reader(file, shown(path)).chunks()


def warn_of_unlisted(indices: Array, path: str, range_file: str) -> None:
    for index in indices[:MOST_NAMED]:
        warn(f"feature index {index} of {shown(path)} is not in {range_file}, so it is scaled to 0.")
    if len(indices) > MOST_NAMED:
        warn(f"so are {len(indices) - MOST_NAMED} more.")


def scale(lines: Lines, ranges: Ranges, output: BinaryIO) -> int:
    """Write some lines scaled, and return how many pairs that took."""
    varies = ranges.extremes[:, 0] < ranges.extremes[:, 1]
    indices, (lows, highs) = ranges.indices[varies], ranges.extremes[varies].T
    labels = lines.heads if ranges.y is None else mapped(lines.heads, ranges.y[1, 0], ranges.y[1, 1], ranges.y[0])
    places, starts = locate(indices, lines.indices), lines.starts
    values = mapped(lines.values, np.r_[lows, 0][places], np.r_[highs, 1][places], ranges.limits)
    zeros = mapped(np.zeros(len(indices)), lows, highs, ranges.limits)
    filled, written = np.flatnonzero(zeros), 0
    step = max(1, BLOCKS_AT_A_TIME * NUMBERS_IN_A_BLOCK // (len(filled) + 1))
    for top in range(0, len(labels), step):
        some = starts[top : top + step + 1]
        room = some[-1] - some[0] + len(filled) * (len(some) - 1)
        ends, columns, results = np.zeros(len(some), np.int64), np.empty(room, np.int64), np.empty(room)
        fill_gaps(some, places, values, filled, zeros, ends, columns, results)
        write_lines(output, labels[top : top + step], Pairs(ends, indices[columns[: ends[-1]]], results[: ends[-1]], 6))
        written += int(ends[-1])
    return written


@np.errstate(all="ignore")
def mapped(values: Array, low: Array, high: Array, limits: Array) -> Array:
    """The extremes land exactly on the limits."""
    lower, upper = limits
    span = np.where(np.isfinite(high - low), high - low, np.nan)  # an overflow must not pass for a number
    between = lower + (upper - lower) * (values - low) / span
    scaled: Array = np.where(values == low, lower, np.where(values == high, upper, between))
    return scaled


@jit
def fill_gaps(
    starts: Array,
    places: Array,
    values: Array,
    filled: Array,
    zeros: Array,
    ends: Array,
    columns: Array,
    results: Array,
) -> None:
    """Merge each row's values with the scaled zeros of the `filled` columns, leaving out zeros and the place −1."""
    count = 0
    for row in range(len(starts) - 1):
        gap = 0
        for pair in range(starts[row], starts[row + 1] + 1):
            place = places[pair] if pair < starts[row + 1] else len(zeros)
            while gap < len(filled) and filled[gap] <= place:
                if filled[gap] < place:
                    columns[count], results[count], count = filled[gap], zeros[filled[gap]], count + 1
                gap += 1
            if 0 <= place < len(zeros) and values[pair] != 0:
                columns[count], results[count], count = place, values[pair], count + 1
        ends[row + 1] = count
