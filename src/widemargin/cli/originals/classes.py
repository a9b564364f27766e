"""Classes in the originals' order, and their folds for cross-validation."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from widemargin.cli.originals.arguments import require, warn
from widemargin.formats.libsvm_data import Rows
from widemargin.machine.arrays import Array
from widemargin.machine.compiler import jit


class Classes(NamedTuple):
    """Row `i` has the label `labels[codes[i]]`, and class `k` the weight `weights[k]`."""

    labels: Array
    codes: Array
    weights: Array

    @classmethod
    def of(cls, rows: Rows, weights: Mapping[int, float], most: int) -> Classes:
        """Classes go by first appearance, except that +1 always precedes a lone −1."""
        labels, firsts, codes = np.unique(rows.class_labels(), return_index=True, return_inverse=True)
        too_many = f"{rows.name} has {len(labels)} classes, and the limit is {most}; for a regression, change -s"
        require(len(labels) <= most, too_many)
        order = np.array([1, 0]) if labels.tolist() == [-1, 1] else firsts.argsort()
        for label in sorted(weights.keys() - set(labels.tolist())):
            warn(f"class label {label} specified in weight is not found")
        factors = np.array([weights.get(label, 1.0) for label in labels[order].tolist()])
        return cls(labels[order], order.argsort()[codes], factors)


def draw_folds(rows: int, folds: int, codes: Array | None = None) -> Array:
    """Each row's fold, stratified if there are `codes`.

    They are the folds that the originals draw on Linux, so that the scores can be compared to the last digit.
    """
    if folds > rows:
        warn(f"# folds ({folds}) > # data ({rows}). Will use # folds = # data instead (i.e., leave-one-out)")
    require(rows > 1, "cross-validation needs at least two rows")
    if codes is None or folds >= rows:
        folds, codes = min(folds, rows), np.zeros(rows, np.int64)
    order, counts = np.argsort(codes, kind="stable"), np.bincount(codes)
    sizes, ends = np.repeat(counts, counts), np.repeat(counts.cumsum(), counts)
    shuffle(order, ends)
    assigned = np.empty(rows, np.int64)
    assigned[order] = ((np.arange(rows) - ends + sizes + 1) * folds - 1) // sizes
    require(assigned.min() < assigned.max(), "cross-validation needs a class with more than one row")
    return assigned


@jit
def shuffle(order: Array, ends: Array) -> None:
    """Swap each place with a later one before its end, by the additive generator of glibc's unseeded `rand`."""
    state = np.ones(31, np.int64)
    for i in range(1, 31):
        state[i] = 16807 * state[i - 1] % (2**31 - 1)
    for step in range(310 + len(order)):
        slot, place = (step + 3) % 31, step - 310
        state[slot] = (state[slot] + state[step % 31]) % 2**32
        if place >= 0:
            other = place + (state[slot] >> 1) % (ends[place] - place)
            order[place], order[other] = order[other], order[place]
