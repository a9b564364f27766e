"""Elementary functions on the vectors of staged code, under NumPy's names."""

from __future__ import annotations

import math

import numpy as np

from widemargin.machine.staging import Cell, loop
from widemargin.machine.vectors import Value, maximum, minimum, where

__all__ = ["exp", "maximum", "power", "tanh"]

LN2_HIGH = 0.693145751953125  # few bits, so that its multiples are exact
LN2_LOW = 1.42860682030941723212e-6
# In float32, values are held well above the subnormal range, where their products would be slow.
LOWEST_EXPONENT = {4: -50.0, 8: -700.0}


def series(single: bool) -> list[float]:
    """Coefficients of (eʳ − 1)/r for |r| ≤ ln(2)/2, highest first."""
    if not single:
        return [1 / math.factorial(k) for k in range(12, 0, -1)]
    nodes = np.polynomial.chebyshev.chebpts1(32) * math.log(2) / 2
    return [float(np.float32(c)) for c in np.polyfit(nodes, np.expm1(nodes) / nodes, 4, w=np.abs(nodes))]


def split_exponent(x: Value) -> tuple[Value, Value]:
    """Write x as n·ln(2) + r. Returns eʳ − 1, and n in the position of a float's exponent."""
    single, mantissa = x.dtype == np.float32, int(np.finfo(x.dtype).nmant)
    x = maximum(x, LOWEST_EXPONENT[x.dtype.itemsize])
    rounder = 1.5 * 2**mantissa  # adding it rounds to an integer, which lands in the low bits
    shifted = x * (1 / math.log(2)) + rounder
    n = shifted - rounder
    r = x - n * math.log(2) if single else x - n * LN2_HIGH - n * LN2_LOW
    first, *rest = series(single)
    total = r.like(first)
    for coefficient in rest:
        total = total * r + coefficient
    return total * r, shifted.view(f"i{x.dtype.itemsize}") << mantissa


def scaled(x: Value, exponent: Value) -> Value:
    return (x.view(exponent.dtype) + exponent).view(x.dtype)


def exp(x: Value) -> Value:
    """eˣ for x ≤ 0."""
    excess, exponent = split_exponent(x)
    result = scaled(excess + 1.0, exponent)
    return result if x.dtype == np.float32 else where(x > LOWEST_EXPONENT[8], result, 0.0)


def tanh(x: Value) -> Value:
    excess, exponent = split_exponent(abs(x) * -2.0)
    power_of_two = scaled(x.like(1.0), exponent)
    expm1 = excess * power_of_two + (power_of_two - 1.0)
    negative = minimum(expm1 / (expm1 + 2.0), 0.0)
    return where(x < 0.0, negative, -negative)


def power(x: Value, degree: Value) -> Value:
    """x to a whole power that is known only at run time."""
    result = Cell(x.like(1.0))
    for _ in loop(0, degree):
        result.value = result.value * x
    return result.value
