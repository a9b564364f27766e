"""Compiles and launches the CUDA programs, and moves arrays to and from the GPU."""

from __future__ import annotations

import functools
from importlib.resources import files
from typing import Any, TypeAlias

import cupy
import numpy as np

from widemargin.kernels.base import running_total
from widemargin.machine.arrays import Array
from widemargin.machine.segments import Segments

DeviceArray: TypeAlias = Any
C_TYPES = {"float32": "float", "float64": "double"}


def source(name: str, dtype: str, macros: dict[str, Any]) -> str:
    """One text, with nothing included, since CuPy's cache of compiled code is keyed on the text alone."""
    defined = (f"#define {macro} {value}" for macro, value in macros.items())
    parts = ((files(__package__) / part).read_text("utf-8") for part in ("common.cuh", f"{name}.cu"))
    return "\n".join([f"typedef {C_TYPES[dtype]} real;", *defined, *parts])


class Program:
    """The functions of one source file, with `real` standing for `dtype`. Integers reach them as `long long`."""

    def __init__(
        self, name: str, dtype: str = "float64", macros: dict[str, Any] | None = None, shared_bytes: int = 0
    ) -> None:
        module = cupy.RawModule(code=source(name, dtype, macros or {}), options=("--std=c++17",))

        @functools.cache
        def function(name: str, device: int) -> Any:
            compiled = module.get_function(name)
            if shared_bytes:  # the most that a launch may ask for
                compiled.max_dynamic_shared_size_bytes = shared_bytes
            return compiled

        self.function = function

    def launch(self, name: str, blocks: int, threads: int, *arguments: Any, shared_bytes: int = 0) -> None:
        if blocks:
            self.function(name, cupy.cuda.get_device_id())(
                (int(blocks),), (int(threads),), arguments, shared_mem=int(shared_bytes)
            )


def struct(*fields: DeviceArray | int) -> Array:
    """A C struct of pointers and integers, to pass by value."""
    words = tuple(field.data.ptr if isinstance(field, cupy.ndarray) else field for field in fields)
    return np.array([(words,)], [("words", np.uint64, (len(words),))])


def jobs(*fields: Array) -> DeviceArray:
    """An array of C structs on the GPU, from an array of int64 or float64 for each field."""
    table = np.empty((len(fields[0]), len(fields)), np.int64)
    for column, field in enumerate(fields):
        table[:, column] = field.view(np.int64) if field.dtype == np.float64 else field
    return cupy.asarray(table)


def blocks_for(sizes: Array, each: int) -> Array:
    """Where each job's thread blocks begin, and how many there are in all, if a block takes `each` items."""
    return running_total(-(-sizes // each))


def spare_bytes() -> int:
    return int(cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes())


def unpooled_empty(size: int, dtype: np.dtype[Any]) -> DeviceArray:
    """An array whose memory goes back to the driver with it. CuPy's pool would keep it from other programs."""
    memory = cupy.cuda.MemoryPointer(cupy.cuda.Memory(size * dtype.itemsize), 0)
    return cupy.ndarray(size, dtype, memory)


class DeviceSegments(Segments):
    def __init__(self) -> None:
        self.program = Program("segments")

    def put(self, array: Array) -> DeviceArray:
        return cupy.asarray(array)

    def get(self, array: DeviceArray) -> Array:
        copy: Array = array.get()
        return copy

    def zeros(self, size: int, dtype: Any = np.float64) -> DeviceArray:
        return cupy.zeros(size, dtype)

    def spread(self, values: Array, offsets: Array) -> DeviceArray:
        return self.put(values)[self.put(offsets[1:]).searchsorted(cupy.arange(int(offsets[-1])), "right")]

    def total(self, values: DeviceArray, offsets: Array) -> Array:
        return self.reduce("total", values, offsets)

    def largest(self, values: DeviceArray, offsets: Array) -> Array:
        return self.reduce("largest", values, offsets)

    def reduce(self, name: str, values: DeviceArray, offsets: Array) -> Array:
        out = cupy.empty(len(offsets) - 1)
        self.program.launch(name, len(out), 512, cupy.ascontiguousarray(values, np.float64), self.put(offsets), out)
        return self.get(out)

    def select(self, keep: DeviceArray, offsets: Array) -> tuple[DeviceArray, Array]:
        kept = cupy.flatnonzero(keep)
        return kept, self.get(kept.searchsorted(self.put(offsets))) if len(kept) else np.zeros_like(offsets)
