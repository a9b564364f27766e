"""Some rows of a table as they were typed, and their columns as numbers or as text."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from widemargin.formats.columns import with_width
from widemargin.machine.arrays import Array, Matrix
from widemargin.machine.properties import cached_property

NO_NUMBER = ("na", "n/a", "#n/a", "nan", "null", "none", "?")
"""What stands for an empty cell among numbers, in any letter case."""
GAPS = " \u00a0\u202f'"  # between thousands
OTHER_MARK = {".": ",", ",": "."}
NUMERAL = re.compile(r"[+-]?\d{1,14}(\.\d{0,14})?")
NAMES_LISTED = 12
NO_HEADER = " If the file has no header, pass --no-header."


class NotANumberError(ValueError):
    """A column that was read as numbers holds something else."""


@dataclass(frozen=True, eq=False)
class Rows:
    """`lines` has each row's number in its file. LIBSVM text has a `matrix`, and only its labels in `table`.

    `decimal` is the mark that such a file usually has. Unless it is `certain`, a column may show that it has the other.
    `missing` lists what the user says stands for an empty cell.
    """

    name: str
    table: pa.Table
    lines: Array
    matrix: Matrix | None = None
    decimal: str = "."
    certain: bool = False
    missing: tuple[str, ...] = ()

    @classmethod
    def of(cls, data: Any) -> Rows:
        """From a pandas or polars data frame, an Arrow table, or a dict of columns."""
        if isinstance(data, Rows):
            return data
        table = pa.table(data)
        return cls("the table", table, np.arange(table.num_rows))

    @classmethod
    def joined(cls, chunks: list[Rows]) -> Rows:
        table, lines = pa.concat_tables(each.table for each in chunks), np.concatenate([each.lines for each in chunks])
        matrices = [each.matrix for each in chunks if each.matrix is not None]
        width = max((each.shape[1] for each in matrices), default=0)
        matrix = sp.vstack([with_width(each, width) for each in matrices], format="csr") if matrices else None
        return replace(chunks[0], table=table, lines=lines, matrix=matrix)

    def __len__(self) -> int:
        return len(self.lines)

    def where(self, kept: Array) -> Rows:
        if kept.all():
            return self
        matrix = None if self.matrix is None else self.matrix[kept]
        return replace(self, table=self.table.filter(kept), lines=self.lines[kept], matrix=matrix)

    @cached_property
    def columns(self) -> dict[str, Any]:
        return dict(zip(self.table.column_names, self.table.columns, strict=True))

    @cached_property
    def namesakes(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in self.columns:
            found.setdefault(bare(name), []).append(name)
        return found

    def find(self, name: str) -> str | None:
        """The column with this name, or else the only one that differs just in letter case, spaces or underscores."""
        if name in self.columns:
            return name
        alike = self.namesakes.get(bare(name), [])
        return alike[0] if len(alike) == 1 else None

    def require(self, name: str) -> str:
        if (found := self.find(name)) is not None:
            return found
        advice = NO_HEADER if re.fullmatch(r"[-+.\d]+", name) else ""
        for column in self.columns.values():
            if pa.types.is_string(column.type) and name in (top := column[:50].to_pylist()):
                advice = advice or (
                    f" If the header is in row {(line := self.lines[top.index(name)])}, pass --skip-rows {line - 1}."
                )
        raise ValueError(f"{self.name} has no column {name!r}. Its columns are {listed(list(self.columns))}.{advice}")

    def cell(self, row: int | np.integer, name: str) -> str:
        """A cell's place and content, for a message."""
        content = str(self.columns[self.require(name)][int(row)].as_py() or "")
        return f"{self.name}, row {self.lines[row]}, column {name!r}: {content[:60]!r}"

    def texts(self, name: str) -> Any:
        """A column without the spaces around its cells, and with null for the empty ones."""
        column = self.columns[self.require(name)]
        try:
            texts = pc.utf8_trim_whitespace(column.cast(pa.string()))
        except pa.ArrowException:
            raise ValueError(f"{self.name}: column {name!r} holds {column.type}, and not text or numbers.") from None
        return without(texts, pc.is_in(texts, pa.array(["", *self.missing])))

    def distinct(self, name: str) -> tuple[list[str], Array]:
        """A column's different texts, with "" for an empty cell, and each row's index into them."""
        coded = self.texts(name).fill_null("").combine_chunks().dictionary_encode()
        return coded.dictionary.to_pylist(), coded.indices.to_numpy()

    def numbers(self, name: str) -> Array:
        """A column in float64, with NaN for the empty cells."""
        column, values = self.columns[self.require(name)], None
        if not self.missing and (self.decimal == "." or not pa.types.is_string(column.type)):
            with suppress(pa.ArrowException):
                values = None if pa.types.is_temporal(column.type) else column.cast(pa.float64(), safe=False)
        numbers: Array = (self.typed_numbers(name) if values is None else values).to_numpy()
        if (infinite := np.isinf(numbers)).any():
            raise ValueError(f"{self.cell(infinite.argmax(), name)} is infinite. Correct it, or empty the cell.")
        return numbers

    def typed_numbers(self, name: str) -> Any:
        """Numbers as people type them. A column has the decimal mark with which all its cells can be read."""
        texts = pc.replace_substring(self.texts(name), "−", "-")
        texts = without(texts, pc.is_in(pc.utf8_lower(texts), pa.array(NO_NUMBER)))
        marks = [self.decimal] if self.certain else [self.decimal, OTHER_MARK[self.decimal]]
        unread = {mark: ~matches(texts, number_pattern(mark), empty=True) for mark in marks}
        mark = min(marks, key=lambda mark: unread[mark].sum())
        if unread[mark].any():
            row = unread[mark].argmax()
            raise NotANumberError(f"{self.cell(row, name)} is not a number. Correct it, or name it with --missing")
        other = matches(texts, f"[{OTHER_MARK[mark]}]")
        if other.any() and not any(each.any() for each in unread.values()) and not self.certain:
            raise ValueError(
                f"{self.cell(other.argmax(), name)} may have a decimal mark or a mark between thousands. "
                "Name the decimal mark with --decimal . or --decimal ,"
            )
        digits = pc.replace_substring_regex(texts, f"[{OTHER_MARK[mark]}{GAPS}]", "")
        return pc.replace_substring(digits, ",", ".").cast(pa.float64())


def number_pattern(mark: str) -> str:
    whole = rf"\d+|[1-9]\d{{0,2}}([{OTHER_MARK[mark]}{GAPS}]\d{{3}})+"
    return rf"(?i)^[+-]?((({whole})([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?|inf|infinity)$"


def matches(texts: Any, pattern: str, empty: bool = False) -> Array:
    found: Array = np.asarray(pc.match_substring_regex(texts, pattern).fill_null(empty))
    return found


def without(texts: Any, emptied: Any) -> Any:
    return pc.if_else(emptied, None, texts) if pc.any(emptied).as_py() else texts


def bare(name: str) -> str:
    return re.sub(r"[\s_]", "", meaning(name))


def meaning(text: str) -> str:
    """What the spellings of one value share: `Yes` and `yes`, or `1`, `+1` and `1.0`."""
    text = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    if NUMERAL.fullmatch(text):
        return f"{Decimal(text).normalize():f}"
    return text


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - NAMES_LISTED:,} more" if len(names) > NAMES_LISTED else ""
    return ", ".join(repr(str(name)[:60]) for name in names[:NAMES_LISTED]) + more
