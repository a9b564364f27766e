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

NOT_WRITTEN = (".xls", ".xlsx", ".ods", ".json", ".jsonl", ".feather", ".zip", ".bz2", ".xz", ".zst")
# A spreadsheet runs a cell that starts like a formula, unless it is just a number or a lone sign.
FORMULA = r"^\s*[=+\-@]|^[\t\r]"
HARMLESS = r"^\s*([+-]|[+-][\d.,]+([eE][+-]?\d+)?%?)\s*$"


@contextmanager
def table_writer(path: str, *inputs: str) -> Iterator[Callable[[pa.Table], None]]:
    """Gives the function that appends rows. The file's name decides: CSV, `.tsv`, either with `.gz`, or `.parquet`."""
    suffixes = Path(path.lower()).suffixes[-2:]
    if suffixes and suffixes[-1] in NOT_WRITTEN:
        raise ValueError(f"{path}: {suffixes[-1]} cannot be written. End the name in .csv, .tsv, .gz or .parquet.")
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
                writer, names = file, table.column_names
                file.write(as_text(pa.table([pa.array([name], pa.string()) for name in names], names), separator))
            file.write(as_text(table, separator))

        yield write_parquet if ".parquet" in suffixes else write_text


def as_text(table: pa.Table, separator: str) -> pa.Buffer:
    table = inert(table)

    def written(quoting: str) -> pa.Buffer:
        sink = pa.BufferOutputStream()
        csv.write_csv(table, sink, csv.WriteOptions(include_header=False, delimiter=separator, quoting_style=quoting))
        return sink.getvalue()

    try:
        return written("none")  # Arrow quotes either every text or none
    except pa.ArrowInvalid:
        return written("needed")


def inert(table: pa.Table) -> pa.Table:
    """Cells that a spreadsheet shows and does not run. They are searched as one array, as there may be many columns."""
    columns, height = table.columns, table.num_rows
    places = [place for place, kind in enumerate(table.schema.types) if not is_number(kind)]
    cells = pa.chunked_array([chunk for place in places for chunk in texts_of(columns[place]).chunks], pa.string())
    cells = cells.combine_chunks()
    is_plain = pc.is_in(pc.ascii_rtrim(cells, "0123456789.,"), pa.array(["", "-"]))  # far quicker than a pattern
    if pc.any(is_formula(cells.filter(pc.invert(is_plain)))).as_py():
        cells = pc.if_else(is_formula(cells), pc.binary_join_element_wise("'", cells, ""), cells)
    for number, place in enumerate(places):
        columns[place] = cells.slice(number * height, height)
    return pa.table(columns, table.column_names)


def is_formula(cells: Any) -> Any:
    return pc.and_not(pc.match_substring_regex(cells, FORMULA), pc.match_substring_regex(cells, HARMLESS))


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def texts_of(column: Any) -> Any:
    try:
        return column.cast(pa.string())
    except pa.ArrowException:  # lists, records and bytes
        return pa.chunked_array([[None if cell is None else str(cell) for cell in column.to_pylist()]], pa.string())
