"""Compilation by Numba, with a disk cache that is never stale.

Numba's own cache watches only the file that defines a function, so it misses a change to anything that the function
calls. It also fails where no folder is writable, and its index can lose entries when processes compile at once.
Here an entry is one file, named after everything that its code depends on.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import hashlib
import os
import pickle
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast, overload

import numba
import numpy as np
from numba.core import caching, compiler, serialize
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
from numba.misc.appdirs import AppDirs

from widemargin.machine.interrupts import uninterrupted
from widemargin.machine.pipeline import Pipeline

if numba.config.DISABLE_JIT:
    raise ImportError("widemargin's solvers run only when compiled. Unset NUMBA_DISABLE_JIT.")

Function = TypeVar("Function", bound=Callable[..., Any])

PACKAGE = Path(__file__).parent.parent
IMPORTED_AT = time.time()
DIGEST_BYTES = 32
IMPORT = re.compile(r"^from (widemargin[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)

as_int = cast(Callable[[Any], int], np.int64)
"""`int` for compiled code. Unlike a literal, its result does not make Numba compile a callee once more."""


@overload
def jit(function: Function, /) -> Function: ...
@overload
def jit(*, reorder: bool = False, inline: bool = False, allocates: bool = True) -> Callable[[Function], Function]: ...
def jit(function: Any = None, /, *, reorder: bool = False, inline: bool = False, allocates: bool = True) -> Any:
    """Compile on first use, without the GIL. `reorder` lets sums be regrouped, so that they vectorise.

    A function that `allocates` nothing is spared counting references, which is slow in an inner loop.
    The closures that one factory makes need a `__qualname__` each, which is what tells their cache entries apart.
    """

    def decorate(function: Function) -> Function:
        dispatcher = numba.njit(
            function,
            nogil=True,
            error_model="numpy",
            no_cfunc_wrapper=True,
            fastmath={"reassoc", "contract", "nsz"} if reorder else False,
            forceinline=inline,
            pipeline_class=Pipeline,
            _nrt=allocates,
        )
        dispatcher._cache, dispatcher.compile = DiskCache(function), undisturbed()(dispatcher.compile)
        return cast(Function, dispatcher)

    return decorate(function) if function else decorate


@contextlib.contextmanager
def undisturbed() -> Iterator[None]:
    """Hold off Ctrl-C and the garbage collector while a function compiles.

    LLVM's callbacks would swallow the interrupt and leave the code half built. Collecting adds a sixth to the time.
    """
    with uninterrupted(), global_compiler_lock:
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if was_enabled:
                gc.enable()


def helper(function: Function) -> Function:
    """Compile a function that allocates nothing and that only compiled code calls, which is far quicker."""
    options = {"error_model": "numpy", "no_cfunc_wrapper": True, "no_cpython_wrapper": True, "_nrt": False}
    return cast(Function, numba.njit(function, pipeline_class=Pipeline, **options))


def cache_folders() -> Iterator[Path]:
    """Where compiled code is kept, best first."""
    if numba.config.CACHE_DIR:
        yield Path(numba.config.CACHE_DIR) / "widemargin"
        return
    yield PACKAGE / "__pycache__"
    if (folder := Path(AppDirs("numba", appauthor=False).user_cache_dir)).is_absolute():  # else there is no home
        yield folder / "widemargin"


@functools.cache
def source_and_imports(module: str) -> tuple[bytes, list[str]]:
    """A module's source, and every name of this package that it imports and that might be a module."""
    path = PACKAGE.parent.joinpath(*module.split("."))
    files = [file for file in (path.with_suffix(".py"), path / "__init__.py") if file.is_file()]
    source = files[0].read_bytes() if files else b""
    found = IMPORT.findall(source.decode())
    if files and IMPORTED_AT < max((status := files[0].stat()).st_mtime, status.st_ctime) <= time.time():
        source = os.urandom(DIGEST_BYTES)  # upgraded under a running process, whose code now matches no entry
    return source, [
        name for home, names in found for name in (home, *(f"{home}.{n}" for n in re.findall(r"\w+", names)))
    ]


@functools.cache
def source_digest(module: str) -> str:
    """A digest of all the source that compiled code in a module can reach."""
    reached, waiting = set(), [module]
    while waiting:
        if (name := waiting.pop()) not in reached:
            reached.add(name)
            waiting += source_and_imports(name)[1]
    return hashlib.sha256(b"".join(source_and_imports(name)[0] for name in sorted(reached))).hexdigest()


class DiskCache(caching.NullCache):
    """The compiled versions of one function. A missing, damaged or unwritable entry only costs a compilation."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def file_name(self, signature: Any, codegen: Any) -> str:
        module = self.function.__module__
        key = (
            (module, self.function.__qualname__, str(signature), source_digest(module)),
            (sys.version, numba.__version__, np.__version__, codegen.magic_tuple(), numba.config.BOUNDSCHECK),
        )
        return f"{self.function.__name__}-{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}.nbc"

    def load_overload(self, signature: Any, context: Any) -> Any:
        name = self.file_name(signature, context.codegen())
        for folder in cache_folders():
            with contextlib.suppress(OSError):
                entry = (folder / name).read_bytes()
                digest, payload = entry[:DIGEST_BYTES], entry[DIGEST_BYTES:]
                if hashlib.sha256(payload).digest() == digest:
                    rtsys.initialize(context)
                    return compiler.CompileResult._rebuild(context, *pickle.loads(payload))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        payload = serialize.dumps(result._reduce())
        name = self.file_name(result.signature.args, result.codegen)
        for folder in cache_folders():
            with contextlib.suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                with tempfile.TemporaryDirectory(dir=folder) as scratch:
                    draft = Path(scratch, name)
                    draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                    draft.replace(folder / name)
                return


if hasattr(os, "register_at_fork"):
    # A child forked in the middle of another thread's compilation would inherit the lock, held for ever.
    lock = global_compiler_lock
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
