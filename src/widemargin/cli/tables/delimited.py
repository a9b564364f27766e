"""CSV and its kin, as people save them. Arrow splits the cells, and every cell stays text."""

from __future__ import annotations

import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from widemargin.formats.files import is_gzipped, open_input
from widemargin.machine.arrays import Array
from widemargin.persistence.rows import NO_HEADER, NUMERAL, Rows, matches, number_pattern

if TYPE_CHECKING:
    from widemargin.cli.tables.source import Source

SEPARATORS = "\t;,|"
LONGEST_ROW = 2**22  # bytes, and the size of a chunk
TOO_LONG = f"a quote is not closed, or a row is longer than {LONGEST_ROW >> 20} MB"
MOST_COLUMNS = 200_000
SPARE_COLUMNS = 1000  # a header may go on after a line break in one of its cells
DECIMAL_COMMA = r"^\s*[-+−]?(\d[\d.]*,(\d\d?|\d{4,})|0,\d+)\s*$"  # which no mark between thousands looks like


def read_delimited(source: Source, path: Path) -> Iterator[Rows]:
    names = None
    for rows in records(source, path):
        rows = rows.where(~blank(rows.table))
        if names is None and len(rows):
            names = column_names(source, rows)
            rows = rows.where(np.arange(len(rows)) >= (source.header is not False))
        if names is not None:
            yield replace(rows, table=named(source, rows, names))


def first_line(source: Source, path: Path) -> tuple[int, str]:
    """The first that is neither skipped nor blank, and how many lie above it."""
    with open_input(path) as file:
        text = io.TextIOWrapper(file, source.encoding)
        for above, line in islice(enumerate(iter(partial(text.readline, LONGEST_ROW), "")), source.skip_rows, None):
            if "\0" in line:
                raise UnicodeError
            if len(line) == LONGEST_ROW:
                raise ValueError(f"{source.name}: {TOO_LONG}")
            if line.strip(f"\ufeff \n{SEPARATORS}"):
                return above, line
    return 0, ""


def records(source: Source, path: Path) -> Iterator[Rows]:
    """Every cell as text, the header's too. Rows are numbered as a spreadsheet would."""
    above, first = first_line(source, path)
    if not first:
        return
    separator = source.separator or max(SEPARATORS, key=re.sub(r'"[^"]*"', "", first).count)
    separator = separator if source.separator or separator in first else ","
    if first.count(separator) >= MOST_COLUMNS:
        raise ValueError(f"{source.name} has more than the limit of {MOST_COLUMNS:,} columns.")
    skipped: list[int] = []
    ragged: list[Any] = []

    def handle(row: Any) -> str:
        is_blank = not row.text.strip(f" {SEPARATORS}")
        skipped.append(row.number) if is_blank else ragged.append(row)
        return "skip" if is_blank else "error"

    compression = "gzip" if is_gzipped(path) else None
    reading = csv.ReadOptions(use_threads=False, block_size=LONGEST_ROW, skip_rows=above, encoding=source.encoding)
    reading.autogenerate_column_names = True
    parsing = csv.ParseOptions(
        delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=handle
    )
    types = {f"f{place}": pa.string() for place in range(first.count(separator) + SPARE_COLUMNS)}
    as_text = csv.ConvertOptions(column_types=types, null_values=[""], strings_can_be_null=True)
    decimal, line, table = source.decimal, above, None
    try:
        for batch in csv.open_csv(pa.input_stream(path, compression), reading, parsing, as_text):
            numbers = line + 1 + np.arange(batch.num_rows + len(skipped))
            numbers = numbers[~np.isin(numbers, skipped)][: batch.num_rows]
            if batch.num_rows:
                line, table = numbers[-1], pa.Table.from_batches([batch])
                decimal = decimal or usual_decimal(table, separator)
                skipped[:] = [number for number in skipped if number > line]
                yield Rows(source.name, table, numbers, None, decimal, certain=source.decimal is not None)
    except pa.ArrowInvalid as error:
        if ragged:
            raise ValueError(describe_ragged(source, ragged[0], above + 1, separator)) from None
        if "straddl" in str(error):
            raise ValueError(f"{source.name}: {TOO_LONG}") from None
        raise
    last = "" if table is None else table.columns[-1][-1].as_py() or ""
    if last.endswith(("\n", "\r")) or ("\n" in last and separator in last.rpartition("\n")[2]):
        raise ValueError(f"{source.name}, row {line}: a quote is not closed, and swallows the rest of the file.")


def usual_decimal(table: pa.Table, separator: str) -> str:
    """Where some column has decimal commas, the 1.234 of another may be a thousand and more."""
    cells = pa.concat_arrays([chunk for column in table.itercolumns() for chunk in column.chunks])
    return "," if separator == ";" or matches(cells, DECIMAL_COMMA).any() else "."


def describe_ragged(source: Source, row: Any, header: int, separator: str) -> str:
    advice = f"Quote the cells that hold {separator!r}, and leave out none; or name another --separator."
    if row.actual_columns > row.expected_columns and (row.number - header < 3 or row.expected_columns <= 2):
        advice = f"If the header is in row {row.number}, pass --skip-rows {row.number - 1}. Otherwise: {advice}"
    counts = f"has {row.actual_columns} cells, but row {header} has {row.expected_columns}"
    return f"{source.name}, row {row.number} {counts}. {advice}"


def column_names(source: Source, rows: Rows) -> list[str]:
    if source.header is False:
        return [str(number + 1) for number in range(rows.table.num_columns)]
    names = [(column[0].as_py() or "").strip() for column in rows.table.columns]
    if source.header is None and all(re.match(number_pattern(rows.decimal), name) for name in names):
        raise ValueError(
            f"{source.name}, row {rows.lines[0]} holds only numbers. Pass --no-header if it is data, which names "
            "the columns 1, 2, 3 and so on, or --header if it is the header."
        )
    return distinct_names(source, names)


def distinct_names(source: Source, names: list[str]) -> list[str]:
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        advice = NO_HEADER if NUMERAL.fullmatch(repeated[0]) else ""
        raise ValueError(f"{source.name} has more than one column named {repeated[0]!r}. Rename one.{advice}")
    return names


def named(source: Source, rows: Rows, names: list[str]) -> pa.Table:
    """A column may lack a name if it is empty, or if it is the first, where pandas and R put the row numbers."""
    for place in (place for place in range(1, len(names)) if not names[place]):
        if not (empty := blank(rows.table.select([place]))).all():
            line = rows.lines[empty.argmin()]
            raise ValueError(
                f"{source.name}, row {line} has a value in column {place + 1}, which has no name. Name it, or if "
                f"the header is in row {line}, pass --skip-rows {line - 1}."
            )
    kept = [place for place, name in enumerate(names) if name or not place]
    return rows.table.select(kept).rename_columns([names[place] for place in kept])


def blank(table: pa.Table) -> Array:
    """Which rows have nothing but spaces."""
    found = np.ones(table.num_rows, bool)
    for column in table.itercolumns():
        found &= np.asarray(pc.utf8_is_space(column).fill_null(True))
        if not found.any():
            break
    return found
