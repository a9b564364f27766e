"""`gamma="scale"` over rows on the workers."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from widemargin.cluster.chunks import stacked
from widemargin.cluster.parts import Parts
from widemargin.kernels import gamma
from widemargin.kernels.table import Table
from widemargin.machine.arrays import Array, Matrix

SLAB_VALUES = 2**24


def scale_gamma(kernel: str, parts: Parts, sample: Table, weights: Array) -> float:
    shares, sparse = weights / weights.sum(), sample.columns is not None
    if (spread := gamma.spread_of(kernel)) is gamma.total_variance:
        origin = 0.0 if sparse else float(parts.rows(shares.argmax(keepdims=True))[0, 0])
        by_row = np.concatenate(parts.each(moments, sparse, origin), axis=1)
        return gamma.inverse(gamma.variance_from(by_row, shares, sample.width))
    # The other spreads are sums over the features, so each task takes all the rows of a few.
    count = min(-(-parts.size // SLAB_VALUES), sample.width)
    edges, client = [sample.width * slab // count for slab in range(count + 1)] if count else [], parts.client
    slabs = parts.keep([client.submit(table_of, sparse, *columns_of(parts, *ends)) for ends in pairwise(edges)])
    spreads = parts.gather(spread, slabs, [shares] * count) if count else []
    slabs.clear()
    return gamma.inverse(sum(spreads))


def moments(part: Matrix, sparse: bool, origin: float) -> Array:
    return Table.of(part, sparse).moments(origin)


def columns_of(parts: Parts, start: int, stop: int) -> list[Matrix]:
    return parts.map(columns, parts.futures, parts.for_each(slice(start, stop)))


def columns(part: Matrix, which: slice) -> Matrix:
    return part[:, which]


def table_of(sparse: bool, *pieces: Matrix) -> Table:
    return Table.of(stacked(not isinstance(pieces[0], np.ndarray), *pieces), sparse)
