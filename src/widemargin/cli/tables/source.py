"""The input of a command: a file or a pipe of CSV, Parquet or LIBSVM text, read into `Rows` a chunk at a time."""

from __future__ import annotations

import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa

from widemargin.cli.tables.delimited import LONGEST_ROW, distinct_names, read_delimited
from widemargin.formats import libsvm_data
from widemargin.formats.files import FileName, is_gzipped, open_input, shown
from widemargin.persistence.rows import Rows

Result = TypeVar("Result")

LABEL = "label"
PARQUET_CELLS = 2**21  # in a chunk
LIBSVM_LINE = re.compile(rb"(\xef\xbb\xbf)?(\s|#.*\n)*([-+.\deE]+\s+)+\d+:[-+.\deE]+(\s|$)")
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
        return Rows.joined(list(self.chunks()))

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
                for rows in READERS[kind](self, path):
                    count += len(rows)
                    if len(rows):
                        yield replace(rows, name=self.name, missing=self.missing)
            except (pa.ArrowException, OSError, UnicodeError) as error:
                if isinstance(error, UnicodeError) or "UTF8" in str(error):
                    raise ValueError(f"{self.name} {NOT_TEXT.format(self.encoding)}") from None
                raise ValueError(f"{self.name}: {error}") from None
            except ValueError as error:
                raise ValueError(str(error).replace(str(path), self.name)) from None
        if not count:
            raise NoRowsError(f"{self.name} has no rows.")


def read_libsvm(source: Source, path: Path) -> Iterator[Rows]:
    for each in libsvm_data.read_chunks(path, first_index=0):
        yield Rows(source.name, pa.table({LABEL: each.labels}), each.lines, each.X)


def read_parquet(source: Source, path: Path) -> Iterator[Rows]:
    from pyarrow import parquet  # slow to import

    with (
        decompressed_copy(path) if is_gzipped(path) else nullcontext(path) as plain,
        parquet.ParquetFile(plain, buffer_size=LONGEST_ROW, pre_buffer=False) as file,
    ):
        done, names = 0, distinct_names(source, file.schema_arrow.names)
        for batch in file.iter_batches(max(1, PARQUET_CELLS // max(1, len(names)))):
            yield Rows(source.name, pa.table(batch.columns, names), done + 1 + np.arange(batch.num_rows))
            done += batch.num_rows


READERS = {"csv": read_delimited, "parquet": read_parquet, "libsvm": read_libsvm}


def format_of(name: str, start: bytes) -> str:
    if start.startswith(b"PAR1"):
        return "parquet"
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise ValueError(f"{shown(name)} is a workbook, an archive or a model, and not a table. Save the table as CSV.")
    return "libsvm" if LIBSVM_LINE.match(start) or ".libsvm" in Path(name).suffixes else "csv"


@contextmanager
def decompressed_copy(name: FileName) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        with open_input(name) as file, Path(folder, "input").open("wb") as copy:
            shutil.copyfileobj(file, copy)
        yield Path(folder, "input")
