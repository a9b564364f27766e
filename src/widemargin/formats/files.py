"""Opening the files that users name, so that nothing of theirs is lost."""

from __future__ import annotations

import gzip
import os
import shutil
import stat
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import BufferedReader
from pathlib import Path
from typing import BinaryIO, TextIO, TypeAlias, cast

FileName: TypeAlias = str | os.PathLike[str]

GZIP_MARK = b"\x1f\x8b"
STREAM_FOLDERS = (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd"))


def shown(path: FileName) -> str:
    """An input's name in a message."""
    return "standard input" if os.fspath(path) == "-" else os.fspath(path)


def is_gzipped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(GZIP_MARK)) == GZIP_MARK


@contextmanager
def open_input(path: FileName) -> Iterator[BinaryIO]:
    """The bytes of a file, or of standard input for `-`, decompressed if they are gzipped."""
    with ExitStack() as stack:
        file = sys.stdin.buffer if os.fspath(path) == "-" else stack.enter_context(Path(path).open("rb"))
        if not hasattr(file, "peek"):
            file = BufferedReader(file)
        if not cast(BufferedReader, file).peek(2).startswith(GZIP_MARK):
            yield file
            return
        try:
            yield cast(BinaryIO, stack.enter_context(gzip.open(file)))
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"{shown(path)}: the gzip file is damaged or cut short ({error}).") from None


def refuse_overwrite(output: FileName, *inputs: FileName) -> None:
    """Raise ValueError if `output` is one of `inputs` under any name. `-` is the file behind the stream."""

    def status(path: FileName, stream: TextIO) -> os.stat_result:
        return os.fstat(stream.fileno()) if os.fspath(path) == "-" else Path(path).stat()

    for source in inputs:
        with suppress(OSError):  # what does not exist cannot be lost
            written = status(output, sys.stdout)
            if stat.S_ISREG(written.st_mode) and os.path.samestat(status(source, sys.stdin), written):
                name = shown(source) if os.fspath(output) == "-" else output
                raise ValueError(f"{name} is also an input, and would be overwritten. Name another output file.")


@contextmanager
def atomic_write(path: FileName, *inputs: FileName) -> Iterator[BinaryIO]:
    """A file that replaces `path` only once the block has finished. Enter it before long work, to fail early.

    It must be none of the `inputs`. Standard output (`-`), devices and pipes are written directly.
    """
    refuse_overwrite(path, *inputs)
    target = Path(path)
    if os.fspath(path) in ("-", "/dev/stdout"):
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    if target.exists() and (not target.is_file() or target.parent in STREAM_FOLDERS):
        with target.open("ab") as file:
            yield file
        return
    target = target.resolve()  # a link stays a link
    draft = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.part")
    try:
        if target.exists():
            target.open("ab").close()  # a write-protected file stays protected
        with draft.open("xb") as file:
            with suppress(OSError):
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            error.filename = os.fspath(path)
        raise
    finally:
        with suppress(OSError):
            draft.unlink()
