"""Reads lines of the form `number … index:value …`, which make up data files and the bodies of model files."""

from __future__ import annotations

import math
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import BinaryIO, NamedTuple

import numpy as np

from widemargin.formats.decimals import ZERO, byte_at, is_digit, read_number
from widemargin.machine.arrays import Array
from widemargin.machine.compiler import jit
from widemargin.machine.threads import parallel_map

LARGEST_INDEX = 2**31 - 1
LONGEST_LINE = 2**27  # bytes
TOO_LONG = f"the line is longer than the limit of {LONGEST_LINE >> 20} MiB"
BLOCK = 2**21  # bytes for one thread
BLOCKS_AT_A_TIME = 8

TAB, NEWLINE, RETURN, SPACE, HASH, COLON, LOWER_A, LOWER_Z = b"\t\n\r #:az"
SOUND, NOT_A_NUMBER, NOT_A_PAIR, OUT_OF_ORDER, TOO_LARGE, TOO_SHORT = range(6)


class FormatError(ValueError):
    """A fault at some line of a file. The message starts as LIBSVM's does."""

    def __init__(self, name: str, line: int, cause: str) -> None:
        super().__init__(f"Wrong input format at line {line} of {name}: {cause}.")


def refuse(name: str, numbers: Array, wrong: Array, cause: str) -> None:
    """Raise an error at the first of these lines for which `wrong` holds, if there is one."""
    if wrong.any():
        raise FormatError(name, numbers[wrong.argmax()], cause)


class Lines(NamedTuple):
    """Line `numbers[i]` of a file starts with `heads[i]`, and has `sizes[i]` of the pairs `indices`, `values`."""

    numbers: Array
    heads: Array
    sizes: Array
    indices: Array
    values: Array

    @classmethod
    def joined(cls, parts: list[Lines]) -> Lines:
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def first_index(self) -> int:
        """Features count from 1, unless there is a feature 0."""
        return int(self.indices.min(initial=1))

    @property
    def starts(self) -> Array:
        """Where each line's pairs begin, and where the last one's end."""
        return np.concatenate([[0], self.sizes.cumsum()])


