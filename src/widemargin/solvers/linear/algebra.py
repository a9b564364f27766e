"""Gram matrices and Cholesky factors, in vector code.

BLAS would round differently for each number of threads, which can be set only for the whole process. These few
routines hold no lock, and cost a microsecond to call. A symmetric matrix is a square of `padded` size, of which the
upper triangle counts. Staged functions index their arrays flat.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from widemargin.machine.arrays import Array, aligned_empty
from widemargin.machine.compiler import jit
from widemargin.machine.staging import Cell, Pointer, loop, staged
from widemargin.machine.vectors import REGISTERS, Operand, Value, constant, lanes

LANES = lanes(np.float64)
TILE_ROWS, TILE_VECTORS = REGISTERS // 4, 3
TILE_COLUMNS = TILE_VECTORS * LANES
BLOCK = 24  # a multiple of both sides of a tile, on every target
LARGEST_MATRIX = 2400  # rows of the largest square that is ever stored: 46 MB
OVERFLOW = "The objective overflows float64: scale the data, or lower C and the weights."


def padded(size: int) -> int:
    return -(-size // BLOCK) * BLOCK


def zero_square(size: int) -> Array:
    side = padded(size)
    if side <= 2 * BLOCK:  # not worth aligning
        return np.zeros((side, side))
    square = aligned_empty(side * side, np.float64).reshape(side, side)
    square.fill(0.0)
    return square


def over_span(
    length: Value, term: Callable[[Value, int], Value], counts: tuple[int, ...] = (4 * LANES, LANES, 1)
) -> Value:
    """The sum of `term(position, lanes)` over a span, which is cut into long vectors, then short ones, then numbers."""
    total, begin = constant(0.0, np.float64), constant(0)
    for count in counts:
        end = begin + (length - begin) // count * count
        partial = Cell(constant(0.0, np.float64, count))
        for position in loop(begin, end, count):
            partial.value = partial.value + term(position, count)
        total, begin = total + partial.value.reduce(Value.__add__), end
    return total


def increase(array: Pointer, position: Operand, amount: Value) -> Value:
    array[position] = array.vector(position, amount.lanes) + amount
    return amount


@staged("float64")
def span_dot(a: Pointer, a_at: Value, b: Pointer, b_at: Value, length: Value) -> tuple[Value]:
    return (over_span(length, lambda j, count: a.vector(a_at + j, count) * b.vector(b_at + j, count)),)


@staged()
def span_add(out: Pointer, out_at: Value, factor: Value, a: Pointer, a_at: Value, length: Value) -> None:
    over_span(length, lambda j, count: increase(out, out_at + j, a.vector(a_at + j, count) * factor))


@staged()
def add_gram(out: Pointer, side: Value, corner: Value, sign: Value, rows: Pointer, first: Value, last: Value) -> None:
    """out[corner:, corner:] += sign · AᵀA, where A is rows[first:last, corner:]."""
    for j in loop(corner, side, TILE_COLUMNS):
        for i in loop(corner, j + TILE_COLUMNS, TILE_ROWS):
            tile = [[Cell(constant(0.0, np.float64, LANES)) for _ in range(TILE_VECTORS)] for _ in range(TILE_ROWS)]
            for start in loop(first * side, last * side, side):
                right = [(rows + start + j).vector(v * LANES) for v in range(TILE_VECTORS)]
                for r, cells in enumerate(tile):
                    left = (rows + start + i)[r]
                    for cell, vector in zip(cells, right, strict=True):
                        cell.value = cell.value + vector * left
            for r, cells in enumerate(tile):
                for v, cell in enumerate(cells):
                    increase(out + (i + r) * side + j, v * LANES, cell.value * sign)


@jit
def inner(a: Array, b: Array) -> float:
    return float(span_dot(a, 0, b, 0, a.size)[0])


@jit
def try_cholesky(matrix: Array, ridge: Array, jitter: float, upper: Array) -> bool:
    size, side = len(ridge), len(upper)
    for i in range(size):
        for j in range(i, size):
            upper[i, j] = matrix[i, j]
        diagonal = matrix[i, i] + ridge[i]
        upper[i, i] = diagonal * (1 + jitter) if diagonal > 0 else 1.0
    for first in range(0, size, BLOCK):
        last = min(first + BLOCK, size)
        for i in range(first, last):
            for above in range(first, i):
                span_add(upper, i * side + i, -upper[above, i], upper, above * side + i, size - i)
            if not upper[i, i] > jitter / 2 * matrix[i, i]:
                return False
            scale = 1 / math.sqrt(upper[i, i])
            for j in range(i, size):
                upper[i, np.uint64(j)] *= scale
        add_gram(upper, side, first + BLOCK, -1.0, upper, first, last)
    return True


def cholesky(matrix: Array, ridge: Array) -> Array:
    """U with UᵀU = matrix + diag(ridge), its diagonal raised by as little as rounding requires."""
    upper = zero_square(len(ridge))
    for jitter in (1e-14, 1e-12, 1e-10, 1e-7, 1e-4, 1.0, 1e4):
        if try_cholesky(matrix, ridge, jitter, upper):
            return upper
        upper.fill(0.0)
    raise ValueError(OVERFLOW)


@jit
def solve_in_place(upper: Array, x: Array) -> None:
    """Replace x by (UᵀU)⁻¹x."""
    size, side = len(x), len(upper)
    for i in range(size):
        x[i] /= upper[i, i]
        span_add(x, i + 1, -x[i], upper, i * side + i + 1, size - i - 1)
    for i in range(size - 1, -1, -1):
        x[i] = (x[i] - span_dot(upper, i * side + i + 1, x, i + 1, size - i - 1)[0]) / upper[i, i]


@jit
def remove_variable(upper: Array, size: int, gone: int) -> None:
    """Update a factor as if one row and column of its matrix were the identity's, by rotating that row away."""
    for i in range(gone + 1, size):
        length = math.sqrt(upper[i, i] ** 2 + upper[gone, i] ** 2)
        cos, sin = upper[i, i] / length, upper[gone, i] / length
        kept, spare = upper[i, i:size], upper[gone, i:size]
        for j in range(size - i):
            kept[j], spare[j] = cos * kept[j] + sin * spare[j], cos * spare[j] - sin * kept[j]
    for i in range(size):
        upper[i, gone] = upper[gone, i] = 0.0
    upper[gone, gone] = 1.0
