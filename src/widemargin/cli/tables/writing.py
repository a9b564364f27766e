"""Writes tables a chunk at a time."""

from __future__ import annotations

import gzip
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from widemargin.formats.files import atomic_write

# A spreadsheet runs a cell that starts like a formula, unless it is just a number or a lone sign.
FORMULA = r"^\s*[=+\-@]|^[\t\r]"
HARMLESS = r"^\s*([+-]|[+-][\d.,]+([eE][+-]?\d+)?%?)\s*$"


@contextmanager
def table_writer(path: str, *inputs: str) -> Iterator[Callable[[pa.Table], None]]:
    """Gives the function that appends rows. The file's name decides: CSV, `.tsv`, either with `.gz`, or `.parquet`."""
    suffixes = Path(path.lower()).suffixes[-2:]
    with atomic_write(path, *inputs) as target, ExitStack() as stack:
        file = stack.enter_context(gzip.GzipFile("", "wb", 1, target, 0)) if suffixes[-1:] == [".gz"] else target
        separator, writer = "\t" if ".tsv" in suffixes else ",", None

        def write_parquet(table: pa.Table) -> None:
            from pyarrow import parquet  # slow to import

            nonlocal writer
            writer = writer or stack.enter_context(parquet.ParquetWriter(file, table.schema))
            writer.write_table(table)

        def write_text(table: pa.Table) -> None:
            nonlocal writer
            if writer is None:
                writer = file
                file.write(as_text(pa.table([[name] for name in table.column_names], table.column_names), separator))
            file.write(as_text(table, separator))

        yield write_parquet if ".parquet" in suffixes else write_text


def as_text(table: pa.Table, separator: str) -> pa.Buffer:
    table = pa.table([inert(column) for column in table.columns], table.column_names)

    def written(quoting: str) -> pa.Buffer:
        sink = pa.BufferOutputStream()
        csv.write_csv(table, sink, csv.WriteOptions(include_header=False, delimiter=separator, quoting_style=quoting))
        return sink.getvalue()

    try:
        return written("none")  # Arrow quotes either every text or none
    except pa.ArrowInvalid:
        return written("needed")


def inert(column: Any) -> Any:
    """A column that a spreadsheet shows and does not run."""
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column
    try:
        texts = column.cast(pa.string())
    except pa.ArrowException:  # lists, records and bytes
        texts = pa.array([None if cell is None else str(cell) for cell in column.to_pylist()], pa.string())
    suspect = pc.match_substring_regex(texts, FORMULA)
    if pc.all(pc.match_substring_regex(texts.filter(suspect), HARMLESS), min_count=0).as_py():
        return texts
    risky = pc.and_not(suspect, pc.match_substring_regex(texts, HARMLESS))
    return pc.if_else(risky, pc.binary_join_element_wise("'", texts, ""), texts)
