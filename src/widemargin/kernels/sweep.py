"""The fused kernel, as staged code: measure a block, apply the formula, and use it while it is in the nearest cache."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import numpy as np

from widemargin.kernels.functions import Formula, KernelFunction
from widemargin.kernels.layouts import Layout, Packed, Rows, add_postings, sum_panels
from widemargin.machine import elementary
from widemargin.machine.staging import Cell, Pointer, loop, scratch
from widemargin.machine.vectors import Value, constant, lane_numbers, lanes, maximum, minimum, where

ROWS_SUMMED_TOGETHER = 4


class Output(NamedTuple):
    """Where results go: those of job `j`'s row `i` begin at `start[j] + i * stride[j]`.

    With no `columns`, they are kernel values, stored in `tiles`. Otherwise they are products with that many columns of
    weights, added to `sums`. `weights` is (columns × `length`), and job `j`'s begin at `first_weight[j]`.
    """

    tiles: Any
    sums: Any
    start: Any
    stride: Any
    weights: Any
    first_weight: Any
    columns: Any
    length: Any


class Parameters(NamedTuple):
    """A kernel's parameters, and what one unit of the summed measure is worth."""

    gamma: Any
    coef0: Any
    degree: Any
    unit: Any

    @classmethod
    def of(cls, function: KernelFunction, unit: float) -> Parameters:
        return cls(float(function.gamma), float(function.coef0), int(function.degree), float(unit))


def sweep(
    layout: Layout,
    formula: Formula,
    dtype: str,
    rows: Rows,
    spans: Any,
    packed: Packed,
    parameters: Parameters,
    output: Output,
    jobs: Value,
    start: Value,
    stop: Value,
) -> None:
    """Do the piece [start, stop) of all the jobs' values."""
    most_rows, most_columns = layout.block
    sums = scratch(most_rows * most_columns + 1, layout.dtype)
    sums[most_rows * most_columns] = 0
    values = sums if layout.dtype == dtype else scratch(most_rows * most_columns, dtype)
    chosen = scratch(most_rows, np.int64)
    gamma, coef0, degree, unit = parameters
    parameters = Parameters(gamma.astype(dtype), coef0.astype(dtype), degree, unit.astype(dtype))

    before = Cell(constant(0))
    for job in loop(0, jobs):
        size, count = spans.stop[job] - spans.start[job], packed.count[job]
        # A tile is cut by columns, so that a piece reads few panels; a product by rows, so that it owns their sums.
        is_tile, base = output.columns.equals(0), before.value
        before.value = base + size * count
        for edge in loop(0, where((base < stop) & (before.value > start), count, 0), most_columns):
            width, place = minimum(count - edge, most_columns), packed.start[job] + edge
            skipped, length = base + where(is_tile, edge * size, 0), where(is_tile, width, count)
            first, last = (minimum(maximum(cut - skipped + length - 1, 0) // length, size) for cut in (start, stop))
            for top in loop(first, last, most_rows):
                height = minimum(last - top, most_rows)
                for i in loop(0, most_rows):
                    chosen[i] = spans.rows[spans.start[job] + top + minimum(i, height - 1)]
                at, stride = output.start[job] + top * output.stride[job], output.stride[job]
                sum_panels(layout, rows, chosen, height, packed.panels + place * rows.width, width, sums)
                if layout.tail:
                    block = packed.first_block[job] + edge // most_columns
                    add_postings(layout, rows, chosen, height, packed, block, sums)
                for i in loop(0, height):
                    norm, out = rows.norms[chosen[i]], values + i * most_columns
                    out = out.unless(is_tile, output.tiles + at + i * stride + edge)
                    for j in loop(0, width, step := 2 * lanes(dtype)):
                        total = sums.vector(i * most_columns + j, step)
                        measure = finish(layout, total, norm, packed.norms + place + j, parameters.unit)
                        out[j] = formula.value(elementary, measure, parameters)
                for column in loop(0, output.columns):
                    weights = output.weights + column * output.length + output.first_weight[job] + edge
                    add_weighted(values, most_columns, height, width, weights, output.sums + at + column, stride)


def finish(layout: Layout, total: Value, norm: Value, other_norms: Pointer, unit: Value) -> Value:
    """Turn a sum over features into the measure."""
    if layout.measure.difference and not layout.differences:
        total = maximum(other_norms.vector(0, total.lanes) + norm - (total + total), 0)
    return total.astype(unit.dtype) * unit if layout.dtype == "int32" else total


def add_weighted(
    values: Pointer, length: int, height: Value, width: Value, weights: Pointer, out: Pointer, stride: Value
) -> None:
    """out[i] += values[i] @ weights. Weights are read, and ignored, up to a vector past their end."""
    step, integer = lanes(values.dtype), f"i{values.dtype.itemsize}"
    for top in loop(0, height, ROWS_SUMMED_TOGETHER):
        rows = [minimum(top + i, height - 1) for i in range(ROWS_SUMMED_TOGETHER)]
        totals = [Cell(constant(0, values.dtype, step)) for _ in rows]
        for j in loop(0, width, step):
            weight = where(lane_numbers(step, integer) < (width - j).astype(integer), weights.vector(j), 0.0)
            for row, total in zip(rows, totals, strict=True):
                total.value = total.value + (values + row * length).vector(j) * weight
        for i, (row, total) in enumerate(zip(rows, totals, strict=True)):
            summed = total.value.reduce(operator.add).astype(np.float64)
            out[row * stride] = out[row * stride] + where(top + i < height, summed, 0.0)
