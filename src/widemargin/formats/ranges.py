"""The range files of `svm-scale`."""

from __future__ import annotations

from typing import BinaryIO, NamedTuple

import numpy as np

from widemargin.formats.files import FileName, open_input, shown
from widemargin.formats.header import opening_lines, read_reals
from widemargin.formats.lines import LARGEST_INDEX, FormatError, Reader, refuse
from widemargin.formats.printing import write_lines
from widemargin.machine.arrays import Array


class Ranges(NamedTuple):
    """Feature `indices[i]` goes from `extremes[i]` to `limits`, each of which is a low and a high.

    If the labels are scaled too, `y` holds their limits and then their extremes.
    """

    limits: Array
    indices: Array
    extremes: Array
    y: Array | None = None


def read_ranges(path: FileName) -> Ranges:
    name = shown(path)
    with open_input(path) as file:
        opening = opening_lines(file, name)

        def read_interval(what: str) -> tuple[int, Array]:
            line, text = next(opening)
            interval = read_reals(name, line, text, 2, what)
            if interval[0] > interval[1]:
                raise FormatError(name, line, f"{what} are in the wrong order")
            return line, interval

        y, (line, text) = None, next(opening)
        if text == b"y":
            y = np.array([read_interval(f"the {what} of y")[1] for what in ("limits", "extremes")])
            line, text = next(opening)
        if text != b"x":
            raise FormatError(name, line, "a range file should have a line with just 'x' here")
        line, limits = read_interval("the limits of x")
        lines = Reader(file, name, 3, line).table()
    indices, extremes = lines.heads[:, 0], lines.heads[:, 1:]
    wrong = (indices != np.rint(indices)) | (indices <= np.r_[-1, indices[:-1]]) | (indices > LARGEST_INDEX)
    refuse(name, lines.numbers, wrong, f"feature indices must be whole, and rise from 0 to at most {LARGEST_INDEX}")
    refuse(name, lines.numbers, extremes[:, 0] > extremes[:, 1], "the minimum is above the maximum")
    return Ranges(limits, indices.astype(np.int64), extremes.copy(), y)


def write_ranges(file: BinaryIO, ranges: Ranges) -> None:
    if ranges.y is not None:
        file.write(b"y\n")
        write_lines(file, ranges.y, trim=True)
    file.write(b"x\n")
    write_lines(file, ranges.limits[None], trim=True)
    write_lines(file, np.column_stack([ranges.indices, ranges.extremes]), trim=True)
