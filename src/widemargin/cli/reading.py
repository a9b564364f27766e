"""Reads CSV, TSV, Parquet and LIBSVM text into `Rows`, a chunk at a time. Arrow does the parsing."""

from __future__ import annotations

import io
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp
from pyarrow import csv

from widemargin.formats import libsvm_data
from widemargin.formats.files import GZIP_MARK, FileName, open_input, shown
from widemargin.machine.arrays import Array
from widemargin.persistence.rows import Rows, number_pattern

Result = TypeVar("Result")

LABEL = "label"
SEPARATORS = "\t;,|"
LONGEST_ROW = 2**22  # bytes, and the size of a chunk
SPARE_COLUMNS = 1000  # a header may go on after a line break in one of its cells
PARQUET_CELLS = 2**21  # in a chunk
LIBSVM_LINE = re.compile(rb"(\xef\xbb\xbf)?\s*([-+.\deE]+\s+)+\d+:[-+.\deE]+(\s|$)")
NOT_TEXT = "is not {} text. Name its encoding, as in --encoding cp1252 or --encoding utf-16."


class NoRowsError(ValueError):
    """A file is empty, or has only a header."""


@dataclass(frozen=True)
class Source:
    """A file, and what the user has said about it."""

    path: str
    format: str | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    skip_rows: int = 0
    header: bool | None = None
    missing: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return shown(self.path)

    def read(self) -> Rows:
        chunks = list(self.chunks())
        matrix = None
        if chunks[0].matrix is not None:
            matrices: list[Any] = [each.matrix for each in chunks]
            width = max(each.shape[1] for each in matrices)
            matrix = sp.vstack([libsvm_data.with_width(each, width) for each in matrices], format="csr")
        table, lines = pa.concat_tables(each.table for each in chunks), np.concatenate([each.lines for each in chunks])
        return replace(chunks[0], table=table, lines=lines, matrix=matrix)

    def map(self, function: Callable[[Rows], Result]) -> Iterator[Result]:
        return map(function, self.chunks())

    def chunks(self) -> Iterator[Rows]:
        """At least one, and none without rows."""
        count = 0
        is_pipe = self.path == "-" or not Path(self.path).is_file()  # whose start cannot be read twice
        with decompressed_copy(self.path) if is_pipe else nullcontext(Path(self.path)) as path:
            with open_input(path) as file:
                kind = self.format or format_of(self.path, file.read(4096))
            try:
                for rows in {"csv": self.delimited, "parquet": self.parquet, "libsvm": self.libsvm}[kind](path):
                    count += len(rows)
                    if len(rows):
                        yield replace(rows, name=self.name, missing=self.missing)
            except (pa.ArrowException, OSError, UnicodeError) as error:
                if isinstance(error, UnicodeError) or "UTF8" in str(error):
                    raise ValueError(f"{self.name} {NOT_TEXT.format(self.encoding)}") from None
                too_long = f"a quote is not closed, or a row is longer than {LONGEST_ROW >> 20} MB"
                raise ValueError(f"{self.name}: {too_long if 'straddl' in str(error) else error}") from None
            except ValueError as error:
                raise ValueError(str(error).replace(str(path), self.name)) from None
        if not count:
            raise NoRowsError(f"{self.name} has no rows.")

    def libsvm(self, path: Path) -> Iterator[Rows]:
        for each in libsvm_data.read_chunks(path, first_index=0):
            yield Rows(self.name, pa.table({LABEL: each.labels}), each.lines, each.X)

    def parquet(self, path: Path) -> Iterator[Rows]:
        from pyarrow import parquet  # slow to import

        with (
            decompressed_copy(path) if is_gzipped(path) else nullcontext(path) as plain,
            parquet.ParquetFile(plain, buffer_size=LONGEST_ROW, pre_buffer=False) as file,
        ):
            done, names = 0, self.checked(file.schema_arrow.names)
            for batch in file.iter_batches(max(1, PARQUET_CELLS // max(1, len(names)))):
                yield Rows(self.name, pa.table(batch.columns, names), done + 1 + np.arange(batch.num_rows))
                done += batch.num_rows

    def delimited(self, path: Path) -> Iterator[Rows]:
        names = None
        for rows in self.records(path):
            rows = rows.where(~blank(rows.table))
            if names is None and len(rows):
                names = self.column_names(rows)
                rows = rows.where(np.arange(len(rows)) >= (self.header is not False))
            if names is not None:
                yield replace(rows, table=self.named(rows, names))

    def records(self, path: Path) -> Iterator[Rows]:
        """Every cell as text, the header's too. Rows are numbered as a spreadsheet would."""
        with open_input(path) as file:
            text = io.TextIOWrapper(file, self.encoding)
            lines = islice(enumerate(text), self.skip_rows, None)
            above, first = next((each for each in lines if each[1].strip(f"\ufeff \n{SEPARATORS}")), (0, ""))
        if not first:
            return
        if "\0" in first:
            raise UnicodeError
        separator = self.separator or max(SEPARATORS, key=re.sub(r'"[^"]*"', "", first).count)
        separator = separator if self.separator or separator in first else ","
        skipped: list[int] = []
        ragged: list[Any] = []

        def handle(row: Any) -> str:
            is_blank = not row.text.strip(f" {SEPARATORS}")
            skipped.append(row.number) if is_blank else ragged.append(row)
            return "skip" if is_blank else "error"

        compression = "gzip" if is_gzipped(path) else None
        reading = csv.ReadOptions(use_threads=False, block_size=LONGEST_ROW, skip_rows=above, encoding=self.encoding)
        reading.autogenerate_column_names = True
        parsing = csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=handle
        )
        types = {f"f{place}": pa.string() for place in range(first.count(separator) + SPARE_COLUMNS)}
        as_text = csv.ConvertOptions(column_types=types, null_values=[""], strings_can_be_null=True)
        decimal, line, table = self.decimal or ("," if separator == ";" else "."), above, None
        try:
            for batch in csv.open_csv(pa.input_stream(path, compression), reading, parsing, as_text):
                numbers = line + 1 + np.arange(batch.num_rows + len(skipped))
                numbers = numbers[~np.isin(numbers, skipped)][: batch.num_rows]
                if batch.num_rows:
                    line, table = numbers[-1], pa.Table.from_batches([batch])
                    skipped[:] = [number for number in skipped if number > line]
                    yield Rows(self.name, table, numbers, None, decimal, certain=self.decimal is not None)
        except pa.ArrowInvalid:
            if ragged:
                raise ValueError(self.describe_ragged(ragged[0], above + 1, separator)) from None
            raise
        last = "" if table is None else table.columns[-1][-1].as_py() or ""
        if last.endswith(("\n", "\r")) or ("\n" in last and separator in last.rpartition("\n")[2]):
            raise ValueError(f"{self.name}, row {line}: a quote is not closed, and swallows the rest of the file.")

    def describe_ragged(self, row: Any, header: int, separator: str) -> str:
        advice = f"Quote the cells that hold {separator!r}, and leave out none; or name another --separator."
        if row.actual_columns > row.expected_columns and (row.number - header < 3 or row.expected_columns <= 2):
            advice = f"If the header is in row {row.number}, pass --skip-rows {row.number - 1}. Otherwise: {advice}"
        counts = f"has {row.actual_columns} cells, but row {header} has {row.expected_columns}"
        return f"{self.name}, row {row.number} {counts}. {advice}"

    def column_names(self, rows: Rows) -> list[str]:
        if self.header is False:
            return [str(number + 1) for number in range(rows.table.num_columns)]
        names = [(column[0].as_py() or "").strip() for column in rows.table.columns]
        if self.header is None and all(re.match(number_pattern(rows.decimal), name) for name in names):
            raise ValueError(
                f"{self.name}, row {rows.lines[0]} holds only numbers. Pass --no-header if it is data, which names "
                "the columns 1, 2, 3 and so on, or --header if it is the header."
            )
        return self.checked(names)

    def checked(self, names: list[str]) -> list[str]:
        if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
            raise ValueError(f"{self.name} has more than one column named {repeated[0]!r}. Rename one.")
        return names

    def named(self, rows: Rows, names: list[str]) -> pa.Table:
        """A column may lack a name if it is empty, or if it is the first, where pandas and R put the row numbers."""
        for place in (place for place in range(1, len(names)) if not names[place]):
            if not (empty := blank(rows.table.select([place]))).all():
                line = rows.lines[empty.argmin()]
                raise ValueError(
                    f"{self.name}, row {line} has a value in column {place + 1}, which has no name. Name it, or if "
                    f"the header is in row {line}, pass --skip-rows {line - 1}."
                )
        kept = [place for place, name in enumerate(names) if name or not place]
        return rows.table.select(kept).rename_columns([names[place] for place in kept])


def format_of(name: str, start: bytes) -> str:
    if start.startswith(b"PAR1"):
        return "parquet"
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise ValueError(f"{shown(name)} is a workbook, an archive or a model, and not a table. Save the table as CSV.")
    return "libsvm" if LIBSVM_LINE.match(start) or ".libsvm" in Path(name).suffixes else "csv"


def is_gzipped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(GZIP_MARK)) == GZIP_MARK


@contextmanager
def decompressed_copy(name: FileName) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        with open_input(name) as file, Path(folder, "input").open("wb") as copy:
            shutil.copyfileobj(file, copy)
        yield Path(folder, "input")


def blank(table: pa.Table) -> Array:
    """Which rows have nothing but spaces."""
    found = np.ones(table.num_rows, bool)
    for column in table.itercolumns():
        found &= np.asarray(pc.utf8_is_space(column).fill_null(True))
        if not found.any():
            break
    return found