@dataclass
class Reader:
    """Reads the rest of a file, after its first `line` lines. Each line starts with `heads` plain numbers."""

    file: BinaryIO
    name: str
    heads: int = 1
    line: int = 0

    def whole(self, promised: int | None = None) -> Lines:
        """All that is left, which must be as many lines as a header has `promised`."""
        parts, count = [], 0
        for batch in self.batches():
            parts += batch
            count += sum(len(part.sizes) for part in batch)
            if promised is not None and count > promised:
                line = np.concatenate([part.numbers for part in parts])[promised]
                raise FormatError(self.name, line, f"the header promises {promised} lines, but there are more")
        if promised is not None and count < promised:
            raise FormatError(self.name, self.line, f"the file ends after {count} of the header's {promised} lines")
        return Lines.joined(parts or [self.scan(b"\n")[0]])

    def table(self, promised: int | None = None) -> Lines:
        """The same, for lines that have only their plain numbers."""
        lines = self.whole(promised)
        refuse(self.name, lines.numbers, lines.sizes > 0, self.wanted)
        return lines

    @property
    def wanted(self) -> str:
        return f"the line should have {self.heads} plain number{'s' * (self.heads > 1)}"

    def chunks(self) -> Iterator[Lines]:
        return (lines for lines in map(Lines.joined, self.batches()) if len(lines.sizes))

    def batches(self) -> Iterator[list[Lines]]:
        blocks = self.blocks()
        while batch := list(islice(blocks, BLOCKS_AT_A_TIME)):
            parts = []
            for lines, count, cause in parallel_map(self.scan, batch):
                if cause:
                    raise FormatError(self.name, self.line + count + 1, cause)
                parts.append(lines._replace(numbers=lines.numbers + self.line))
                self.line += count
            yield parts

    def blocks(self) -> Iterator[bytes]:
        """Runs of whole lines. A line that passes the limit is the last."""
        pending: list[bytes | memoryview] = []
        block = self.file.read(BLOCK).removeprefix(BOM_UTF8)
        while block and sum(map(len, pending)) <= LONGEST_LINE:
            following = self.file.read(BLOCK)
            end = (block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1) if following else len(block)
            if end:
                yield b"".join([*pending, memoryview(block)[:end], b"" if following else b"\n"])
                pending = []
            pending.append(block[end:])
            block = following
        if block:
            yield b""

    def scan(self, block: bytes) -> tuple[Lines, int, str]:
        """The lines of a block, how many were passed, and what is wrong with the next, if anything."""
        text = np.frombuffer(block, np.uint8)
        ends, pairs = count_marks(text)
        rows = min(ends, len(text) // (2 * self.heads or 1)) + 1
        numbers, sizes = np.empty((2, rows), np.int64)
        reals, indices = np.empty(pairs + min(rows * self.heads, len(text) // 2 + 1)), np.empty(pairs, np.int32)
        doubtful = np.empty((len(reals), 4), np.int32)  # pages that are never touched cost nothing
        fault, at, count, row, pair, doubts = scan_lines(text, self.heads, numbers, sizes, indices, reals, doubtful)
        for slot, start, stop, line in doubtful[:doubts].tolist():
            reals[slot] = float(block[start:stop])
            if math.isinf(reals[slot]):
                fault, at, count = NOT_A_NUMBER, start, line
                break
        heads = reals[pairs : pairs + row * self.heads].reshape(row, self.heads)
        lines = Lines(numbers[:row], heads, sizes[:row], indices[:pair], reals[:pair])
        if not block:
            return lines, 0, TOO_LONG
        return lines, count, self.explain(fault, block[at : at + 40]) if fault else ""

    def explain(self, fault: int, text: bytes) -> str:
        if fault == TOO_SHORT:
            return self.wanted
        word = (text.split() or [b""])[0].decode(errors="replace") if text[:1].strip() else ""
        if "\0" in word or "\ufffd" in word:
            return "this is not plain text; save it as UTF-8, and compress it with gzip or not at all"
        if fault == OUT_OF_ORDER:
            return f"feature indices must rise along a line, but {word!r} does not"
        if fault == TOO_LARGE:
            return f"the feature index in {word!r} is above the limit of {LARGEST_INDEX}"
        if "," in word or ";" in word:
            return f"{word!r} has a comma or a semicolon, but the format is 'label index:value …' with decimal points"
        if fault == NOT_A_PAIR:
            return f"{self.wanted}, then only index:value pairs, but has {word!r}"
        if ":" in word:
            return f"{word!r} stands where a plain number, such as the label, should be"
        return f"{word!r} is not a finite number" if word else "a value is missing"


@jit
def count_marks(text: Array) -> tuple[int, int]:
    """At least as many as there are lines, and pairs."""
    ends = colons = 0
    for at in range(len(text)):
        ends += (text[at] == NEWLINE) | (text[at] == RETURN)
        colons += text[at] == COLON
    return ends, min(colons, len(text) // 3)


@jit(inline=True)
def is_blank(byte: int) -> bool:
    return byte in (SPACE, TAB)


@jit(inline=True)
def skip_blanks(text: Array, at: int) -> int:
    while is_blank(byte_at(text, at)):
        at += 1
    return at


@jit(inline=True)
def is_end(byte: int) -> bool:
    return byte in (NEWLINE, RETURN)


@jit
def scan_lines(
    text: Array, heads: int, numbers: Array, sizes: Array, indices: Array, reals: Array, doubtful: Array
) -> tuple[int, int, int, int, int, int]:
    """Fill the arrays from text whose last byte ends a line. `reals` takes the pairs' values, then the heads.

    Returns the first fault and its place, and the counts of lines, rows, pairs and doubtful numbers before it.
    """
    at = line = row = pair = doubts = 0
    while at < len(text):
        head, first_pair, previous = 0, pair, -1
        while True:
            at = word = skip_blanks(text, at)
            byte = byte_at(text, at)
            if is_end(byte) or byte == HASH:
                break
            if head < heads:
                slot, head = len(indices) + row * heads + head, head + 1
            else:
                index = 0
                while is_digit(byte_at(text, at)):
                    index, at = min(index * 10 + byte_at(text, at) - ZERO, LARGEST_INDEX + 1), at + 1
                if at == word or byte_at(text, at) != COLON:
                    while not is_end(byte_at(text, at)) and byte_at(text, at) != COLON:
                        at += 1
                    if pair > first_pair and LOWER_A <= byte | 32 <= LOWER_Z and byte_at(text, at) != COLON:
                        break  # LIBSVM takes trailing words as a remark
                    return NOT_A_PAIR, word, line, row, pair, doubts
                if not previous < index <= LARGEST_INDEX:
                    return OUT_OF_ORDER if index <= previous else TOO_LARGE, word, line, row, pair, doubts
                indices[pair], slot, pair, previous = index, pair, pair + 1, index
                at = skip_blanks(text, at + 1)
            value, stop = read_number(text, at)
            byte = byte_at(text, stop)
            if stop == at or not (is_blank(byte) or is_end(byte) or byte == HASH):
                return NOT_A_NUMBER, at, line, row, pair, doubts
            if math.isnan(value):
                doubtful[doubts, 0], doubtful[doubts, 1], doubtful[doubts, 2] = slot, at, stop
                doubtful[doubts, 3], doubts = line, doubts + 1
            reals[slot], at = value, stop
        if 0 < head < heads:
            return TOO_SHORT, at, line, row, pair, doubts
        line += 1
        if head or pair > first_pair:
            numbers[row], sizes[row], row = line, pair - first_pair, row + 1
        while not is_end(byte_at(text, at)):
            at += 1
        at += 2 if byte_at(text, at) == RETURN and at + 1 < len(text) and byte_at(text, at + 1) == NEWLINE else 1
    return SOUND, at, line, row, pair, doubts
