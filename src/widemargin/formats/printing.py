"""Writes lines of the form `number … index:value …`."""

from __future__ import annotations

from itertools import pairwise
from typing import BinaryIO, NamedTuple

import numpy as np

from widemargin.formats.decimals import LONGEST_NUMBER, LOSSLESS, count_digits, write_digits, write_number
from widemargin.formats.lines import BLOCKS_AT_A_TIME, COLON, NEWLINE, SPACE
from widemargin.machine.arrays import Array
from widemargin.machine.compiler import jit
from widemargin.machine.threads import parallel_map

NUMBERS_IN_A_BLOCK = 2**18
LONGEST_PAIR = LONGEST_NUMBER + 12  # bytes


class Pairs(NamedTuple):
    """Line `i` has the pairs from `starts[i]` to `starts[i + 1]`."""

    starts: Array
    indices: Array
    values: Array
    digits: int = LOSSLESS


def write_lines(
    file: BinaryIO, heads: Array, pairs: Pairs | None = None, digits: int | list[int] = 17, trim: bool = False
) -> None:
    """A line for each row of `heads`, whose columns have so many `digits`.

    A space follows every number, unless `trim` takes off each line's last.
    """
    precisions = np.zeros(heads.shape[1], np.int64) + digits

    def print_block(rows: tuple[int, int]) -> Array:
        top, end = rows
        block = np.array(heads[top:end], np.float64, order="C")
        starts, indices, values, value_digits = np.zeros(end - top + 1, np.int64), np.empty(0), np.empty(0), 0
        if pairs is not None:
            span, value_digits = slice(pairs.starts[top], pairs.starts[end]), pairs.digits
            starts += pairs.starts[top : end + 1] - span.start
            indices, values = pairs.indices[span], pairs.values[span]
        if not (np.isfinite(block).all() and np.isfinite(values).all()):
            raise ValueError("A result is too large for a float, so it cannot be written. Scale the data.")
        text = np.empty((block.size + len(values) + 1) * LONGEST_PAIR + len(block), np.uint8)
        indices, values = indices.astype(np.int64), values.astype(np.float64)
        return text[: print_lines(text, block, precisions, starts, indices, values, value_digits, trim)]

    numbers = heads.size + (0 if pairs is None else len(pairs.values))
    step = max(1, NUMBERS_IN_A_BLOCK * len(heads) // max(numbers, 1))
    blocks = list(pairwise([*range(0, len(heads), step), len(heads)]))
    for first in range(0, len(blocks), BLOCKS_AT_A_TIME):
        for text in parallel_map(print_block, blocks[first : first + BLOCKS_AT_A_TIME]):
            file.write(text.data)


@jit
def print_lines(
    text: Array,
    heads: Array,
    digits: Array,
    starts: Array,
    indices: Array,
    values: Array,
    value_digits: int,
    trim: bool,
) -> int:
    at = 0
    for row in range(len(heads)):
        for column in range(heads.shape[1]):
            at = write_number(text, at, heads[row, column], digits[column])
            text[at], at = SPACE, at + 1
        for pair in range(starts[row], starts[row + 1]):
            at = write_digits(text, at, indices[pair], count_digits(indices[pair]), 0)
            text[at] = COLON
            at = write_number(text, at + 1, values[pair], value_digits)
            text[at], at = SPACE, at + 1
        text[at - trim], at = NEWLINE, at - trim + 1
    return at
