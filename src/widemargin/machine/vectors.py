"""Explicit vector instructions, written as ordinary Python.

Numba does not build register tiles and has no vector `exp`. A *staged* function gets both: it runs once, at compile
time, on stand-ins whose operators emit LLVM instructions. Python's own loops and branches therefore unroll and
specialise the code, while `loop`, `when` and `Cell` make the loops, branches and variables of the compiled code.

Only fused multiply-adds are allowed to change rounding: nothing is reassociated.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any, TypeAlias

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic
from numpy.typing import DTypeLike

from widemargin.machine.compiler import jit

FEATURES = frozenset(
    (get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES).split(",")
)
VECTOR_BYTES = 64 if "+avx512bw" in FEATURES else 32 if "+avx2" in FEATURES else 16
REGISTERS = 32 if FEATURES & {"+avx512bw", "+neon"} else 16
HAS_PAIR_PRODUCTS = VECTOR_BYTES > 16

types: Any = numba.core.types  # its stubs lack most of its names
INDEX, INT32 = ir.IntType(64), ir.IntType(32)
ELEMENTS = {"float32": ir.FloatType(), "float64": ir.DoubleType(), "int32": INT32, "int64": INDEX}

builder: ContextVar[Any] = ContextVar("builder")
target: ContextVar[Any] = ContextVar("target")
Operand: TypeAlias = "Value | float"


def lanes(dtype: DTypeLike) -> int:
    """How many numbers of this type fill a vector register."""
    return VECTOR_BYTES // np.dtype(dtype).itemsize


def element(kind: Any) -> Any:
    return getattr(kind, "element", kind)


def type_suffix(kind: Any) -> str:
    return f"v{kind.count}{kind.element.intrinsic_name}" if isinstance(kind, ir.VectorType) else kind.intrinsic_name


def call(name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.get().call(cgutils.get_or_insert_function(builder.get().module, signature, name), arguments)


def operator(real: str, integer: str, reflected: bool = False) -> Callable[[Value, Operand], Value]:
    def emit(self: Value, other: Operand) -> Value:
        left, right = self.paired(other)[:: -1 if reflected else 1]
        if self.is_real:
            return Value(getattr(builder.get(), real)(left, right, flags=("contract",)))
        return Value(getattr(builder.get(), integer)(left, right))

    return emit


def comparison(symbol: str) -> Callable[[Value, Operand], Value]:
    def emit(self: Value, other: Operand) -> Value:
        compare = builder.get().fcmp_ordered if self.is_real else builder.get().icmp_signed
        return Value(compare(symbol, *self.paired(other)))

    return emit


class Value:
    """A number or a vector in the code being built. Python numbers and scalars broadcast, as in NumPy."""

    def __init__(self, code: Any) -> None:
        self.code = code
        self.lanes: int = getattr(code.type, "count", 0)
        self.is_real = not isinstance(element(code.type), ir.IntType)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(next(name for name, kind in ELEMENTS.items() if kind == element(self.code.type)))

    def like(self, other: Operand) -> Value:
        """`other`, with as many lanes as this value."""
        if not isinstance(other, Value):
            other = Value(ir.Constant(element(self.code.type), other))
        return other.splat(self.lanes) if self.lanes > other.lanes else other

    def paired(self, other: Operand) -> tuple[Any, Any]:
        right = self.like(other)
        return right.like(self).code, right.code

    def splat(self, count: int) -> Value:
        empty = ir.Constant(ir.VectorType(self.code.type, count), ir.Undefined)
        return Value(builder.get().insert_element(empty, self.code, INT32(0))).shuffle([0] * count)

    def shuffle(self, order: list[int]) -> Value:
        mask = ir.Constant(ir.VectorType(INT32, len(order)), order)
        return Value(builder.get().shuffle_vector(self.code, self.code, mask))

    def shaped(self, dtype: DTypeLike) -> Any:
        kind = ELEMENTS[np.dtype(dtype).name]
        return ir.VectorType(kind, self.lanes) if self.lanes else kind

    def astype(self, dtype: DTypeLike) -> Value:
        """The same numbers in another type. Reals do not convert to integers."""
        source, wanted = self.dtype, np.dtype(dtype)
        if source == wanted:
            return self
        wider = wanted.itemsize > source.itemsize
        conversions = {"ff": ("fptrunc", "fpext"), "ii": ("trunc", "sext"), "if": ("sitofp", "sitofp")}
        return Value(
            getattr(builder.get(), conversions[source.kind + wanted.kind][wider])(self.code, self.shaped(dtype))
        )

    def view(self, dtype: DTypeLike) -> Value:
        """The same bits as another type."""
        return Value(builder.get().bitcast(self.code, self.shaped(dtype)))

    def reduce(self, combine: Callable[[Value, Value], Value]) -> Value:
        """Combine the lanes into one number, as a tree."""
        value = self
        while (half := value.lanes // 2) > 0:
            value = combine(value.shuffle([*range(half)]), value.shuffle([*range(half, 2 * half)]))
        return Value(builder.get().extract_element(value.code, INT32(0)))

    def __neg__(self) -> Value:
        return self * -1

    def __abs__(self) -> Value:
        return Value(call(f"llvm.fabs.{type_suffix(self.code.type)}", self.code.type, self.code))

    __add__ = __radd__ = operator("fadd", "add")
    __mul__ = __rmul__ = operator("fmul", "mul")
    __sub__, __rsub__ = operator("fsub", "sub"), operator("fsub", "sub", reflected=True)
    __truediv__, __floordiv__ = operator("fdiv", ""), operator("", "sdiv")
    __rtruediv__ = operator("fdiv", "", reflected=True)
    __and__, __lshift__, __rshift__ = operator("", "and_"), operator("", "shl"), operator("", "ashr")
    __lt__, __le__, __gt__, __ge__ = comparison("<"), comparison("<="), comparison(">"), comparison(">=")
    equals = comparison("==")


def constant(number: float, dtype: DTypeLike = np.int64, count: int = 0) -> Value:
    value = Value(ir.Constant(ELEMENTS[np.dtype(dtype).name], number))
    return value.splat(count) if count else value


def lane_numbers(count: int, dtype: DTypeLike) -> Value:
    """The vector 0, 1, 2, ..."""
    return Value(ir.Constant(ir.VectorType(ELEMENTS[np.dtype(dtype).name], count), [*range(count)]))


def where(condition: Value, chosen: Value, otherwise: Operand) -> Value:
    return Value(builder.get().select(condition.code, *chosen.paired(otherwise)))


def maximum(a: Value, b: Operand) -> Value:
    return where(a > b, a, b)


def minimum(a: Value, b: Operand) -> Value:
    return where(a < b, a, b)


def pair_products(a: Value, b: Value) -> Value:
    """Each int32 lane holds two int16 numbers: multiply them and add the two products. See `HAS_PAIR_PRODUCTS`."""
    name = "llvm.x86.avx512.pmaddw.d.512" if VECTOR_BYTES == 64 else "llvm.x86.avx2.pmadd.wd"
    halves = [builder.get().bitcast(code, ir.VectorType(ir.IntType(16), VECTOR_BYTES // 2)) for code in a.paired(b)]
    return Value(call(name, ir.VectorType(INT32, lanes(np.int32)), *halves))


def as_index(number: Operand) -> Value:
    return number.astype(np.int64) if isinstance(number, Value) else constant(number)


class Pointer:
    """A contiguous array in the code being built, indexed flat. Only Numba's bounds checks hold it to its `extent`."""

    def __init__(self, code: Any, dtype: DTypeLike, extent: list[Any]) -> None:
        self.code, self.extent = code, extent
        self.dtype: np.dtype[Any] = np.dtype(dtype)

    def __add__(self, offset: Operand) -> Pointer:
        return Pointer(builder.get().gep(self.code, [as_index(offset).code], inbounds=True), self.dtype, self.extent)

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
    return jit(entry)
