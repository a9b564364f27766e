"""Explicit vector instructions, written as ordinary Python: each operator on a `Value` emits one.

They are for the functions of `staging`. Only fused multiply-adds may change rounding: nothing is reassociated.
"""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeAlias

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numpy.typing import DTypeLike

FEATURES = frozenset(
    (get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES).split(",")
)
VECTOR_BYTES = 64 if "+avx512bw" in FEATURES else 32 if "+avx2" in FEATURES else 16
REGISTERS = 32 if FEATURES & {"+avx512bw", "+neon"} else 16
HAS_PAIR_PRODUCTS = VECTOR_BYTES > 16

INDEX, INT32 = ir.IntType(64), ir.IntType(32)
ELEMENTS = {"float32": ir.FloatType(), "float64": ir.DoubleType(), "int32": INT32, "int64": INDEX}

builder: ContextVar[Any] = ContextVar("builder")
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
