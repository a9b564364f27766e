"""Decimal numbers in compiled code, rounded as C's `strtod` and `printf` round them.

Both directions multiply by a power of ten that is held to 106 bits, as the sum of two floats.
"""

from __future__ import annotations

import math

import numpy as np

from widemargin.machine.arrays import Array
from widemargin.machine.compiler import jit

ZERO, POINT, PLUS, MINUS, LOWER_E, UPPER_E = b"0.+-eE"
FARTHEST = 345  # power of ten
MOST_DIGITS = 10**17  # a whole number under this has room for one more
LOSSLESS = 0  # as a number of digits: 15 where that reads back as the same float, else 17
LONGEST_NUMBER = 24  # bytes


def power_of_ten(power: int) -> tuple[float, float, int]:
    """(high, low, shift), where 10^power = (high + low) · 2^shift."""
    shift = math.floor(power * math.log2(10))
    scaled = (10 ** max(power, 0) << max(120 - shift, 0)) // (10 ** max(-power, 0) << max(shift - 120, 0))
    return math.ldexp(scaled, -120), math.ldexp(scaled - int(float(scaled)), -120), shift


POWERS = np.array([power_of_ten(power) for power in range(-FARTHEST, FARTHEST + 1)])
WHOLE_POWERS = np.array([10**power for power in range(19)])
EXACT_POWERS = np.array([float(10**power) for power in range(23)])


@jit
def halves(x: float) -> tuple[float, float]:
    """Two floats of 26 bits that sum to x, whose products are therefore exact."""
    spread = x * 134217729.0
    high = spread - (spread - x)
    return high, x - high


@jit
def times_power(high: float, low: float, power: int) -> tuple[float, float, int]:
    """(high + low) · 10^power, in the form of `power_of_ten`."""
    ten_high, ten_low = POWERS[FARTHEST + power, 0], POWERS[FARTHEST + power, 1]
    (a, b), (c, d), product = halves(high), halves(ten_high), high * ten_high
    lost = ((a * c - product) + a * d + b * c) + b * d
    return product, lost + (high * ten_low + low * ten_high), int(POWERS[FARTHEST + power, 2])


@jit
def nearest_float(whole: int, power: int, doubt: float) -> float:
    """The float nearest to (whole ± doubt) · 10^power, or NaN in the rare case that 106 bits do not settle it."""
    if not -307 <= power <= 290:
        return math.nan
    high, low, shift = times_power(float(whole), float(whole - int(float(whole))), power)
    error = high * 2.0**-100 + 2 * doubt
    below, above = high + (low - error), high + (low + error)
    return math.ldexp(below, shift) if below == above else math.nan


@jit(inline=True)
def is_digit(byte: int) -> bool:
    return ZERO <= byte <= ZERO + 9


@jit(inline=True)
def byte_at(text: Array, at: int) -> int:
    return int(np.int64(text[np.uint64(at)]))  # an unsigned index saves Numba's test for a negative one


@jit(inline=True)
def read_number(text: Array, start: int) -> tuple[float, int]:
    """A number and where it ends, which is `start` if there is none. NaN asks the caller to use Python's `float`."""
    first = byte_at(text, start)
    at = start + (first in (MINUS, PLUS))
    whole, power, doubt, point, digits_start = 0, 0, 0.0, 0, at
    while True:
        byte = byte_at(text, at)
        if is_digit(byte):
            if whole < MOST_DIGITS:
                whole, power = whole * 10 + byte - ZERO, power - point
            else:
                doubt, power = 1.0, power + 1 - point
        elif byte == POINT and not point:
            point = 1
        else:
            break
        at += 1
    if at - digits_start == point:
        return 0.0, start
    if byte in (LOWER_E, UPPER_E):
        sign, exponent = byte_at(text, at + 1), 0
        at += 1 + (sign in (MINUS, PLUS))
        if not is_digit(byte_at(text, at)):
            return 0.0, start
        while is_digit(byte_at(text, at)):
            exponent, at = min(exponent * 10 + byte_at(text, at) - ZERO, MOST_DIGITS), at + 1
        power += -exponent if sign == MINUS else exponent
    if power == 0 and whole < 2**53:
        value = float(whole)
    elif -len(EXACT_POWERS) < power < 0 and whole < 2**53:
        value = whole / EXACT_POWERS[-power]
    else:
        value = nearest_float(whole, power, doubt) if whole else 0.0
    return -value if first == MINUS else value, at


@jit
def round_to_digits(x: float, digits: int) -> tuple[int, int]:
    """A positive number as (whole, power), where `whole` has so many digits. Ties go to the even one."""
    fraction, exponent = math.frexp(x)
    power = math.floor((exponent - 1) * math.log10(2)) + 1 - digits  # right, or one too low
    while True:
        high, low, shift = times_power(fraction, 0.0, -power)
        high, low = math.ldexp(high, exponent + shift), math.ldexp(low, exponent + shift)
        whole, error = int(np.rint(high)) + int(np.rint(low)), high * 2.0**-100
        high, low, tie = high - np.rint(high), low - np.rint(low), error if whole & 1 else -error
        whole += int((high - 0.5) + low > -tie) - int((high + 0.5) + low < tie)
        if whole < WHOLE_POWERS[digits]:
            return whole, power
        power += 1


@jit(inline=True)
def count_digits(whole: int) -> int:
    count = 1
    while whole >= WHOLE_POWERS[count]:
        count += 1
    return count


@jit(inline=True)
def write_digits(text: Array, at: int, whole: int, count: int, decimals: int) -> int:
    """Write `count` digits, the last `decimals` of them behind a point, and return where they end."""
    end, rest, ten = at + count + (decimals > 0), np.uint64(whole), np.uint64(10)
    for place in range(count):
        text[np.uint64(end - 1 - place - (0 < decimals <= place))] = np.uint64(ZERO) + rest % ten
        rest //= ten
    if decimals > 0:
        text[np.uint64(end - 1 - decimals)] = POINT
    return end


@jit
def write_number(text: Array, at: int, x: float, digits: int) -> int:
    """Write a finite number as `%.{digits}g` does, and return where it ends. See also `LOSSLESS`."""
    if math.copysign(1.0, x) < 0:
        text[at], at, x = MINUS, at + 1, -x
    precision = digits or 15
    if x < WHOLE_POWERS[precision] and x == int(x):
        return write_digits(text, at, int(x), count_digits(int(x)), 0)
    whole, power = round_to_digits(x, precision)
    if digits == LOSSLESS and nearest_float(whole, power, 0.0) != x:
        (whole, power), precision = round_to_digits(x, 17), 17
    exponent, count = power + precision - 1, precision
    is_plain = -4 <= exponent < precision
    while whole % 10 == 0 and (count > exponent + 1 or not is_plain):
        whole, count = whole // 10, count - 1
    if is_plain:
        return write_digits(text, at, whole, count - min(exponent, 0), count - 1 - exponent)
    at = write_digits(text, at, whole, count, count - 1)
    text[at], text[at + 1] = LOWER_E, MINUS if exponent < 0 else PLUS
    return write_digits(text, at + 2, abs(exponent), max(2, count_digits(abs(exponent))), 0)
