"""Staged functions: their arrays, variables, loops and branches, and how they are called.

Numba does not build register tiles and has no vector `exp`. A *staged* function gets both: it runs once, at compile
time, on stand-ins whose operators emit LLVM instructions. Python's own loops and branches therefore unroll and
specialise the code, while `loop`, `when` and `Cell` make the loops, branches and variables of the compiled code.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import DTypeLike

from widemargin.machine.compiler import jit
from widemargin.machine.vectors import ELEMENTS, INDEX, INT32, Operand, Value, builder, call, constant, lanes, minimum

types: Any = numba.core.types  # its stubs lack most of its names
target: ContextVar[Any] = ContextVar("target")
NAMED: dict[tuple[Hashable, str], Hashable] = {}


def as_index(number: Operand) -> Value:
    return number.astype(np.int64) if isinstance(number, Value) else constant(number)


class Pointer:
    """A contiguous array in the code being built, indexed flat. Only Numba's bounds checks hold it to its `extent`."""

    def __init__(self, code: Any, dtype: DTypeLike, extent: list[Any]) -> None:
        self.code, self.extent = code, extent
        self.dtype: np.dtype[Any] = np.dtype(dtype)

    def __add__(self, offset: Operand) -> Pointer:
        return Pointer(builder.get().gep(self.code, [as_index(offset).code], inbounds=True), self.dtype, self.extent)

    def view(self, dtype: DTypeLike) -> Pointer:
        """The same bytes as another type."""
        kind = ELEMENTS[np.dtype(dtype).name].as_pointer()
        return Pointer(builder.get().bitcast(self.code, kind), dtype, self.extent)

    def unless(self, condition: Value, other: Pointer) -> Pointer:
        pairs = zip([other.code, *other.extent], [self.code, *self.extent], strict=True)
        code, *extent = (builder.get().select(condition.code, *pair) for pair in pairs)
        return Pointer(code, self.dtype, extent)

    def address(self, index: Operand, kind: Any) -> Any:
        at = self + index
        if self.extent:
            low, high, first = (Value(builder.get().ptrtoint(code, INDEX)) for code in (*self.extent, at.code))
            with when(minimum(first - low, high - first - getattr(kind, "count", 1) * self.dtype.itemsize) < 0):
                target.get().call_conv.return_user_exc(builder.get(), IndexError, ("index is out of bounds",))
        return builder.get().bitcast(at.code, kind.as_pointer())

    def __getitem__(self, index: Operand) -> Value:
        return Value(builder.get().load(self.address(index, ELEMENTS[self.dtype.name])))

    def __setitem__(self, index: Operand, value: Operand) -> None:
        code = (value if isinstance(value, Value) else constant(value, self.dtype)).code
        builder.get().store(code, self.address(index, code.type), align=self.dtype.itemsize)

    def prefetch(self, index: Operand) -> None:
        """Ask for a cache line that will be read soon. Any address is harmless."""
        line = builder.get().bitcast((self + index).code, ir.IntType(8).as_pointer())
        call("llvm.prefetch.p0", ir.VoidType(), line, INT32(0), INT32(3), INT32(1))

    def vector(self, index: Operand, count: int = 0) -> Value:
        """`count` numbers from `index` on; by default, a register's worth."""
        kind = ir.VectorType(ELEMENTS[self.dtype.name], count or lanes(self.dtype))
        return Value(builder.get().load(self.address(index, kind), align=self.dtype.itemsize))


def pointer(code: Any, dtype: DTypeLike, size: Any) -> Pointer:
    return Pointer(code, dtype, [code, builder.get().gep(code, [size])] if numba.config.BOUNDSCHECK else [])


def scratch(size: int, dtype: DTypeLike) -> Pointer:
    """An uninitialised array on the stack."""
    code = cgutils.alloca_once(builder.get(), ELEMENTS[np.dtype(dtype).name], size=size)
    code.align = 64
    return pointer(code, dtype, INDEX(size))


class Cell:
    """A variable that keeps its value from one pass of a `loop` to the next."""

    def __init__(self, initial: Value) -> None:
        self.slot = cgutils.alloca_once_value(builder.get(), initial.code)

    @property
    def value(self) -> Value:
        return Value(builder.get().load(self.slot))

    @value.setter
    def value(self, new: Value) -> None:
        builder.get().store(new.code, self.slot)


def loop(start: Operand, stop: Operand, step: Operand = 1) -> Iterator[Value]:
    """`range` in the compiled code: the body of the Python `for` runs once, and becomes the body of the loop."""
    limits = (as_index(limit).code for limit in (start, stop, step))
    with cgutils.for_range_slice(builder.get(), *limits) as (index, _):
        yield Value(index)
        latch = builder.get().block
    # The loops are shaped by hand; LLVM's unrolling and vectorising would only add compile time.
    module = builder.get().module
    hints = [module.add_metadata([hint]) for hint in ("llvm.loop.unroll.disable", "llvm.loop.disable_nonforced")]
    identity = module.add_metadata([str(len(module.metadata))])
    identity.operands = (identity, *hints)
    latch.terminator.set_metadata("llvm.loop", identity)


def when(condition: Value) -> AbstractContextManager[Any]:
    """`if` in the compiled code."""
    branch: AbstractContextManager[Any] = builder.get().if_then(condition.code)
    return branch


def stand_in(kind: Any, code: Any) -> Any:
    if isinstance(kind, types.Array):
        if kind.layout != "C":
            raise TypeError("staged functions take contiguous arrays")
        array = target.get().make_array(kind)(target.get(), builder.get(), code)
        return pointer(array.data, str(kind.dtype), array.nitems)
    if isinstance(kind, types.BaseTuple):
        parts = [stand_in(*part) for part in zip(kind, cgutils.unpack_tuple(builder.get(), code), strict=True)]
        return kind.instance_class(*parts) if isinstance(kind, types.BaseNamedTuple) else parts
    return Value(code)


def staged(*results: str) -> Callable[[Callable[..., Any]], Any]:
    """Make a staged function callable from compiled code. It returns a tuple of the types that `results` names."""

    def decorate(function: Callable[..., Any]) -> Any:
        returned = types.Tuple([getattr(types, name) for name in results]) if results else types.none

        def emit(context: Any, ir_builder: Any, signature: Any, codes: Any) -> Any:
            builder.set(ir_builder)
            target.set(context)
            values = function(*stand_in(signature.args[0], codes[0]))
            if not results:
                return context.get_dummy_value()
            codes = [value.astype(name).code for value, name in zip(values, results, strict=True)]
            return context.make_tuple(ir_builder, returned, codes)

        def declare(typing_context: Any, *arguments: Any) -> Any:
            return returned(types.StarArgTuple.from_types([types.unliteral(kind) for kind in arguments])), emit

        return intrinsic(declare)

    return decorate


@functools.cache
def routine(function: Callable[..., None], *choices: Hashable) -> Callable[..., None]:
    """A staged function for Python to call, specialised on its leading arguments, whose `repr` must identify them."""
    body = staged()(functools.partial(function, *choices))

    def entry(*arguments: Any) -> None:
        body(*arguments)

    entry.__module__, entry.__name__ = function.__module__, function.__name__
    entry.__qualname__ = f"{function.__qualname__}{choices}"
    if NAMED.setdefault((function, entry.__qualname__), choices) != choices:
        raise TypeError(f"Two routines are named {entry.__qualname__}, and would share their compiled code.")
    return jit(entry)
