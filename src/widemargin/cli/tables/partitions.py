"""`--scheduler`: a table in many files, each of which is read on a worker of a Dask cluster.

The files are parsed as any other is. To decide what the columns are, the driver fetches one column at a time, so it
comes to the conclusions that it would from a single file.
"""

from __future__ import annotations

import glob
import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import islice, takewhile
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote

import joblib
import numpy as np
import pyarrow as pa

from widemargin.cli.tables.source import NoRowsError, Source
from widemargin.cluster.jobs import send
from widemargin.cluster.parts import sending_freely, worker_threads
from widemargin.formats.files import refuse_overwrite
from widemargin.machine.arrays import Array
from widemargin.machine.extras import require
from widemargin.machine.threads import threads
from widemargin.persistence.rows import Rows, listed

Result = TypeVar("Result")

NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"


@contextmanager
def on_cluster(address: str, source: Source, output: str | None) -> Iterator[Partitions]:
    """The files that `source` names, as the workers see them. Meanwhile, searches run on the cluster."""
    if source.path == "-":
        raise ValueError("With --scheduler the workers read the data, so it cannot come from standard input.")
    distributed, path = require("distributed", "--scheduler", "'dask[distributed]'"), Path(source.path).absolute()
    with distributed.Client(address) as client, joblib.parallel_config(backend="dask"), sending_freely():
        root, files = client.submit(find_files, path, pure=False).result()
        if output:
            refuse_overwrite(output, *map(str, files))
        parts = tuple(Partition(replace(source, path=str(file)), folder_columns(file, root)) for file in files)
        yield Partitions(**vars(replace(source, path=str(root))), client=client, parts=parts)


def find_files(path: Path) -> tuple[Path, list[Path]]:
    """A file, a folder's files or a pattern's, with part-10 after part-9; and the folder that they are named from."""
    if path.is_file():
        return path, [path]
    root = path if path.is_dir() else Path(*takewhile(lambda name: not glob.has_magic(name), path.parts))
    found = root.glob("**/*" if root == path else str(path.relative_to(root)))
    # Spark and Dask write their own notes under such names.
    files = [each for each in found if each.is_file() and not is_note(each.relative_to(root))]
    if not files:
        raise ValueError(f"The workers find no files at {path}.")
    return root, sorted(files, key=lambda each: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(each)))


def is_note(path: Path) -> bool:
    return any(name.startswith(("_", ".")) and "=" not in name for name in path.parts)


def folder_columns(file: Path, root: Path) -> dict[str, str | None]:
    """The values that folders named like `year=2024` give to all the rows under them."""
    pairs = (map(unquote, name.split("=", 1)) for name in file.relative_to(root).parent.parts if "=" in name)
    return {name: None if value == NULL_FOLDER else value for name, value in pairs}


@dataclass(frozen=True)
class Partition:
    source: Source
    constants: dict[str, str | None]

    def chunks(self) -> Iterator[Rows]:
        """None, if the file has no rows."""
        try:
            for rows in self.source.chunks():
                if rows.matrix is not None:
                    raise ValueError(f"{rows.name} is LIBSVM text, and --scheduler reads only CSV and Parquet.")
                table = rows.table
                for name, value in self.constants.items():
                    if name not in table.column_names:
                        table = table.append_column(name, pa.repeat(pa.scalar(value, pa.string()), len(rows)))
                yield replace(rows, table=table)
        except NoRowsError:
            return

    def read(self) -> Rows | None:
        return Rows.joined(chunks) if (chunks := list(self.chunks())) else None

    def map(self, function: Callable[[Rows], Result]) -> list[tuple[Rows, Result]]:
        with threads(1):  # Dask runs a file on each of its own
            return [(outline(rows), function(rows)) for rows in self.chunks()]


def outline(rows: Any) -> Any:
    """All but the cells. None stays None."""
    return None if rows is None else replace(rows, table=rows.table.schema.empty_table())


def check_alike(first: Rows, other: Rows) -> None:
    if (names := other.table.column_names) != (wanted := first.table.column_names):
        raise ValueError(f"{other.name} has the columns {listed(names)}, but {first.name} has {listed(wanted)}.")


@dataclass(frozen=True)
class Partitions(Source):
    client: Any = None
    parts: tuple[Partition, ...] = ()

    def read(self) -> SpreadRows:
        futures = self.client.map(Partition.read, self.parts, pure=False)
        outlines = self.client.gather(self.client.map(outline, futures))
        if not (files := [each for each in outlines if each]):
            raise NoRowsError(f"{self.name} has no rows.")
        for each in files:
            check_alike(files[0], each)
        futures = [future for future, each in zip(futures, outlines, strict=True) if each]
        lines, first = np.concatenate([each.lines for each in files]), files[0]
        table = SpreadTable(self.client, first.table.column_names, futures, files)
        return SpreadRows(self.name, table, lines, None, first.decimal, first.certain, first.missing)

    def map(self, function: Callable[[Rows], Result]) -> Iterator[Result]:
        """In order. The workers keep only a few files ahead, so that results do not pile up."""
        shared, ahead, first = send(self.client, function), 2 * sum(worker_threads(self.client).values()), None
        coming = (self.client.submit(Partition.map, part, shared, pure=False) for part in self.parts)
        running = deque(islice(coming, ahead))
        while running:
            running.extend(islice(coming, 1))
            for rows, result in running.popleft().result():
                check_alike(first := rows if first is None else first, rows)
                yield result
        if first is None:
            raise NoRowsError(f"{self.name} has no rows.")


@dataclass(frozen=True, eq=False)
class SpreadTable(Mapping[str, Any]):
    """The columns of the `Rows` that are `futures`, by name. Only the one that was last asked for is here."""

    client: Any
    column_names: list[str]
    futures: list[Any]
    files: list[Rows]
    latest: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.column_names)

    def __iter__(self) -> Iterator[str]:
        return iter(self.column_names)

    def __contains__(self, name: object) -> bool:
        return name in self.column_names

    def __getitem__(self, name: str) -> Any:
        if name not in self.latest:
            self.latest.clear()
            pieces = self.client.gather(self.client.map(column_of, self.futures, name=name, pure=False))
            try:
                self.latest[name] = pa.concat_tables(pieces, promote_options="permissive").column(0)
            except pa.ArrowException:
                types = sorted({str(piece.column(0).type) for piece in pieces})
                raise ValueError(f"Column {name!r} has different types in different files: {listed(types)}.") from None
        return self.latest[name]

    @property
    def ends(self) -> Array:
        return np.cumsum([len(each) for each in self.files])

    def filter(self, kept: Array) -> SpreadTable:
        masks = np.split(kept, self.ends[:-1])
        files = [replace(each, lines=each.lines[mask]) for each, mask in zip(self.files, masks, strict=True)]
        futures = self.client.map(Rows.where, self.futures, masks, pure=False)
        return SpreadTable(self.client, self.column_names, futures, files)


def column_of(rows: Rows, name: str) -> pa.Table:
    return rows.table.select([name])


class SpreadRows(Rows):
    @property
    def columns(self) -> Any:
        return self.table

    def cell(self, row: int | np.integer, name: str) -> str:
        file = self.table.files[self.table.ends.searchsorted(row, side="right")]
        return str(file.name) + super().cell(row, name).removeprefix(self.name)
