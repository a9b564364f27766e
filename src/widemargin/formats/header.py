"""The lines of `key value …` that open a model file."""

from __future__ import annotations

from codecs import BOM_UTF8
from collections.abc import Collection, Iterator, Mapping
from itertools import count
from typing import Any, BinaryIO

import numpy as np

from widemargin.formats.lines import LARGEST_INDEX, LONGEST_LINE, TOO_LONG, FormatError, Reader
from widemargin.machine.arrays import Array

MOST_OPENING_LINES = 10_000  # blank ones included


def opening_lines(file: BinaryIO, name: str) -> Iterator[tuple[int, bytes]]:
    """The lines that are not blank, with their numbers, taking no more from the file than is asked for."""
    for number in count(1):
        line = file.readline(LONGEST_LINE + 1)
        if len(line) > LONGEST_LINE:
            raise FormatError(name, number, TOO_LONG)
        if not line or number > MOST_OPENING_LINES:
            raise FormatError(name, number, "the header breaks off")
        if text := line.removeprefix(BOM_UTF8).strip():
            yield number, text


def read_reals(name: str, line: int, text: bytes, wanted: int, what: str, finite: bool = True) -> Array:
    """Exactly so many numbers."""
    try:
        values = np.array([float(word) for word in text.split(maxsplit=wanted)])
        if len(values) == wanted and (np.isfinite(values) if finite else ~np.isnan(values)).all():
            return values
    except ValueError:
        pass
    raise FormatError(name, line, f"{what} should be {wanted} finite number{'s' * (wanted != 1)}")


class Header:
    """The lines before the one that says `last`. Nothing is sized by a value until that has been checked."""

    def __init__(self, file: BinaryIO, name: str, kind: str, keys: Collection[str], last: str) -> None:
        self.file, self.name = file, name
        self.entries: dict[str, tuple[int, bytes]] = {}
        for self.last_line, text in opening_lines(file, name):
            word, *rest = text.split(maxsplit=1)
            key = word[:40].decode(errors="replace")
            if key == last and not rest:
                return
            if key not in keys or key in self.entries:
                cause = "comes twice" if key in keys else f"does not belong in the header of a {kind} model"
                raise FormatError(name, self.last_line, f"{key!r} {cause}")
            self.entries[key] = self.last_line, b"".join(rest)

    def __contains__(self, key: str) -> bool:
        return key in self.entries

    def entry(self, key: str) -> tuple[int, bytes]:
        if key not in self.entries:
            raise FormatError(self.name, self.last_line, f"the header has no {key}")
        return self.entries[key]

    def fault(self, key: str, cause: str) -> FormatError:
        return FormatError(self.name, self.entry(key)[0], f"{key} {cause}")

    def choice(self, key: str, choices: Collection[str]) -> str:
        word = self.entry(key)[1][:40].decode(errors="replace")
        if word not in choices:
            raise self.fault(key, f"is {word!r}, which is none of {', '.join(choices)}")
        return word

    def reals(self, key: str, wanted: int, finite: bool = True) -> Array:
        return read_reals(self.name, *self.entry(key), wanted, key, finite)

    def real(self, key: str) -> float:
        return float(self.reals(key, 1)[0])

    def integers(self, key: str, wanted: int, least: int = 0, most: int = LARGEST_INDEX) -> Array:
        values = self.reals(key, wanted)
        if ((values != np.rint(values)) | (values < least) | (values > most)).any():
            raise self.fault(key, f"should be whole, and within the limits of {least} and {most}")
        return values.astype(np.int64)

    def integer(self, key: str, least: int = 0, most: int = LARGEST_INDEX) -> int:
        return int(self.integers(key, 1, least, most)[0])

    def labels(self, classes: int) -> Array:
        labels = self.integers("label", classes, -LARGEST_INDEX - 1)
        if len(set(labels.tolist())) < classes:
            raise self.fault("label", "names a class twice")
        return labels

    def body(self, heads: int) -> Reader:
        return Reader(self.file, self.name, heads, self.last_line)


def write_header(file: BinaryIO, entries: Mapping[str, Any]) -> None:
    """A line for each key whose value, a word or any number of numbers, is not None."""
    for key, value in entries.items():
        if value is not None:
            words = [value] if isinstance(value, str) else [f"{number:.17g}" for number in np.ravel(value).tolist()]
            file.write(" ".join([key, *words]).encode() + b"\n")


def storable(labels: Array | None) -> Array | None:
    """Class labels as the integers that a model file holds."""
    if labels is None:
        return None
    labels = np.asarray(labels)
    if labels.dtype.kind not in "biuf" or (labels % 1).any() or np.abs(labels * 1.0).max() > LARGEST_INDEX:
        raise ValueError(f"This format holds only class labels that are 32-bit integers, not {labels[:5].tolist()}.")
    return labels.astype(np.int64)
